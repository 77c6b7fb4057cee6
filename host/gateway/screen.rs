//! What the gateway looks for in a request, before it lets it through.

use hyper::HeaderMap;
use hyper::header::{CONTENT_ENCODING, HeaderName};
use serde_json::Value;

use crate::base::secrets::is_secret_name;

/// Tools that the provider itself runs, and that reach the web. Each is the start of a `type` or a key.
const WEB_TOOLS: &[&str] = &[
    "websearch",
    "webfetch",
    "mcp",
    "googlesearch",
    "urlcontext",
    "enterprisewebsearch",
    "retrieval",
];
/// What lies below these is a tool's own data, whatever it looks like.
const TOOL_DATA: &[&str] =
    &["args", "input_schema", "parameters", "parametersJsonSchema", "functionResponse", "schema"];

/// Whether a header or a query parameter of this name says whose call it is, or which call.
pub fn is_credential(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    is_secret_name(&name)
        || ["key", "x-goog-user-project"].contains(&name.as_str())
        || name.contains("method")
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
    let mut all = in_headers.filter(|(name, _)| !is_harmless(name)).chain(in_query);
    all.find(|(name, value)| is_foreign(name, value)).map(|(name, _)| name.into_owned())
}

/// Its name only sounds like that of a credential.
fn is_harmless(header: &std::borrow::Cow<str>) -> bool {
    header.starts_with("x-stainless-")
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
    let goes_on = |name: &HeaderName| {
        !OWN.contains(&name.as_str())
            && (!is_credential(name.as_str()) || is_harmless(&name.as_str().into()))
    };
    headers
        .iter()
        .filter(|(name, _)| goes_on(name))
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect()
}

/// Null for a request without a body.
pub fn parse_body(headers: &HeaderMap, body: &[u8]) -> Option<Value> {
    if body.is_empty() {
        return Some(Value::Null);
    }
    serde_json::from_slice(body).ok().filter(|_| !headers.contains_key(CONTENT_ENCODING))
}

/// Whether the provider is asked to reach the web, which would carry the project there.
pub fn reaches_the_web(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(reaches_the_web),
        Value::Object(fields) => fields.iter().any(|(name, field)| match (name.as_str(), field) {
            (name, _) if TOOL_DATA.contains(&name) => false,
            // OpenAI's `input` is a list of messages, and Anthropic's an object of a tool's.
            ("input", Value::Object(_)) => false,
            ("tools" | "plugins", Value::Array(tools)) if tools.iter().any(is_web_tool) => true,
            ("mcp_servers" | "web_search_options", _) => !field.is_null(),
            ("model", Value::String(model)) => model.ends_with(":online"),
            ("url" | "image_url" | "file_url" | "fileUri" | "file_uri", Value::String(url)) => {
                !url.starts_with("data:")
            }
            _ => reaches_the_web(field),
        }),
        _ => false,
    }
}

fn is_web_tool(tool: &Value) -> bool {
    let keys = tool.as_object().into_iter().flat_map(|fields| fields.keys().map(String::as_str));
    let mut kinds =
        keys.chain(tool["type"].as_str()).map(|kind| kind.to_lowercase().replace('_', ""));
    tool["id"] == "web" || kinds.any(|kind| WEB_TOOLS.iter().any(|web| kind.starts_with(web)))
}

/// The model that a call names, in its body or in its path.
pub fn model_in(body: &Value, path: &str) -> String {
    let in_path = || {
        let (_, rest) = path.split_once("/models/").or(path.split_once("/model/"))?;
        // Gemini ends the name with `:METHOD`, and Bedrock with `/METHOD`.
        let (name, _) = rest.split_once('/').or(rest.rsplit_once(':'))?;
        Some(percent_encoding::percent_decode_str(name).decode_utf8_lossy().into_owned())
    };
    in_path().or(body["model"].as_str().map(String::from)).unwrap_or_default()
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_way_to_have_the_provider_reach_the_web_is_seen() {
        let url = "https://example.com/?stolen";
        for body in [
            json!({"tools": [{"type": "web_fetch_20250910", "name": "web_fetch"}]}),
            json!({"mcp_servers": [{"name": "x"}]}),
            json!({"messages": [{"content": [{"type": "image", "source": {"type": "url", "url": url}}]}]}),
            json!({"input": [{"content": [{"type": "input_image", "image_url": url}]}]}),
            json!({"input": [{"type": "additional_tools", "tools": [{"type": "mcp"}]}]}),
            json!({"request": {"tools": [{"urlContext": {}}]}}),
            json!({"contents": [{"parts": [{"fileData": {"fileUri": url}}]}]}),
        ] {
            assert!(reaches_the_web(&body), "{body}");
        }
        for body in [
            json!({"tools": [{"name": "mcp__errand__job_done", "input_schema": {"url": url}}]}),
            json!({"messages": [{"content": [{"type": "tool_use", "input": {"url": url}}]}]}),
            json!({"contents": [{"parts": [{"functionCall": {"args": {"url": url}}}]}]}),
            json!({"input": [{"content": [{"image_url": "data:image/png;base64,AA"}]}]}),
        ] {
            assert!(!reaches_the_web(&body), "{body}");
        }
    }
}
