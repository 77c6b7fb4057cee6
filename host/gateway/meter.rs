//! Reads from a provider's answer how many tokens it took, whichever API it is.

use std::num::NonZeroUsize;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::{Buf, Bytes, BytesMut};
use hyper::HeaderMap;
use hyper::header::CONTENT_TYPE;
use serde_json::Value;
use sse_core::{SseDecoder, SseEvent};

use crate::model::Tokens;

/// Of an event, or of an answer that comes whole.
const MAX_DOCUMENT_BYTES: usize = 32 << 20;
const BYTES_PER_TOKEN: usize = 4;
/// Where each API has its figures.
const USAGE_PLACES: &[&str] = &[
    "/usage",
    "/message/usage",
    "/response/usage",
    "/usageMetadata",
    "/response/usageMetadata",
    "/x_groq/usage",
];
/// The names under which an event has what the model wrote.
const WRITTEN: &[&str] = &[
    "text",
    "delta",
    "content",
    "thinking",
    "reasoning",
    "reasoning_content",
    "partial_json",
    "arguments",
];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reading {
    pub tokens: Tokens,
    /// What the provider itself says that it charged.
    pub cost_usd: Option<f64>,
    /// Added to the model's name for a tier that costs more.
    pub tier: &'static str,
    pub is_estimate: bool,
}

enum Framing {
    /// No byte has come yet. Some providers do not say that they send events.
    Unknown,
    Events(Box<SseDecoder>),
    /// Amazon's binary `eventstream`.
    Amazon(BytesMut),
    Whole(Vec<u8>),
}

pub struct Meter {
    framing: Framing,
    reading: Reading,
    /// The figures are those of the whole answer.
    is_complete: bool,
    request_bytes: usize,
    written_bytes: usize,
    error: Option<Value>,
}

impl Meter {
    pub fn new(request_bytes: usize) -> Self {
        Self {
            framing: Framing::Unknown,
            reading: Reading::default(),
            is_complete: false,
            request_bytes,
            written_bytes: 0,
            error: None,
        }
    }

    pub fn expect(&mut self, headers: &HeaderMap) {
        if headers
            .get(CONTENT_TYPE)
            .is_some_and(|kind| kind == "application/vnd.amazon.eventstream")
        {
            self.framing = Framing::Amazon(BytesMut::new());
        }
    }

    /// Returns the figures so far, if these bytes changed them.
    pub fn read(&mut self, bytes: Bytes) -> Option<Reading> {
        let before = self.reading.clone();
        for document in self.documents_in(bytes) {
            self.take(&document);
        }
        (self.reading != before).then(|| self.reading.clone())
    }

    /// The figures, estimated if the answer was cut off or has none, and the error that it held.
    pub fn finish(mut self) -> (Option<Reading>, Option<Value>) {
        if let Framing::Whole(bytes) = &self.framing {
            match serde_json::from_slice(bytes).unwrap_or_default() {
                Value::Array(documents) => {
                    documents.iter().for_each(|document| self.take(document))
                }
                document => self.take(&document),
            }
        }
        let tokens = &mut self.reading.tokens;
        if self.error.is_some() && self.written_bytes == 0 && *tokens == Tokens::default() {
            return (None, self.error);
        } else if !self.is_complete {
            if tokens.all_input() == 0 {
                tokens.input = self.request_bytes.div_ceil(BYTES_PER_TOKEN) as u64;
            }
            tokens.output = tokens.output.max(self.written_bytes.div_ceil(BYTES_PER_TOKEN) as u64);
            self.reading.is_estimate = true;
        }
        (Some(self.reading), self.error)
    }

