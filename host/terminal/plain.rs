//! A terminal's raw output, read back as plain lines.

use std::io::{self, Read};
use std::path::Path;

use anstream::adapter::StripBytes;

use super::log::LogReader;
use crate::agent::transcript;
use crate::base::logging::OrLog;
use crate::base::text::printable;
use crate::model::LineRule;

const TAIL_BYTES: usize = 8 * 1024;
/// A few lines of JSON can be that long, and say very little.
const JSON_TAIL_BYTES: usize = 256 * 1024;
/// A longer line is passed on in pieces, so that memory stays bounded.
const MAX_LINE_BYTES: usize = 4 << 20;

/// Drops escape sequences, and what a carriage return wrote over.
#[derive(Default)]
pub struct PlainText {
    rules: Vec<LineRule>,
    escapes: StripBytes,
    line: Vec<u8>,
    returned: bool,
}

impl PlainText {
    /// `rules` turn an agent's JSON lines into words.
    pub fn new(rules: Vec<LineRule>) -> Self {
        Self { rules, ..Self::default() }
    }

    /// The lines that `raw` completes.
    pub fn push(&mut self, raw: &[u8]) -> String {
        let mut lines = Vec::with_capacity(raw.len());
        for piece in self.escapes.strip_next(raw) {
            for piece in piece.split_inclusive(|&byte| byte == b'\r' || byte == b'\n') {
                let end = piece.last().copied().filter(|&byte| byte == b'\r' || byte == b'\n');
                let text = &piece[..piece.len() - usize::from(end.is_some())];
                if self.returned && !text.is_empty() {
                    self.line.clear();
                }
                self.line.extend(text);
                self.returned = end == Some(b'\r');
                if end == Some(b'\n') {
                    lines.append(&mut self.line);
                    lines.push(b'\n');
                }
            }
        }
        if self.line.len() > MAX_LINE_BYTES {
            // The last character may be incomplete.
            let last_start =
                self.line.iter().rposition(|byte| byte & 0xc0 != 0x80).filter(|&at| at > 0);
            lines.extend(self.line.drain(..last_start.unwrap_or(self.line.len())));
        }
        transcript::readable(&self.rules, printable(&String::from_utf8_lossy(&lines)).into_owned())
    }

    /// The last line, if it had no end.
    pub fn finish(mut self) -> String {
        if self.line.is_empty() {
            String::new()
        } else {
            self.escapes = StripBytes::new();
            self.push(b"\n")
        }
    }
}

/// Gives `take` all of a log's lines, some at a time.
pub fn each_piece(log: &mut impl Read, mut take: impl FnMut(&str)) -> io::Result<()> {
    let mut plain = PlainText::default();
    let mut buffer = vec![0; 64 * 1024];
    while let length @ 1.. = log.read(&mut buffer)? {
        take(&plain.push(&buffer[..length]));
    }
    take(&plain.finish());
    Ok(())
}

/// The last whole lines of what is left to read.
pub fn last_of(mut log: impl Read) -> String {
    let mut text = String::new();
    each_piece(&mut log, |lines| text = last_lines(&(std::mem::take(&mut text) + lines)).into())
        .or_log("read the terminal's log");
    text
}

/// The last lines of a run's log, or nothing if there is none.
pub fn tail(folder: &Path, rules: &[LineRule]) -> String {
    let wanted = if rules.is_empty() { TAIL_BYTES } else { JSON_TAIL_BYTES } as u64;
    let (log, skipped) = LogReader::near_end(folder, wanted);
    let mut text = String::new();
    each_piece(&mut log.take(wanted * 2), |lines| text += lines).or_log("read the terminal's log");
    let text = if skipped { after_first_line(&text) } else { &text };
    last_lines(&transcript::readable(rules, text.into())).into()
}

fn last_lines(text: &str) -> &str {
    match text.ceil_char_boundary(text.len().saturating_sub(TAIL_BYTES)) {
        0 => text,
        start => after_first_line(&text[start..]),
    }
}

/// Drops a line whose start was cut off, unless it is the only one.
fn after_first_line(text: &str) -> &str {
    text.split_once('\n').map(|(_, rest)| rest).filter(|rest| !rest.is_empty()).unwrap_or(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_reads_the_same_however_it_is_cut() {
        let raw = "\x1b[31mré\x1b[0md\r\n10%\r99%\r\r\n\x1b]0;title\x07end\u{9b}".as_bytes();
        for size in 1..=raw.len() {
            let mut plain = PlainText::default();
            let text: String = raw.chunks(size).map(|chunk| plain.push(chunk)).collect();
            assert_eq!(text + &plain.finish(), "réd\n99%\nend\u{fffd}\n");
        }
    }
}
