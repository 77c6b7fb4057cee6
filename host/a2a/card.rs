//! An agent's card: finding it, keeping it fresh, and reading what errand needs from it.

use jiff::{SignedDuration, Timestamp};
use reqwest::header::{self, HeaderMap, HeaderValue};
use reqwest::{Method, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

use super::transport::{Request, Transport};
use super::{Failure, FailureKind, Version};
use crate::base::error::{Code, Result};
use crate::base::text::one_line;
use crate::config::{Binding, web_url};

/// How long a card is trusted when its server does not say.
const DEFAULT_FRESHNESS: SignedDuration = SignedDuration::from_mins(5);

#[derive(Clone, Serialize, Deserialize)]
pub struct Card {
    /// Whole, with whatever errand does not know.
    pub json: Value,
    pub url: String,
    pub fetched_at: Timestamp,
    fresh_until: Timestamp,
    etag: Option<String>,
    last_modified: Option<String>,
    pub may_be_stored: bool,
}

/// Where and how to call an agent.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Interface {
    #[serde(serialize_with = "as_text")]
    pub url: Url,
    pub binding: Binding,
    pub version: Version,
    pub tenant: Option<String>,
}

fn as_text<S: serde::Serializer>(url: &Url, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(url.as_str())
}

#[derive(Clone)]
pub enum KeyPlace {
    Header(String),
    Query(String),
    Cookie(String),
}

impl Default for KeyPlace {
    fn default() -> Self {
        Self::Header("X-API-Key".into())
    }
}

impl Card {
    /// Asks the server whether `known` still holds, or looks for the card in the usual places.
    pub async fn fetch(
        transport: &Transport,
        agent_url: &Url,
        known: Option<&Self>,
    ) -> Result<Self, Failure> {
        let mut places = Vec::new();
        if let Some(known) = known
            && let Ok(place) = known.url.parse()
        {
            places.push(place);
        }
        for place in usual_places(agent_url) {
            if !places.contains(&place) {
                places.push(place);
            }
        }
        let mut first_failure = None;
        for place in places {
            let known = known.filter(|known| known.url == place.as_str());
            match transport.in_time(Self::fetch_from(transport, place, known)).await {
                Err(failure) if failure.error.code == Code::Protocol => {
                    first_failure.get_or_insert(failure);
                }
                found => return found,
            }
        }
        let mut error = Code::Protocol.error(format!("there is no agent card at {agent_url}"));
        if let Some(failure) = first_failure {
            error = error.because(failure.error);
        }
        Err(FailureKind::Local
            .with(error.hint("give the agent's base URL, or the full URL of its card")))
    }

    async fn fetch_from(
        transport: &Transport,
        url: Url,
        known: Option<&Self>,
    ) -> Result<Self, Failure> {
        let request = Request {
            method: Method::GET,
            url: url.clone(),
            headers: request_headers(known),
            body: None,
            key_place: known.map(Self::key_place).unwrap_or_default(),
        };
        let response = transport.exchange(request).await?;

        let header = |name| {
            response.headers().get(name).and_then(|value| value.to_str().ok()).map(String::from)
        };
        let caching = header(header::CACHE_CONTROL).unwrap_or_default().to_lowercase();
        let etag = header(header::ETAG);
        let last_modified = header(header::LAST_MODIFIED);
        let now = Timestamp::now();
        let fresh_until = now.saturating_add(freshness(&caching)).unwrap_or(now);
        if let Some(known) = known
            && response.status() == StatusCode::NOT_MODIFIED
        {
            return Ok(Self { fetched_at: now, fresh_until, ..known.clone() });
        }
        let body = transport.body(response).await?;
        let body = transport.credentials.secrets.hide_values_in_json(&body);
        let json: Value = serde_json::from_str(&body).unwrap_or_default();
        if json.get("url").is_none() && json.get("supportedInterfaces").is_none() {
            return Err(Code::Protocol.error(format!("{url} is not an agent card")).into());
        }
        let may_be_stored = !caching.contains("no-store");
        Ok(Self {
            json,
            url: url.into(),
            fetched_at: now,
            fresh_until,
            etag,
            last_modified,
            may_be_stored,
        })
    }

    pub fn is_fresh(&self) -> bool {
        (self.fetched_at..self.fresh_until).contains(&Timestamp::now())
    }

    pub fn streams(&self) -> bool {
        self.json["capabilities"]["streaming"] == true
    }

    pub fn has_extended_card(&self) -> bool {
        self.json["capabilities"]["extendedAgentCard"] == true
            || self.json["supportsAuthenticatedExtendedCard"] == true
    }

    /// Where the card wants an API key.
    pub fn key_place(&self) -> KeyPlace {
        let schemes = self.json["securitySchemes"].as_object();
        schemes.and_then(|schemes| schemes.values().find_map(key_place_in)).unwrap_or_default()
    }

