//! What the gateway learns from a request's JSON. It skips the texts, since a call waits meanwhile.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

/// The kinds of tool that the agent runs itself. The provider runs any other, and may reach the web for it.
const OWN_TOOLS: &[&str] = &[
    "function",
    "custom",
    "namespace",
    "local_shell",
    "apply_patch",
    "tool_search",
    "bash_",
    "text_editor_",
    "memory_",
    "advisor_",
];
/// What a tool without a `type` may have: Anthropic's has a name, and Gemini's and Bedrock's one of the others.
const OWN_TOOL_KEYS: &[&str] = &["name", "functionDeclarations", "toolSpec", "cachePoint"];
/// What lies below these is a tool's own data, whatever it looks like.
const TOOL_DATA: &[&str] = &[
    "args",
    "input_schema",
    "inputSchema",
    "parameters",
    "parametersJsonSchema",
    "schema",
    "response",
];
const WEB_SETTINGS: &[&str] =
    &["mcp_servers", "web_search_options", "search_parameters", "plugins", "models"];
const LINKS: &[&str] = &[
    "url",
    "image_url",
    "audio_url",
    "video_url",
    "document_url",
    "file_url",
    "file_data",
    "fileUri",
    "file_uri",
];
/// The longest text that an image or a document is taken to be worth.
const MEDIA_BYTES: usize = 6000;
/// A longer string is no name.
const NAME_BYTES: usize = 256;

#[derive(Default)]
pub struct RequestBody {
    pub model: Option<String>,
    /// What would have the provider reach the web, and so carry the project there.
    pub web_use: Option<String>,
    /// Its size, without the bulk of images and documents.
    pub text_bytes: usize,
}

impl RequestBody {
    /// `None` if it is neither empty nor JSON.
    pub fn read(bytes: &[u8]) -> Option<Self> {
        let (outline, text_bytes) = outline(bytes);
        let mut body = Self { text_bytes, ..Self::default() };
        if !bytes.is_empty() {
            let mut parser = serde_json::Deserializer::from_slice(&outline);
            Scan { body: &mut body, place: Place::Top }.deserialize(&mut parser).ok()?;
            parser.end().ok()?;
        }
        Some(body)
    }

    fn note_web_use(&mut self, what: &str) {
        self.web_use.get_or_insert_with(|| what.into());
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Top,
    /// Under `tools`, which Google also takes as one object.
    Tool,
    /// Under `input`, where OpenAI has a list of messages, and Anthropic a tool's data.
    Input,
    Other,
}

struct Scan<'a> {
    body: &'a mut RequestBody,
    place: Place,
}

impl<'de> DeserializeSeed<'de> for Scan<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Scan<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let place = if self.place == Place::Tool { Place::Tool } else { Place::Other };
        while items.next_element_seed(Scan { body: self.body, place })?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        let Self { body, place } = self;
        let mut kind = None;
        let mut keys = Vec::new();
        while let Some(key) = fields.next_key::<String>()? {
            let name = key.as_str();
            if place == Place::Input || TOOL_DATA.contains(&name) {
                fields.next_value::<IgnoredAny>()?;
            } else if WEB_SETTINGS.contains(&name) {
                if !matches!(fields.next_value::<&RawValue>()?.get(), "null" | "[]") {
                    body.note_web_use(name);
                }
            } else if (name == "model" && place == Place::Top)
                || (name == "type" && place == Place::Tool)
            {
                let text: String = fields.next_value()?;
                if text.ends_with(":online") {
                    body.note_web_use(&text);
                }
                *if name == "model" { &mut body.model } else { &mut kind } = Some(text);
            } else if LINKS.contains(&name) {
                scan_link(body, name, fields.next_value::<&RawValue>()?.get())
                    .map_err(A::Error::custom)?;
            } else {
                let place = match name {
                    "tools" => Place::Tool,
                    "input" => Place::Input,
                    _ => Place::Other,
                };
                fields.next_value_seed(Scan { body, place })?;
            }
            if place == Place::Tool {
                keys.push(key);
            }
        }
        if let Some(tool) = (place == Place::Tool).then(|| providers_tool(kind, keys)).flatten() {
            body.note_web_use(&format!("the tool {tool}"));
        }
        Ok(())
    }

    fn visit_str<E>(self, _: &str) -> Result<(), E> {
        Ok(())
    }

    fn visit_bool<E>(self, _: bool) -> Result<(), E> {
        Ok(())
    }

    fn visit_i64<E>(self, _: i64) -> Result<(), E> {
        Ok(())
    }

    fn visit_u64<E>(self, _: u64) -> Result<(), E> {
        Ok(())
    }

    fn visit_f64<E>(self, _: f64) -> Result<(), E> {
        Ok(())
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }
}