    fn documents_in(&mut self, mut bytes: Bytes) -> Vec<Value> {
        if let (Framing::Unknown, Some(first)) = (&self.framing, bytes.trim_ascii_start().first()) {
            let limit = NonZeroUsize::new(MAX_DOCUMENT_BYTES).expect("not zero");
            self.framing = match first {
                b'{' | b'[' => Framing::Whole(Vec::new()),
                _ => Framing::Events(SseDecoder::with_limit(limit).into()),
            };
        }
        let mut documents = Vec::new();
        match &mut self.framing {
            Framing::Events(decoder) => {
                while let Some(event) = decoder.next(&mut bytes) {
                    if let Ok(SseEvent::Message(event)) = event {
                        documents.extend(serde_json::from_str::<Value>(&event.data));
                    }
                }
            }
            Framing::Amazon(pending) if pending.len() < MAX_DOCUMENT_BYTES => {
                pending.extend_from_slice(&bytes);
                while let Some(payload) = next_amazon_payload(pending) {
                    documents.extend(unwrapped(&payload));
                }
            }
            Framing::Whole(all) if all.len() < MAX_DOCUMENT_BYTES => all.extend_from_slice(&bytes),
            _ => {}
        }
        documents
    }

    fn take(&mut self, document: &Value) {
        self.written_bytes += written_in(document);
        if let Some(error) = first_of(document, &["/error", "/response/error"]) {
            self.error = Some(serde_json::json!({"error": error}));
        }
        let Some(usage) = first_of(document, USAGE_PLACES) else { return };
        update(&mut self.reading.tokens, usage);
        self.reading.cost_usd = usage["cost"].as_f64().filter(|cost| *cost > 0.0);
        let tier = first_of(document, &["/service_tier", "/response/service_tier"]);
        match usage["speed"].as_str().or(tier.and_then(Value::as_str)) {
            Some("fast" | "priority") => self.reading.tier = ":fast",
            Some("ultrafast") => self.reading.tier = ":ultrafast",
            _ => {}
        }
        // Anthropic gives the input first, and Gemini a running count with each piece.
        let candidate = first_of(document, &["/candidates/0", "/response/candidates/0"]);
        self.is_complete |= document["type"] != "message_start"
            && candidate.is_none_or(|candidate| candidate.get("finishReason").is_some());
    }
}

fn first_of<'a>(value: &'a Value, pointers: &[&str]) -> Option<&'a Value> {
    pointers.iter().find_map(|pointer| value.pointer(pointer).filter(|found| !found.is_null()))
}

/// Figures never fall within an answer, and a later event may leave some out.
fn update(tokens: &mut Tokens, usage: &Value) {
    let count = |pointers: &[&str]| first_of(usage, pointers).and_then(Value::as_u64).unwrap_or(0);
    // OpenAI and Gemini count these among the input, and Anthropic and Bedrock beside it.
    let read_within = count(&[
        "/input_tokens_details/cached_tokens",
        "/prompt_tokens_details/cached_tokens",
        "/cachedContentTokenCount",
        "/prompt_cache_hit_tokens",
    ]);
    let written_within = count(&[
        "/input_tokens_details/cache_write_tokens",
        "/prompt_tokens_details/cache_write_tokens",
    ]);
    let read_beside = count(&["/cache_read_input_tokens", "/cacheReadInputTokens"]);
    let written_beside = count(&["/cache_creation_input_tokens", "/cacheWriteInputTokens"]);
    let input = count(&["/input_tokens", "/prompt_tokens", "/promptTokenCount", "/inputTokens"]);
    let output =
        count(&["/output_tokens", "/completion_tokens", "/candidatesTokenCount", "/outputTokens"]);
    // Gemini leaves thinking out of the output, and some others show it only in their total.
    let output = output
        .saturating_add(count(&["/thoughtsTokenCount"]))
        .max(count(&["/total_tokens"]).saturating_sub(input));

    if input > 0 {
        tokens.input = input.saturating_sub(read_within).saturating_sub(written_within);
    }
    tokens.cache_read = tokens.cache_read.max(read_within).max(read_beside);
    tokens.long_cache_write =
        tokens.long_cache_write.max(count(&["/cache_creation/ephemeral_1h_input_tokens"]));
    let written = written_within.max(written_beside).saturating_sub(tokens.long_cache_write);
    tokens.cache_write = tokens.cache_write.max(written);
    tokens.output = tokens.output.max(output);
}

