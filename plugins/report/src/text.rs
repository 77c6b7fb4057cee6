//! Words, numbers and addresses as a reader should see them.

use std::borrow::Cow;
use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

const ENCODED_IN_PATHS: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const CONTROL_PICTURES: u32 = 0x2400;

/// Shows the characters that would otherwise hide or reorder text. Keeps tabs and line breaks.
pub fn visible(text: &str) -> Cow<'_, str> {
    if !text.contains(is_hidden) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len());
    for character in text.replace("\r\n", "\n").chars() {
        match u32::from(character) {
            _ if !is_hidden(character) => shown.push(character),
            code @ ..0x20 => shown.extend(char::from_u32(CONTROL_PICTURES + code)),
            code => shown += &format!("⟨U+{code:04X}⟩"),
        }
    }
    shown.into()
}

fn is_hidden(character: char) -> bool {
    let reorders = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    reorders || (character.is_control() && !matches!(character, '\n' | '\t'))
}

/// Whether this is an http(s) address and nothing more.
pub fn is_web_address(text: &str) -> bool {
    let is_web = |scheme: &str| ["http", "https"].iter().any(|s| scheme.eq_ignore_ascii_case(s));
    text.split_once("://").is_some_and(|(scheme, rest)| is_web(scheme) && !rest.is_empty())
        && !text.contains(|character: char| character.is_whitespace() || is_hidden(character))
}

/// A relative path as a URI reference.
pub fn uri_path(path: &str) -> String {
    utf8_percent_encode(path, ENCODED_IN_PATHS).to_string()
}

pub fn size(bytes: u64) -> String {
    bytesize::ByteSize(bytes).to_string()
}

/// With a comma between each three digits.
pub fn number(value: u64) -> String {
    match value {
        ..1000 => value.to_string(),
        _ => format!("{},{:03}", number(value / 1000), value % 1000),
    }
}

/// The date and the time of day in an RFC 3339 timestamp, which the host gives in UTC.
pub fn date_and_time(timestamp: &str) -> (&str, &str) {
    let (date, time) = timestamp.split_once('T').unwrap_or((timestamp, ""));
    (date, time.get(..8).unwrap_or(time))
}

pub fn time_between(start: &str, end: &str) -> Option<String> {
    let parse = |timestamp| humantime::parse_rfc3339(timestamp).ok();
    Some(match parse(end)?.duration_since(parse(start)?).ok()?.as_secs() {
        0 => "under 1s".into(),
        seconds => humantime::format_duration(Duration::from_secs(seconds)).to_string(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hidden_characters_are_shown() {
        assert_eq!(visible("a\tb\r\n\x1b[0m\r\0\u{202e}é"), "a\tb\n␛[0m␍␀⟨U+202E⟩é");
    }

    #[test]
    fn only_http_addresses_count() {
        assert!(is_web_address("HTTPS://example.com/a?b=c"));
        for other in ["javascript://%0aalert(1)", " http://a", "http://a b", "//a", "http://"] {
            assert!(!is_web_address(other), "{other}");
        }
    }

    #[test]
    fn numbers_and_times_read_well() {
        assert_eq!(number(1_002_030), "1,002,030");
        let taken = time_between("2026-01-31T23:59:00.5Z", "2026-02-01T00:02:05.123456789Z");
        assert_eq!(taken.unwrap(), "3m 4s");
    }
}
