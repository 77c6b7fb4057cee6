//! The HTTP client. It follows no redirect and repeats no request by itself.

use std::cell::OnceCell;
use std::error::Error as _;
use std::path::PathBuf;
use std::time::Duration;

use reqwest::{Certificate, Client, Response};
use url::Url;

use crate::base::error::{Code, Error, Result};
use crate::base::text;
use crate::config::Mib;

/// Loading the system's roots costs more than a whole call, so only HTTPS pays for it.
pub struct Http {
    plain: OnceCell<Client>,
    secure: OnceCell<Client>,
    ca_file: Option<PathBuf>,
    connect_time: Duration,
}

impl Http {
    pub fn new(ca_file: Option<PathBuf>, connect_time: Duration) -> Self {
        Self { plain: OnceCell::new(), secure: OnceCell::new(), ca_file, connect_time }
    }

    /// It trusts the certificates that the user has added for their agent CLIs.
    pub fn for_providers() -> Self {
        let named = ["CODEX_CA_CERTIFICATE", "NODE_EXTRA_CA_CERTS"].map(std::env::var_os);
        let mut files = named.into_iter().flatten().map(PathBuf::from);
        Self::new(files.find(|file| file.is_file()), Duration::from_secs(30))
    }

    pub fn client_for(&self, url: &Url) -> Result<&Client> {
        let proxies = ["http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"].map(std::env::var);
        let secure = url.scheme() == "https"
            || proxies.iter().flatten().any(|proxy| proxy.starts_with("https:"));
        let cell = if secure { &self.secure } else { &self.plain };
        if let Some(client) = cell.get() {
            return Ok(client);
        }
        let builder = Client::builder()
            .user_agent(concat!("errand/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(self.connect_time)
            .tcp_keepalive(Duration::from_secs(30))
            .redirect(reqwest::redirect::Policy::none())
            .retry(reqwest::retry::never());
        let builder = if secure {
            builder.tls_certs_merge(self.custom_roots()?)
        } else {
            builder.tls_certs_only([])
        };
        let client = builder
            .build()
            .map_err(|error| Code::Config.error("cannot set up HTTPS").because(describe(error)))?;
        Ok(cell.get_or_init(|| client))
    }

    fn custom_roots(&self) -> Result<Vec<Certificate>> {
        let Some(path) = &self.ca_file else { return Ok(Vec::new()) };
        let pem = text::read_document(path).map_err(|error| error.with_code(Code::Config))?;
        let unusable =
            || Code::Config.error(format!("{} holds no PEM certificate", path.display()));
        match Certificate::from_pem_bundle(pem.as_bytes()) {
            Ok(roots) if roots.is_empty() => Err(unusable()),
            Ok(roots) => Ok(roots),
            Err(error) => Err(unusable().because(describe(error))),
        }
    }
}

/// Where a redirect leads. It may not leave HTTPS.
pub fn redirect_target(from: &Url, response: &Response) -> Option<Result<Url>> {
    if !response.status().is_redirection() {
        return None;
    }
    let location = response.headers().get("location")?;
    let target = location.to_str().ok().and_then(|location| from.join(location).ok());
    let safe = target
        .filter(|to| to.scheme() == "https" || (to.scheme() == "http" && from.scheme() == "http"));
    Some(safe.ok_or_else(|| Code::Protocol.error("it redirects to an address that is not HTTPS")))
}

/// The whole body, or an error as soon as it is known to be over `limit`.
pub async fn read_body(mut response: Response, limit: Mib, limit_key: &str) -> Result<Vec<u8>> {
    let expected = response.content_length().unwrap_or(0);
    if expected > limit.bytes() {
        return Err(too_large(limit, limit_key));
    }
    let mut body = Vec::with_capacity(expected as usize);
    while let Some(chunk) =
        response.chunk().await.map_err(|error| Code::Unreachable.error(describe(error)))?
    {
        if (body.len() + chunk.len()) as u64 > limit.bytes() {
            return Err(too_large(limit, limit_key));
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

pub fn too_large(limit: Mib, limit_key: &str) -> Error {
    Code::Protocol
        .error(format!("its answer is larger than the limit of {limit}"))
        .hint(format!("if that is expected, raise {limit_key} in config.toml"))
}

/// The innermost cause, which is the one that says something. The URL is left out: it may hold a
/// key.
pub fn describe(error: reqwest::Error) -> String {
    let error = error.without_url();
    let cause = std::iter::successors(error.source(), |&cause| cause.source()).last();
    cause.map_or_else(|| error.to_string(), ToString::to_string)
}

/// An address without the parts that may hold a key: its login, query and fragment.
pub fn loggable(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_logged_address_has_no_login_or_query() {
        let url = "https://me:secret@example.com:8443/a/b?key=secret#secret".parse().unwrap();
        assert_eq!(super::loggable(&url), "https://example.com:8443/a/b");
    }
}
