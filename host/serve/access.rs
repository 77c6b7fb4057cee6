//! Who may call: the bearer token, and the names by which the server may be reached.

use std::net::IpAddr;
use std::path::PathBuf;

use axum::http::HeaderMap;
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN};
use axum::http::uri::Authority;
use subtle::ConstantTimeEq;
use url::Url;

use crate::app::Errand;
use crate::base::error::{Code, IoContext, Result};
use crate::disk::private;

pub struct Access {
    pub token: String,
    /// Where callers find the server, if that is not where it listens.
    pub public_url: Option<Url>,
}

/// The token in `variable`, or else the stored one, made on first use, and its file.
pub fn token(errand: &Errand, variable: Option<&str>) -> Result<(String, Option<PathBuf>)> {
    if let Some(name) = variable {
        let token = std::env::var(name)
            .ok()
            .map(|token| token.trim().to_owned())
            .filter(|token| !token.is_empty());
        return Ok((
            token.ok_or_else(|| Code::Denied.error(format!("the variable {name} is not set")))?,
            None,
        ));
    }
    let dir = errand.home.store_dir();
    private::create_dir(&dir)?;
    let _turn = private::lock_dir(&dir)?;
    let path = dir.join("serve-token");
    if !path.metadata().is_ok_and(|file| file.len() > 1) {
        let token = [(); 2].map(|()| uuid::Uuid::new_v4().simple().to_string()).concat();
        private::replace(&path, format!("{token}\n").as_bytes())?;
    }
    Ok((std::fs::read_to_string(&path).cannot_at("read", &path)?.trim().into(), Some(path)))
}

impl Access {
    pub fn has_token(&self, headers: &HeaderMap) -> bool {
        let given =
            headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let given = given
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .map(|(_, token)| token.trim());
        given.is_some_and(|given| {
            !given.is_empty() && bool::from(given.as_bytes().ct_eq(self.token.as_bytes()))
        })
    }

    /// The server's address as this caller knows it. `None` for a request that a web page made from
    /// another origin, or through a name that was pointed at this machine.
    pub fn base_url(&self, headers: &HeaderMap) -> Option<String> {
        let authority: Authority = headers.get(HOST)?.to_str().ok()?.parse().ok()?;
        let host = authority.host();
        let is_public = self
            .public_url
            .as_ref()
            .and_then(Url::host_str)
            .is_some_and(|public| public.eq_ignore_ascii_case(host));
        let is_address =
            host == "localhost" || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
        let base = self.public_url.as_ref().map_or_else(
            || format!("http://{authority}"),
            |url| url.as_str().trim_end_matches('/').into(),
        );
        let origin_of = |url: &str| Url::parse(url).ok().map(|url| url.origin());
        let is_same_origin = headers
            .get(ORIGIN)
            .is_none_or(|origin| origin.to_str().ok().and_then(origin_of) == origin_of(&base));
        ((is_public || is_address) && is_same_origin).then_some(base)
    }
}
