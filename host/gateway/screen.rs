//! What the gateway looks for in a request's head, before it lets it through.

use hyper::HeaderMap;
use hyper::header::HeaderName;

use crate::base::secrets::is_secret_name;

/// Whether a header or a query parameter of this name says whose call it is, or which call.
pub fn is_credential(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let only_sounds_so = name.starts_with("x-stainless-") || name == "nexttoken";
    let is_known = ["key", "x-goog-user-project"].contains(&name.as_str());
    !only_sounds_so && (is_known || is_secret_name(&name) || name.contains("method"))
}

/// Returns the name of a credential that is not the run's own pass.
pub fn foreign_credential(headers: &HeaderMap, query: Option<&str>, pass: &str) -> Option<String> {
    let is_foreign = |name: &str, value: &str| {
        let token = value.trim().trim_start_matches("Bearer").trim();
        is_credential(name) && !token.is_empty() && token != pass
    };
    let in_headers = headers
        .iter()
        .map(|(name, value)| (name.as_str().into(), String::from_utf8_lossy(value.as_bytes())));
    let in_query = url::form_urlencoded::parse(query.unwrap_or_default().as_bytes());
    let mut all = in_headers.chain(in_query);
    all.find(|(name, value)| is_foreign(name, value)).map(|(name, _)| name.into_owned())
}

/// The agent's headers that go on to the provider.
pub fn onward_headers(headers: &HeaderMap) -> HeaderMap {
    // Without `accept-encoding` the answer comes plain, and can be counted.
    const OWN: &[&str] = &[
        "host",
        "connection",
        "keep-alive",
        "te",
        "trailer",
        "transfer-encoding",
        "upgrade",
        "expect",
        "content-length",
        "accept-encoding",
        "proxy-connection",
    ];
    let goes_on =
        |name: &HeaderName| !OWN.contains(&name.as_str()) && !is_credential(name.as_str());
    headers
        .iter()
        .filter(|(name, _)| goes_on(name))
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect()
}

/// The model that a call names, if that is in its path.
pub fn model_in(path: &str) -> Option<String> {
    let (_, rest) = path.split_once("/models/").or(path.split_once("/model/"))?;
    // Gemini ends the name with `:METHOD`, and Bedrock with `/METHOD`.
    let (name, _) = rest.split_once('/').or(rest.rsplit_once(':'))?;
    Some(percent_encoding::percent_decode_str(name).decode_utf8_lossy().into_owned())
}

/// Whether a call has the model write something, and so is paid for.
pub fn is_paid(path: &str) -> bool {
    const ENDINGS: &[&str] = &[
        "/messages",
        "/responses",
        "/compact",
        "/completions",
        "/chat",
        "generatecontent",
        "rawpredict",
        "/invoke",
        "/invoke-with-response-stream",
        "/converse",
        "/converse-stream",
    ];
    let path = path.to_lowercase();
    !path.contains("/count-tokens:") && ENDINGS.iter().any(|ending| path.ends_with(ending))
}
