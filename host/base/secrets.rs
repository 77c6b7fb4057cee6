//! Keeps credentials out of the journal and the logs.

use std::borrow::Cow;
use std::io::{self, Read, Write};

use memchr::memmem;
use serde_json::Value;

pub const HIDDEN: &str = "[redacted]";

/// A shorter value would match ordinary words.
const MIN_SECRET_BYTES: usize = 8;

const PIECE_BYTES: u64 = 64 << 10;

const SECRET_ENDINGS: &[&str] = &[
    "token",
    "secret",
    "password",
    "passwd",
    "passphrase",
    "apikey",
    "accesskey",
    "secretkey",
    "privatekey",
    "credential",
    "credentials",
    "authorization",
    "cookie",
    "bearer",
];

/// Whether a JSON key, header or variable with this name holds a credential.
pub fn is_secret_name(name: &str) -> bool {
    let ends_with = |ending: &&str| {
        let mut letters = name.bytes().rev().filter(u8::is_ascii_alphanumeric);
        ending
            .bytes()
            .rev()
            .all(|byte| letters.next().is_some_and(|b| b.eq_ignore_ascii_case(&byte)))
    };
    // Every key of a stream comes through here, and its last letter rules out most endings.
    let last = name.bytes().rfind(u8::is_ascii_alphanumeric).map(|last| last.to_ascii_lowercase());
    let mut candidates = SECRET_ENDINGS.iter().filter(|ending| ending.bytes().last() == last);
    candidates.any(ends_with) && !ends_with(&"pagetoken")
}

/// A key in base 64 can start with a slash too.
fn is_path(value: &str) -> bool {
    let looks_random = !value.contains('.') && value.contains(char::is_uppercase);
    value.starts_with('~') || (value.starts_with('/') && !looks_random)
}

/// The credential values that errand was given.
#[derive(Clone, Default)]
pub struct Secrets {
    /// Longest first, so that one that contains another is hidden whole.
    values: Vec<String>,
}

impl Secrets {
    pub fn from_environment() -> Self {
        Self::from_variables(|_| true)
    }

    /// Those of the environment whose names are wanted.
    pub fn from_variables(is_wanted: impl Fn(&str) -> bool) -> Self {
        let mut secrets = Self::default();
        for (name, value) in std::env::vars_os() {
            let Some(name) = name.to_str().filter(|name| is_wanted(name)) else { continue };
            let Some(value) = value.to_str() else { continue };
            if is_secret_name(name) || name.ends_with("_KEY") || name.ends_with("_PAT") {
                secrets.add(value);
            }
        }
        secrets
    }

    /// A terminal rewrites line ends, so each line of a value is hidden on its own.
    pub fn add(&mut self, value: &str) {
        let lines = value.lines().map(str::trim).filter(|line| line.len() >= MIN_SECRET_BYTES);
        self.values.extend(lines.map(String::from));
        self.values.sort_by_key(|value| std::cmp::Reverse(value.len()));
    }

    /// Those that no project would hold by chance, as it might a path or a password such as `postgres`.
    pub fn distinctive(&self) -> Self {
        let is_distinctive = |value: &&String| {
            let is_mixed =
                value.contains(|c: char| c.is_ascii_digit()) && value.contains(char::is_alphabetic);
            !is_path(value) && !value.starts_with("-----") && (value.len() >= 16 || is_mixed)
        };
        Self { values: self.values.iter().filter(is_distinctive).cloned().collect() }
    }

    pub fn values(&self) -> &[String] {
        &self.values
    }

    /// Those that are in a stream.
    pub fn found_in(&self, mut stream: impl Read) -> io::Result<Self> {
        let mut found = Self::default();
        let overlap = self.values.first().map_or(0, String::len);
        let mut window = Vec::new();
        while overlap > 0 && stream.by_ref().take(PIECE_BYTES).read_to_end(&mut window)? > 0 {
            for value in &self.values {
                if !found.values.contains(value)
                    && memmem::find(&window, value.as_bytes()).is_some()
                {
                    found.add(value);
                }
            }
            window.drain(..window.len().saturating_sub(overlap));
        }
        Ok(found)
    }

    /// Copies a stream without them.
    pub fn copy_hiding(&self, mut from: impl Read, mut to: impl Write) -> io::Result<()> {
        let mut pending = Vec::new();
        while from.by_ref().take(PIECE_BYTES).read_to_end(&mut pending)? > 0 {
            let ready = self.hide_in_stream(&mut pending);
            to.write_all(pending.drain(..ready).as_slice())?;
        }
        to.write_all(&pending)
    }

