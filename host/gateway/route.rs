//! One provider, the calls that may go to it, and the credential that goes with them.

use hyper::Method;
use hyper::header::{HeaderName, HeaderValue};
use hyper::http::request::Parts;
use url::Url;

use super::{Cloud, Token, screen};
use crate::base::error::{Code, Result};
use crate::config::web_url;

pub struct Route {
    /// Its folder in the gateway's URL.
    pub name: String,
    pub upstream: Url,
    /// Each is `METHOD /PATH`, below `upstream`. A `*` matches any text that has no `/`.
    pub calls: Vec<String>,
    pub credentials: Vec<Credential>,
    /// The user's own, which the agent is not shown, since any of them may be a secret.
    pub headers: Vec<(String, String)>,
    pub query: Vec<(String, String)>,
    /// Part of the name of a model whose usage limit does not stop the CLI.
    pub optional_model: Option<&'static str>,
}

#[derive(Clone)]
pub enum Credential {
    Bearer(Token),
    Header(&'static str, Token),
    Cloud(Cloud),
}

impl Route {
    pub fn new(name: &str, upstream: &str, calls: &[impl AsRef<str>]) -> Result<Self> {
        let upstream = web_url(upstream.trim()).map_err(|error| {
            Code::Config.error("the base URL of the agent's provider cannot be used").because(error)
        })?;
        Ok(Self {
            name: name.into(),
            upstream,
            calls: calls.iter().map(|call| call.as_ref().into()).collect(),
            credentials: Vec::new(),
            headers: Vec::new(),
            query: Vec::new(),
            optional_model: None,
        })
    }

    #[must_use]
    pub fn with(mut self, credentials: impl IntoIterator<Item = Credential>) -> Self {
        self.credentials.extend(credentials);
        self
    }

    pub fn tokens(&self) -> impl Iterator<Item = &Token> {
        self.credentials.iter().filter_map(|credential| match credential {
            Credential::Bearer(token) | Credential::Header(_, token) => Some(token),
            Credential::Cloud(_) => None,
        })
    }

    /// Gets each credential now, so that one that cannot be had is known before an agent starts.
    /// Returns their values.
    pub async fn load_credentials(&self) -> Result<Vec<String>> {
        let own = self
            .headers
            .iter()
            .chain(&self.query)
            .filter(|(name, _)| screen::is_credential(name.trim()));
        let mut values: Vec<_> =
            own.map(|(_, value)| value.trim().trim_start_matches("Bearer ").into()).collect();
        for credential in &self.credentials {
            match credential {
                Credential::Bearer(token) | Credential::Header(_, token) => {
                    values.push(token.get().await?)
                }
                Credential::Cloud(cloud) => cloud.load().await?,
            }
        }
        Ok(values)
    }

    pub(super) fn allows(&self, method: &Method, path: &str) -> bool {
        let decoded = percent_encoding::percent_decode_str(path).decode_utf8_lossy();
        let goes_up = decoded.split('/').any(|name| name == ".." || name == ".");
        let call = format!("{method} {path}");
        let matches = |pattern: &String| {
            let (patterns, names) = (pattern.split('/'), call.split('/'));
            patterns.clone().count() == names.clone().count()
                && patterns.zip(names).all(|(pattern, name)| match pattern.split_once('*') {
                    Some((start, end)) => {
                        name.strip_prefix(start).is_some_and(|rest| rest.ends_with(end))
                    }
                    None => pattern == name,
                })
        };
        !goes_up && !decoded.contains([';', '?', '#', '\\']) && self.calls.iter().any(matches)
    }

    pub(super) fn can_do_without(&self, model: &str) -> bool {
        self.optional_model.is_some_and(|name| model.contains(name))
    }

    pub(super) fn url_for(&self, path: &str, query: Option<&str>) -> Url {
        let mut url = self.upstream.clone();
        url.set_path(&format!("{}{path}", self.upstream.path().trim_end_matches('/')));
        let queries: Vec<_> = query.into_iter().chain(self.upstream.query()).collect();
        url.set_query(Some(queries.join("&")).filter(|query| !query.is_empty()).as_deref());
        if !self.query.is_empty() {
            url.query_pairs_mut().extend_pairs(&self.query);
        }
        url
    }

    /// Adds the user's headers and credentials. Returns the tokens that it used.
    pub(super) async fn sign(&self, request: &mut Parts, body: &[u8]) -> Result<Vec<String>> {
        let mut used = Vec::new();
        for credential in &self.credentials {
            let (name, scheme, token) = match credential {
                Credential::Bearer(token) => ("authorization", "Bearer ", token.get().await?),
                Credential::Header(name, token) => (*name, "", token.get().await?),
                Credential::Cloud(_) => continue,
            };
            set_header(request, name, &format!("{scheme}{token}"))?;
            used.push(token);
        }
        for (name, value) in &self.headers {
            set_header(request, name, value)?;
        }
        for credential in &self.credentials {
            if let Credential::Cloud(cloud) = credential {
                cloud.sign(request, body).await?;
            }
        }
        Ok(used)
    }
}

fn set_header(request: &mut Parts, name: &str, value: &str) -> Result<()> {
    let header =
        HeaderName::try_from(name.trim()).ok().zip(HeaderValue::try_from(value.trim()).ok());
    let (name, mut value) = header.ok_or_else(|| {
        Code::Config.error(format!("the header {name:?} has a character that HTTP does not allow"))
    })?;
    value.set_sensitive(true);
    request.headers.insert(name, value);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_listed_calls_are_allowed_however_a_path_is_written() {
        let route =
            Route::new("r", "https://a.test/v1/", &["POST /models/*:run", "POST /m/*/x"]).unwrap();
        assert!(
            route.allows(&Method::POST, "/models/big:run")
                && route.allows(&Method::POST, "/m/a%2Fb/x")
        );
        assert!(!route.allows(&Method::GET, "/models/big:run"));
        for path in [
            "/models/a/b:run",
            "/models/a:run/x",
            "/m/../x",
            "/m/%2e%2e/x",
            "/m/..%2Ffiles/x",
            "/m/a%3Fb/x",
            "//m/a/x",
            "/m/a\\b/x",
        ] {
            assert!(!route.allows(&Method::POST, path), "{path}");
        }
        assert_eq!(
            route.url_for("/m/a%2Fb/x", Some("a=1")).as_str(),
            "https://a.test/v1/m/a%2Fb/x?a=1"
        );
    }
}