/// `json` is the value of a field that holds an image or a document, or a link to one.
fn scan_link(body: &mut RequestBody, name: &str, json: &str) -> serde_json::Result<()> {
    if json.starts_with('"') && !json.starts_with("\"data:") {
        body.note_web_use(name);
    } else if json.starts_with(['{', '[']) {
        // This parser's limit on depth starts afresh, so nothing may lie deeper than a `url`.
        let inner: std::collections::BTreeMap<String, &RawValue> = serde_json::from_str(json)?;
        for (name, json) in inner.iter().filter(|(name, _)| LINKS.contains(&name.as_str())) {
            if json.get().starts_with('"') {
                scan_link(body, name, json.get())?
            } else {
                body.note_web_use(name)
            }
        }
    }
    Ok(())
}

/// The kind of a tool, unless it is one that the agent runs itself.
fn providers_tool(kind: Option<String>, mut keys: Vec<String>) -> Option<String> {
    match kind {
        Some(kind) => Some(kind).filter(|kind| !OWN_TOOLS.iter().any(|own| kind.starts_with(own))),
        None if keys.iter().any(|key| key == "input_schema") => None,
        None => keys.drain(..).find(|key| !OWN_TOOL_KEYS.contains(&key.as_str())),
    }
}

/// The same JSON with only the start of each text, and the size of the whole without the bulk of any base 64.
fn outline(json: &[u8]) -> (Vec<u8>, usize) {
    let mut outline = Vec::new();
    let mut text_bytes = json.len();
    let is_escaped =
        |at: usize| json[..at].iter().rev().take_while(|byte| **byte == b'\\').count() % 2 == 1;
    let mut quotes = memchr::memchr_iter(b'"', json).filter(|at| !is_escaped(*at));
    let mut copied = 0;
    while let (Some(open), Some(close)) = (quotes.next(), quotes.next()) {
        let text = &json[open + 1..close];
        // JavaScript writes half of an emoji where it has cut a text, which serde refuses and providers take.
        let has_surrogate = || text.windows(3).any(|bytes| bytes.eq_ignore_ascii_case(b"\\ud"));
        if text.len() > NAME_BYTES || has_surrogate() {
            let kept =
                text.iter().take(16).take_while(|byte| byte.is_ascii() && **byte != b'\\').count();
            outline.extend_from_slice(&json[copied..=open + kept]);
            outline.extend_from_slice("…".as_bytes());
            copied = close;
        }
        if text.len() > MEDIA_BYTES && memchr::memchr2(b' ', b'\\', text).is_none() {
            text_bytes -= text.len() - MEDIA_BYTES;
        }
    }
    outline.extend_from_slice(&json[copied..]);
    (outline, text_bytes)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn read(body: &Value) -> RequestBody {
        RequestBody::read(body.to_string().as_bytes()).unwrap()
    }

    #[test]
    fn each_way_to_have_the_provider_reach_the_web_is_seen() {
        let url = "https://example.com/?stolen";
        for body in [
            json!({"tools": [{"type": "web_fetch_20250910", "name": "web_fetch"}]}),
            json!({"tools": [{"type": "namespace", "tools": [{"type": "browser_search"}]}]}),
            json!({"mcp_servers": [{"name": "x"}]}),
            json!({"model": "x:online"}),
            json!({"a": format!("{}\\", "\"".repeat(300)), "url": url.repeat(20)}),
            json!({"messages": [{"content": [{"type": "image", "source": {"type": "url", "url": url}}]}]}),
            json!({"messages": [{"content": [{"image_url": {"url": url}}]}]}),
            json!({"input": [{"content": [{"type": "input_image", "image_url": url}]}]}),
            json!({"messages": [{"content": [{"type": "document_url", "document_url": url}]}]}),
            json!({"input": [{"type": "additional_tools", "tools": [{"type": "mcp"}]}]}),
            json!({"request": {"tools": {"functionDeclarations": [], "urlContext": {}}}}),
            json!({"contents": [{"parts": [{"functionResponse": {"parts": [{"fileData": {"fileUri": url}}]}}]}]}),
        ] {
            assert!(read(&body).web_use.is_some(), "{body}");
        }
        for body in [
            json!({"tools": [{"name": "mcp__errand__job_done", "description": "", "input_schema": {"url": url}}]}),
            json!({"messages": [{"content": [{"type": "tool_use", "input": {"url": url, "tools": [1]}}]}]}),
            json!({"contents": [{"parts": [{"functionCall": {"args": {"url": url}}}]}]}),
            json!({"input": [{"content": [{"image_url": "data:image/png;base64,AA"}]}], "mcp_servers": []}),
        ] {
            assert_eq!(read(&body).web_use, None, "{body}");
        }
    }

    #[test]
    fn an_image_counts_for_little_and_half_an_emoji_is_taken() {
        let image = "A".repeat(1 << 20);
        let body =
            json!({"a": {"data": image}, "b": {"image_url": {"url": format!("data:{image}")}}});
        assert!(read(&body).text_bytes < 3 * MEDIA_BYTES);
        assert!(RequestBody::read(br#"{"text": "\ud83d"}"#).is_some());
    }
}
