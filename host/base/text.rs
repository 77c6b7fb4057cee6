//! Text as people save it, and text that is safe to show.

use std::borrow::Cow;
use std::io::Read;
use std::path::Path;

use super::error::{Code, IoContext, Result};

/// The largest config, manifest or payload file.
const MAX_DOCUMENT_BYTES: u64 = 16 << 20;

/// Reads all of `source`, unless it is longer than `limit`.
pub fn read_limited(source: impl Read, limit: u64, name: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(limit + 1).read_to_end(&mut bytes).cannot_at("read", name)?;
    if bytes.len() as u64 > limit {
        let name = name.display();
        let limit = indicatif::HumanBytes(limit);
        return Err(Code::InvalidInput.error(format!("{name} is larger than the limit of {limit}")));
    }
    Ok(bytes)
}

/// Reads a file that the user named.
pub fn read_named(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let file = std::fs::File::open(path).cannot_at("read", path);
    file.and_then(|file| read_limited(file, limit, path))
        .map_err(|e| e.with_code(Code::InvalidInput))
}

/// Reads a document that a person wrote, or standard input for `-`.
pub fn read_document(path: &Path) -> Result<String> {
    let bytes = if path == Path::new("-") {
        read_limited(std::io::stdin(), MAX_DOCUMENT_BYTES, Path::new("standard input"))?
    } else {
        read_named(path, MAX_DOCUMENT_BYTES)?
    };
    decode(&bytes).map_err(|error| error.about(path.display()))
}

/// UTF-8, or whatever a byte order mark says.
pub fn decode(bytes: &[u8]) -> Result<String> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err(Code::InvalidInput.error("it is not UTF-8 text").hint("save it as UTF-8")),
    }
}

/// Replaces whatever a terminal would act on, other than a line break or a tab.
pub fn printable(text: &str) -> Cow<'_, str> {
    let acts = |c: char| {
        let reorders = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        reorders || (c.is_control() && c != '\n' && c != '\t')
    };
    if text.contains(acts) {
        text.replace("\r\n", "\n").replace(acts, "\u{fffd}").into()
    } else {
        text.into()
    }
}

/// One line of at most `max` characters, ending in `…` if it was cut.
pub fn one_line(text: &str, max: usize) -> String {
    let words = text.split_whitespace().flat_map(|word| std::iter::once(' ').chain(word.chars()));
    let mut line: Vec<char> = words.skip(1).take(max + 1).collect();
    if line.len() > max {
        line.truncate(max.saturating_sub(1));
        line.push('…');
    }
    line.into_iter().collect()
}

/// A unified diff, which is empty if the texts are the same.
pub fn changed_lines(old: &str, new: &str) -> String {
    let diff = similar::TextDiff::configure()
        .timeout(std::time::Duration::from_secs(1))
        .diff_lines(old, new);
    diff.unified_diff().context_radius(3).missing_newline_hint(false).to_string()
}

/// Whether `name` is safe as a file name, a flag and a word in a command.
pub fn is_simple_name(name: &str) -> bool {
    name.len() <= 64
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.'))
}

/// A trailing `*` in `pattern` matches any ending.
pub fn matches_name(pattern: &str, name: &str) -> bool {
    pattern.strip_suffix('*').map_or(pattern == name, |start| name.starts_with(start))
}

pub fn check_name(what: &str, name: &str) -> Result<()> {
    if is_simple_name(name) {
        return Ok(());
    }
    Err(Code::InvalidInput
        .error(format!("{:?} is not a valid {what}", one_line(name, 80)))
        .hint("use up to 64 letters, digits, '-', '_' and '.', starting with a letter or digit"))
}

/// One word of a shell command that the user can paste.
pub fn shell_word(word: &str) -> Cow<'_, str> {
    shlex::try_quote(word).unwrap_or(word.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_codes_are_replaced() {
        assert_eq!(printable("a\x1b[2Jb\u{9b}c\u{202e}\r\n\td\r"), "a�[2Jb�c�\n\td�");
    }

    #[test]
    fn a_long_line_is_cut_visibly() {
        assert_eq!(one_line("  one\n two  ", 7), "one two");
        assert_eq!(one_line("one two three", 7), "one tw…");
    }
}