    /// The first interface that errand speaks, and that has the binding `wanted`, if one is.
    pub fn interface(&self, wanted: Option<Binding>) -> Result<Interface> {
        let card = &self.json;
        let list = |name: &str| card[name].as_array().into_iter().flatten();
        let old_version = card["protocolVersion"].as_str().unwrap_or("0.3");
        let offers = list("supportedInterfaces")
            // In 0.3 the card itself describes the main interface.
            .chain(card.get("url").is_some().then_some(card))
            .chain(list("additionalInterfaces"));
        let mut unspoken = Vec::new();
        for offer in offers {
            let binding = ["protocolBinding", "preferredTransport", "transport"]
                .iter()
                .find_map(|name| offer[name].as_str());
            let binding = binding.unwrap_or("JSONRPC");
            let version = offer["protocolVersion"].as_str().unwrap_or(old_version);
            unspoken.push(one_line(&format!("{binding} {version}"), 40));
            let Some((binding, version)) = spoken(binding, version) else { continue };
            if wanted.is_none_or(|wanted| wanted == binding) {
                let tenant =
                    offer["tenant"].as_str().filter(|tenant| !tenant.is_empty()).map(String::from);
                return Ok(Interface {
                    url: self.endpoint(&offer["url"])?,
                    binding,
                    version,
                    tenant,
                });
            }
        }
        let offered = unspoken.join(", ");
        let hint = "errand speaks JSONRPC 1.0, HTTP+JSON 1.0 and JSONRPC 0.3; \
                    check the agent's `binding` too";
        Err(Code::Protocol
            .error(format!("its card offers no interface that errand can use: {offered}"))
            .hint(hint))
    }

    fn endpoint(&self, url: &Value) -> Result<Url> {
        let card_url = web_url(&self.url)?;
        let joined = url.as_str().and_then(|url| web_url(card_url.join(url).ok()?.as_str()).ok());
        let safe = joined.filter(|url| url.scheme() == "https" || card_url.scheme() == "http");
        safe.ok_or_else(|| {
            Code::Protocol
                .error("its card names an endpoint that is missing, or less secure than the card")
        })
    }
}

/// `None` if errand does not speak this binding in this version.
fn spoken(binding: &str, version: &str) -> Option<(Binding, Version)> {
    match (binding.to_uppercase().as_str(), version.split('.').next()?) {
        ("JSONRPC", "1") => Some((Binding::JsonRpc, Version::V1_0)),
        ("HTTP+JSON", "1") => Some((Binding::Rest, Version::V1_0)),
        ("JSONRPC", "0") => Some((Binding::JsonRpc, Version::V0_3)),
        _ => None,
    }
}

/// With `known`, they let the server answer "not modified".
fn request_headers(known: Option<&Card>) -> HeaderMap {
    let mut headers = HeaderMap::new();
    headers.insert(header::ACCEPT, HeaderValue::from_static("application/json"));
    headers.insert("a2a-version", HeaderValue::from_static("1.0"));
    let Some(known) = known else { return headers };
    for (name, value) in
        [(header::IF_NONE_MATCH, &known.etag), (header::IF_MODIFIED_SINCE, &known.last_modified)]
    {
        if let Some(value) = value
            && let Ok(value) = value.parse()
        {
            headers.insert(name, value);
        }
    }
    headers
}

/// `None` unless the security scheme is an API key.
fn key_place_in(scheme: &Value) -> Option<KeyPlace> {
    let key =
        scheme.get("apiKeySecurityScheme").or(scheme["scheme"].get("value")).unwrap_or(scheme);
    let name = key["name"].as_str()?.into();
    match key.get("location").or(key.get("in"))?.as_str()? {
        "header" => Some(KeyPlace::Header(name)),
        "query" => Some(KeyPlace::Query(name)),
        "cookie" => Some(KeyPlace::Cookie(name)),
        _ => None,
    }
}

fn usual_places(agent_url: &Url) -> Vec<Url> {
    if agent_url.path().ends_with(".json") {
        return vec![agent_url.clone()];
    }
    let below = agent_url.path().trim_end_matches('/');
    let mut places = Vec::new();
    for name in ["agent-card.json", "agent.json"] {
        for base in [below, ""] {
            if let Ok(place) = agent_url.join(&format!("{base}/.well-known/{name}")) {
                places.push(place);
            }
        }
    }
    places
}

fn freshness(cache_control: &str) -> SignedDuration {
    let mut directives = cache_control.split(',').map(str::trim);
    if cache_control.contains("no-cache") || cache_control.contains("no-store") {
        return SignedDuration::ZERO;
    }
    let max_age = directives.find_map(|directive| directive.strip_prefix("max-age=")?.parse().ok());
    max_age.map_or(DEFAULT_FRESHNESS, SignedDuration::from_secs)
}
