//! A terminal's raw output, read back as plain lines.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use anstream::adapter::StripBytes;

use crate::text::printable;

const TAIL_BYTES: u64 = 8 * 1024;
/// A longer line is passed on in pieces, so that memory stays bounded.
const MAX_LINE_BYTES: usize = 64 * 1024;

/// Drops escape sequences, and what a carriage return wrote over.
#[derive(Default)]
pub struct PlainText {
    escapes: StripBytes,
    line: Vec<u8>,
    returned: bool,
}

impl PlainText {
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
        printable(&String::from_utf8_lossy(&lines)).into_owned()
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

/// The last lines of a log, or nothing if there is none.
pub fn tail(path: &Path) -> String {
    let read = || {
        let mut file = File::open(path)?;
        let start = file.seek(SeekFrom::End(0))?.saturating_sub(TAIL_BYTES);
        let mut raw = Vec::new();
        file.seek(SeekFrom::Start(start))?;
        file.take(TAIL_BYTES).read_to_end(&mut raw).map(|_| (start, raw))
    };
    let Ok((start, raw)) = read() else { return String::new() };
    let mut plain = PlainText::default();
    let text = plain.push(&raw) + &plain.finish();
    match text.split_once('\n') {
        Some((_cut_line, whole_lines)) if start > 0 && !whole_lines.is_empty() => {
            whole_lines.into()
        }
        _ => text,
    }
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
