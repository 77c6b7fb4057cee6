//! A log line as a person would have seen it, without what CI systems put before it.

/// Colour codes and prefixes can take much of a line, so more is read than is shown.
const MAX_RAW_BYTES: usize = 4096;
const MAX_LINE_BYTES: usize = 400;
const CUT_MARK: &str = " [line cut]";

/// Puts the cleaned line in `text`, which the caller reuses for millions of lines.
pub fn clean(raw: &[u8], text: &mut String) {
    // A progress bar redraws its line, and only the last drawing stays.
    let raw = raw.trim_ascii_end();
    let raw = &raw[memchr::memrchr(b'\r', raw).map_or(0, |at| at + 1)..];
    let start = String::from_utf8_lossy(&raw[..raw.len().min(MAX_RAW_BYTES)]);
    text.clear();
    text.extend(anstream::adapter::strip_str(&start));
    text.drain(..text.len() - without_prefix(text).len());
    if raw.len() > MAX_RAW_BYTES || text.len() > MAX_LINE_BYTES {
        text.truncate(text.floor_char_boundary(MAX_LINE_BYTES));
        text.push_str(CUT_MARK);
    }
}

fn without_prefix(line: &str) -> &str {
    // `gh run view --log` puts the job and the step first.
    let after_columns = || after_timestamp(line.splitn(3, '\t').nth(2)?);
    after_timestamp(line).or_else(after_columns).unwrap_or(without_bom(line))
}

/// Logs joined from several steps have one at the start of each.
fn without_bom(line: &str) -> &str {
    line.trim_start_matches('\u{feff}')
}

fn after_timestamp(line: &str) -> Option<&str> {
    let line = without_bom(line);
    let (is_bracketed, rest) = line.strip_prefix('[').map_or((false, line), |rest| (true, rest));
    let date = after_shape(rest, "0000-00-00").and_then(|rest| rest.strip_prefix(['T', ' ']));
    let rest = after_shape(date.unwrap_or(rest), "00:00:00")?;
    let rest = rest.trim_start_matches(|c: char| c.is_ascii_digit() || ".,:+-Z".contains(c));
    let rest = if is_bracketed { rest.strip_prefix(']')? } else { rest };
    // GitLab names the stream next.
    let stream = [" 00O", " 00E"].iter().find_map(|shape| after_shape(rest, shape));
    let after_stream = stream.and_then(|rest| rest.strip_prefix([' ', '+']));
    after_stream.or(rest.strip_prefix(' ')).or(rest.is_empty().then_some(rest))
}

/// In `shape`, 0 stands for any digit.
fn after_shape<'a>(text: &'a str, shape: &str) -> Option<&'a str> {
    let (start, rest) = text.split_at_checked(shape.len())?;
    let fits =
        |(byte, wanted): (u8, u8)| byte == wanted || (wanted == b'0' && byte.is_ascii_digit());
    start.bytes().zip(shape.bytes()).all(fits).then_some(rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cleaned(raw: &str) -> String {
        let mut text = String::new();
        clean(raw.as_bytes(), &mut text);
        text
    }

    #[test]
    fn decoration_goes_and_indentation_stays() {
        for raw in [
            "\u{feff}2026-01-02T03:04:05.1234567Z   \x1b[1;31ma\x1b[0m\tb\r\n",
            "test\tRun tests\t\u{feff}2026-01-02T03:04:05.1Z   a\tb",
            "[2026-01-02T03:04:05+01:00]   a\tb",
            "2026-01-02T03:04:05.123456Z 01E   a\tb",
            "[03:04:05]   a\tb",
            "10%\r50%\r\x1b[K  \x1b]8;;http://example.com\x07a\tb",
            "\u{feff}  a\tb",
        ] {
            assert_eq!(cleaned(raw), "  a\tb", "{raw:?}");
        }
        assert_eq!(cleaned("FAIL\tpkg\t0.1s"), "FAIL\tpkg\t0.1s");
    }

    #[test]
    fn a_long_line_is_cut_at_a_character() {
        assert_eq!(cleaned(&"€".repeat(9000)), "€".repeat(133) + CUT_MARK);
    }
}
