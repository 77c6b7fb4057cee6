//! What errand proves itself with, and where that may go.

use reqwest::header::{AUTHORIZATION, COOKIE, HeaderMap, HeaderName, HeaderValue};
use url::{Origin, Url};

use super::card::KeyPlace;
use crate::base::error::{Code, Result};
use crate::base::secrets::{Secrets, is_secret_name};
use crate::config::{AgentConfig, web_url};

/// What one command adds to its calls.
#[derive(Clone, Default)]
pub struct CallOptions {
    pub headers: Vec<(String, String)>,
    pub bearer_token_env: Option<String>,
    pub api_key_env: Option<String>,
    pub extensions: Vec<String>,
}

pub struct Credentials {
    origins: Vec<Origin>,
    /// The user's own headers count too, since any of them may be a key.
    headers: HeaderMap,
    api_key: Option<String>,
    pub secrets: Secrets,
}

impl Credentials {
    pub fn new(agent: &AgentConfig, options: &CallOptions) -> Result<Self> {
        let origins =
            agent.url.iter().chain(&agent.trusted_origins).map(|url| Ok(web_url(url)?.origin()));
        let mut credentials = Self {
            origins: origins.collect::<Result<_>>()?,
            headers: HeaderMap::new(),
            api_key: variable(options.api_key_env.as_ref().or(agent.api_key_env.as_ref()))?,
            secrets: Secrets::from_environment(),
        };
        if let Some(key) = &credentials.api_key {
            credentials.secrets.add(key);
        }
        for (name, value) in &options.headers {
            credentials.headers.append(header_name(name)?, header_value(name, value)?);
            if is_secret_name(name) || name.to_lowercase().ends_with("key") {
                credentials.secrets.add(value);
                // Also without its scheme, as an agent would quote it.
                if let Some((_, token)) = value.rsplit_once(' ') {
                    credentials.secrets.add(token);
                }
            }
        }
        let mut token_variable = options.bearer_token_env.as_ref();
        if token_variable.is_none() && !credentials.headers.contains_key(AUTHORIZATION) {
            token_variable = agent.bearer_token_env.as_ref();
        }
        if let Some(token) = variable(token_variable)? {
            credentials
                .headers
                .insert(AUTHORIZATION, header_value("the token", &format!("Bearer {token}"))?);
            credentials.secrets.add(&token);
        }
        Ok(credentials)
    }

    pub fn is_empty(&self) -> bool {
        self.headers.is_empty() && self.api_key.is_none()
    }

    pub fn may_go_to(&self, url: &Url) -> bool {
        self.origins.contains(&url.origin())
    }

    /// Adds the credentials to a request, if its origin is one that the user named.
    pub fn sign(&self, url: &mut Url, headers: &mut HeaderMap, key_place: &KeyPlace) -> Result<()> {
        if !self.may_go_to(url) {
            return Ok(());
        }
        headers.extend(self.headers.clone());
        let Some(key) = &self.api_key else { return Ok(()) };
        match key_place {
            KeyPlace::Header(name) => {
                headers.insert(header_name(name)?, header_value("the API key", key)?);
            }
            KeyPlace::Cookie(name) => {
                headers.append(COOKIE, header_value("the API key", &format!("{name}={key}"))?);
            }
            KeyPlace::Query(name) => {
                url.query_pairs_mut().append_pair(name, key);
            }
        }
        Ok(())
    }
}

fn variable(name: Option<&String>) -> Result<Option<String>> {
    let Some(name) = name else { return Ok(None) };
    match std::env::var(name).unwrap_or_default().trim() {
        "" => Err(Code::Denied
            .error(format!("the variable {name} is not set"))
            .hint("export it with the agent's credential")),
        value => Ok(Some(value.into())),
    }
}

fn header_name(name: &str) -> Result<HeaderName> {
    name.parse()
        .map_err(|_| Code::InvalidInput.error(format!("{name:?} is not a valid header name")))
}

pub fn header_value(what: &str, value: &str) -> Result<HeaderValue> {
    let invalid =
        |_| Code::InvalidInput.error(format!("{what} has a character that a header cannot hold"));
    let mut value = HeaderValue::from_str(value).map_err(invalid)?;
    value.set_sensitive(true);
    Ok(value)
}
