//! One pass over a log, to find the lines that are worth showing.

use std::collections::VecDeque;
use std::ops::RangeInclusive;

use aho_corasick::Input;
use aho_corasick::automaton::Automaton;
use aho_corasick::dfa::DFA;
use errand_sdk::Result;

use crate::clean::clean;
use crate::log::{Block, Log, Position, block_at, breaks};
use crate::signs::{KEYWORDS, Sign, sign};

/// Judging a line is the slow part, so these bound the time whatever the log holds. Once the
/// start of a log has used up any of them, the search skips to the end.
const HEAD: Effort = Effort { bytes: 128 << 20, lines: 600_000, judged_bytes: 40 << 20 };
const TAIL_BYTES: u64 = 2 << 20;
const KEPT_FIRST: usize = 12;
const KEPT_LAST: usize = 4;
/// A sign this close after another belongs to the same failure.
pub const SAME_FAILURE_LINES: u64 = 20;

#[derive(Default)]
struct Effort {
    bytes: u64,
    lines: u64,
    judged_bytes: u64,
}

#[derive(Default)]
pub struct Scan {
    pub lines: u64,
    pub causes: Places,
    pub verdicts: Places,
    pub hints: Places,
    /// Lines that were counted but not searched.
    pub skipped: Option<RangeInclusive<u64>>,
    /// Where each block starts, so that a line can be found again.
    pub blocks: Vec<Position>,
    effort: Effort,
}

/// The first and last few line numbers with one kind of sign.
#[derive(Default)]
pub struct Places {
    pub first: Vec<u64>,
    pub last: VecDeque<u64>,
    pub latest: Option<u64>,
}

impl Places {
    fn add(&mut self, line: u64) {
        self.latest = Some(line);
        let previous = self.last.back().or(self.first.last());
        if previous.is_some_and(|previous| line <= previous + SAME_FAILURE_LINES) {
            return;
        }
        if self.first.len() < KEPT_FIRST {
            return self.first.push(line);
        }
        if self.last.len() == KEPT_LAST {
            self.last.pop_front();
        }
        self.last.push_back(line);
    }
}

impl Scan {
    pub fn of(log: &impl Log) -> Result<Self> {
        let keywords = DFA::builder().ascii_case_insensitive(true).prefilter(false).build(KEYWORDS);
        let keywords = keywords.expect("a few short words fit");
        let (mut scan, mut next) = (Self::default(), Position::START);
        while let Some(block) = block_at(log, next)? {
            scan.blocks.push(block.start);
            scan.lines = block.end.line - u64::from(block.bytes.ends_with(b"\n"));
            if scan.has_effort_left() || block.end.offset + TAIL_BYTES > log.size() {
                scan.search(&block, &keywords);
            } else {
                let first = scan.skipped.map_or(block.start.line, |lines| *lines.start());
                scan.skipped = Some(first..=scan.lines);
            }
            next = block.end;
        }
        Ok(scan)
    }

    fn has_effort_left(&self) -> bool {
        let Effort { bytes, lines, judged_bytes } = self.effort;
        bytes < HEAD.bytes && lines < HEAD.lines && judged_bytes < HEAD.judged_bytes
    }

    fn search(&mut self, block: &Block, keywords: &DFA) {
        self.effort.bytes += block.bytes.len() as u64;
        let (mut rest, mut line, mut text) = (&block.bytes[..], block.start.line, String::new());
        while let Ok(Some(found)) = keywords.try_find(&Input::new(rest)) {
            let (before, after) = rest.split_at(found.start());
            let start = memchr::memrchr(b'\n', before).map_or(0, |at| at + 1);
            let end = memchr::memchr(b'\n', after).map_or(rest.len(), |at| before.len() + at + 1);
            line += breaks(&rest[..start]);
            clean(&rest[start..end], &mut text);
            match sign(&text) {
                Some(Sign::Cause) => self.causes.add(line),
                Some(Sign::Verdict) => self.verdicts.add(line),
                Some(Sign::Hint) => self.hints.add(line),
                None => {}
            }
            self.effort.lines += 1;
            self.effort.judged_bytes += text.len() as u64;
            (rest, line) = (&rest[end..], line + 1);
        }
    }
}