fn written_in(value: &Value) -> usize {
    let in_field = |(name, field): (&String, &Value)| match field {
        Value::String(text) if WRITTEN.contains(&name.as_str()) => text.len(),
        _ => written_in(field),
    };
    match value {
        Value::Array(items) => items.iter().map(written_in).sum(),
        Value::Object(fields) => fields.iter().map(in_field).sum(),
        _ => 0,
    }
}

/// A message is its length, its headers' length, a checksum, the headers, the payload and a checksum.
fn next_amazon_payload(pending: &mut BytesMut) -> Option<BytesMut> {
    let mut lengths = pending.get(..8)?;
    let (total, headers) = (lengths.get_u32() as usize, lengths.get_u32() as usize);
    if total < headers + 16 || pending.len() < total {
        return None;
    }
    Some(pending.split_to(total).split_to(total - 4).split_off(headers + 12))
}

/// Bedrock wraps a model's own events in base 64.
fn unwrapped(payload: &[u8]) -> Option<Value> {
    let document: Value = serde_json::from_slice(payload).ok()?;
    let Some(inner) = document["bytes"].as_str() else { return Some(document) };
    serde_json::from_slice(&BASE64_STANDARD.decode(inner).ok()?).ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The answer comes a byte at a time.
    fn reading_of(events: &[Value]) -> Reading {
        let mut meter = Meter::new(400);
        for byte in events.iter().flat_map(|event| format!("data: {event}\r\n\r\n").into_bytes()) {
            meter.read(vec![byte].into());
        }
        meter.finish().0.unwrap()
    }

    #[test]
    fn each_api_s_cached_and_thinking_tokens_are_counted_once() {
        let anthropic = [
            json!({"type": "message_start", "message": {"usage": {"input_tokens": 10, "cache_read_input_tokens": 90, "output_tokens": 1}}}),
            json!({"type": "message_delta", "usage": {"output_tokens": 25}}),
        ];
        let responses = [
            json!({"response": {"usage": {"input_tokens": 100, "input_tokens_details": {"cached_tokens": 90},
            "output_tokens": 25, "output_tokens_details": {"reasoning_tokens": 20}, "total_tokens": 125}}}),
        ];
        let chat = [
            json!({"usage": null}),
            json!({"usage": {"prompt_tokens": 100, "prompt_tokens_details": {"cached_tokens": 90},
            "completion_tokens": 5, "total_tokens": 125}}),
        ];
        let gemini = [
            json!({"candidates": [{}], "usageMetadata": {"promptTokenCount": 100}}),
            json!({"candidates": [{"finishReason": "STOP"}], "usageMetadata": {"promptTokenCount": 100,
                "cachedContentTokenCount": 90, "candidatesTokenCount": 5, "thoughtsTokenCount": 20}}),
        ];
        let tokens = Tokens { input: 10, cache_read: 90, output: 25, ..Tokens::default() };
        for events in [&anthropic[..], &responses, &chat, &gemini] {
            assert_eq!(reading_of(events), Reading { tokens, ..Reading::default() }, "{events:?}");
        }
    }

    #[test]
    fn the_two_kinds_of_cache_write_are_kept_apart() {
        let usage = json!({"cache_creation_input_tokens": 30, "cache_creation": {"ephemeral_1h_input_tokens": 20}});
        let start = json!({"type": "message_start", "message": {"usage": usage}});
        let tokens =
            reading_of(&[start, json!({"usage": {"cache_creation_input_tokens": 30}})]).tokens;
        assert_eq!((tokens.cache_write, tokens.long_cache_write), (10, 20));
    }

    #[test]
    fn an_answer_that_is_cut_off_is_estimated_and_not_taken_for_free() {
        let reading =
            reading_of(&[json!({"type": "response.output_text.delta", "delta": "x".repeat(40)})]);
        assert_eq!(
            (reading.tokens.input, reading.tokens.output, reading.is_estimate),
            (100, 10, true)
        );
    }
}