    pub fn hide<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut text = Cow::from(text);
        for value in &self.values {
            if text.contains(value) {
                text = text.replace(value, HIDDEN).into();
            }
        }
        text
    }

    /// Hides known values in a JSON text, which stays valid.
    pub fn hide_values_in_json<'a>(&self, json: &'a str) -> Cow<'a, str> {
        self.rewrite(json, false)
    }

    /// A JSON text as one line for the journal, with known values and credential keys hidden.
    pub fn journal_line<'a>(&self, json: &'a str) -> Cow<'a, str> {
        let line = self.rewrite(json, true);
        if memchr::memchr2(b'\n', b'\r', line.as_bytes()).is_some() {
            line.replace(['\n', '\r'], " ").into()
        } else {
            line
        }
    }

    /// Most texts hold nothing to hide, which a scan shows far sooner than parsing would.
    fn rewrite<'a>(&self, json: &'a str, by_name: bool) -> Cow<'a, str> {
        let bytes = json.as_bytes();
        let is_disguise = |at: usize| {
            matches!(
                bytes[at + 1..],
                [b'/' | b'"' | b'\\', ..] | [b'u', b'0', b'0', b'2'..=b'7', ..]
            )
        };
        let names_a_secret = |at: usize| {
            let key = json[..at].trim_end().strip_suffix('"');
            key.is_some_and(|key| {
                is_secret_name(&key[key.bytes().rposition(|byte| byte == b'"').unwrap_or(0)..])
            })
        };
        let suspect = self.values.iter().any(|value| !value.is_ascii() || json.contains(value))
            || memchr::memchr_iter(b'\\', bytes).any(is_disguise)
            || (by_name && memchr::memchr_iter(b':', bytes).any(names_a_secret));
        if !suspect {
            return json.into();
        }
        let Ok(mut value) = serde_json::from_str::<Value>(json) else {
            // What is too deep to parse cannot be cleaned, so it is not kept.
            return format!("{HIDDEN:?}").into();
        };
        if self.hide_in(&mut value, by_name) { value.to_string().into() } else { json.into() }
    }

    /// Hides known values anywhere, and whatever is under a key that names a credential.
    pub fn hide_in_json(&self, value: &mut Value) {
        self.hide_in(value, true);
    }

    /// Hides known values, whatever the keys are called.
    pub fn hide_values_in(&self, value: &mut Value) {
        self.hide_in(value, false);
    }

    /// Returns whether anything was hidden.
    fn hide_in(&self, value: &mut Value, by_name: bool) -> bool {
        let mut changed = false;
        match value {
            Value::String(text) => {
                if let Cow::Owned(hidden) = self.hide(text) {
                    *text = hidden;
                    changed = true;
                }
            }
            Value::Array(items) => {
                for item in items {
                    changed |= self.hide_in(item, by_name);
                }
            }
            Value::Object(fields) => {
                for (name, field) in fields {
                    if by_name && is_secret_name(name) && !field.is_null() && !field.is_boolean() {
                        *field = HIDDEN.into();
                        changed = true;
                    } else {
                        changed |= self.hide_in(field, by_name);
                    }
                }
            }
            _ => {}
        }
        changed
    }

    /// Hides known values in part of a stream. Returns how many bytes are ready to pass on: the
    /// rest may be the start of a secret, and must come again with the bytes that follow.
    pub fn hide_in_stream(&self, bytes: &mut Vec<u8>) -> usize {
        let mut undecided = 0;
        for secret in self.values.iter().map(String::as_bytes) {
            let mut from = 0;
            while let Some(at) = memmem::find(&bytes[from..], secret).map(|found| from + found) {
                bytes.splice(at..at + secret.len(), HIDDEN.bytes());
                from = at + HIDDEN.len();
            }
        }
        for secret in self.values.iter().map(String::as_bytes) {
            let end = &bytes[bytes.len().saturating_sub(secret.len())..];
            let mut starts = memchr::memchr_iter(secret[0], end).map(|at| &end[at..]);
            if let Some(start) = starts.find(|start| secret.starts_with(start)) {
                undecided = undecided.max(start.len());
            }
        }
        bytes.len() - undecided
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn secrets() -> Secrets {
        let mut secrets = Secrets::default();
        secrets.add("sk-sk-12345678");
        secrets
    }

    #[test]
    fn a_secret_is_hidden_wherever_the_stream_is_cut() {
        let text = b"key sk-sk-sk-12345678, again sk-sk-12345678.";
        for size in 1..=text.len() {
            let mut pending = Vec::new();
            let mut log = Vec::new();
            for chunk in text.chunks(size) {
                pending.extend(chunk);
                let ready = secrets().hide_in_stream(&mut pending);
                log.extend(pending.drain(..ready));
            }
            assert_eq!(String::from_utf8(log).unwrap(), "key sk-[redacted], again [redacted].");
        }
    }

    #[test]
    fn prose_and_page_tokens_are_left_alone() {
        let mut value = json!({
            "text": "the token is a word; password: none",
            "nextPageToken": "abc",
            "max_tokens": 5,
            "nested": [{"X-Api-Key": "k", "note": "use sk-sk-12345678"}],
        });
        let mut expected = value.clone();
        expected["nested"] = json!([{"X-Api-Key": HIDDEN, "note": "use [redacted]"}]);
        assert_eq!(secrets().journal_line(&format!("{value:#}")), expected.to_string());
        secrets().hide_in_json(&mut value);
        assert_eq!(value, expected);
    }

    #[test]
    fn escapes_do_not_smuggle_a_secret_into_the_journal() {
        assert_eq!(secrets().journal_line(r#"{"\u0074oken" : 1}"#), r#"{"token":"[redacted]"}"#);
        assert_eq!(secrets().journal_line(r#"["\u0073k-sk-12345678"]"#), r#"["[redacted]"]"#);
    }
}
