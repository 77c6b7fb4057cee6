//! Chooses the lines to show, most useful first, until the space is used.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use errand_sdk::Result;

use crate::clean::clean;
use crate::log::{Log, block_at};
use crate::scan::{Places, SAME_FAILURE_LINES, Scan};

/// Holds the first failure, the verdict and the tail even if all their lines are long.
const BUDGET_BYTES: usize = 64 * 1024;
/// Beyond this, further failures add more length than insight.
const ENOUGH_BYTES: usize = 32 * 1024;
const WHOLE_LOG_LINES: u64 = 150;
const TAIL_LINES: u64 = 15;

/// Cleaned lines, by number.
pub type Excerpt = BTreeMap<u64, String>;

pub fn excerpt(log: &impl Log, scan: &Scan) -> Result<Excerpt> {
    let mut excerpt = Excerpt::new();
    let (needed, wanted) = windows(scan);
    for (windows, budget) in [(needed, BUDGET_BYTES), (wanted, ENOUGH_BYTES)] {
        for window in windows {
            let mut lines = read(log, scan, window)?;
            lines.retain(|number, _| !excerpt.contains_key(number));
            if bytes(&excerpt) + bytes(&lines) <= budget {
                excerpt.extend(lines);
            }
        }
    }
    Ok(excerpt)
}

/// Hints count only where no tool explained a failure.
pub fn failures(scan: &Scan) -> &Places {
    if scan.causes.first.is_empty() { &scan.hints } else { &scan.causes }
}

type Windows = Vec<RangeInclusive<u64>>;

/// Those that every excerpt needs, and those to add while there is room.
fn windows(scan: &Scan) -> (Windows, Windows) {
    let around = |line: u64, before, after| {
        line.saturating_sub(before).max(1)..=scan.lines.min(line + after)
    };
    let failures = failures(scan);
    if scan.lines <= WHOLE_LOG_LINES
        || (failures.first.is_empty() && scan.verdicts.first.is_empty())
    {
        return (vec![around(scan.lines, WHOLE_LOG_LINES - 1, 0)], Vec::new());
    }
    let needed = [
        failures.first.first().map(|&line| around(line, 15, 60)),
        scan.verdicts.latest.map(|line| around(line, 40, 5)),
        Some(around(scan.lines, TAIL_LINES - 1, 0)),
    ];
    // The last failure comes next: an early one may be noise from a step that went on to pass.
    let further = failures.latest.iter().chain(&failures.first).chain(failures.last.iter().rev());
    let further = further.map(|&line| around(line, 8, SAME_FAILURE_LINES + 10));
    // A tool's own verdict may lie far before the CI system's, and so may the only real clue.
    let verdicts = scan.verdicts.first.iter().chain(scan.verdicts.last.iter().rev());
    let mut brief = verdicts.map(|&line| around(line, 12, 3));
    let last_hint = scan.hints.latest.map(|line| around(line, 8, 8));
    let first_verdict = brief.next();
    let wanted = first_verdict.into_iter().chain(further).chain(last_hint).chain(brief);
    (needed.into_iter().flatten().collect(), wanted.collect())
}

fn read(log: &impl Log, scan: &Scan, window: RangeInclusive<u64>) -> Result<Excerpt> {
    let mut lines = Excerpt::new();
    // A block that starts on the first line may start in the middle of it.
    let earlier = scan.blocks.partition_point(|start| start.line < *window.start());
    let mut next = scan.blocks.get(earlier.saturating_sub(1)).copied();
    while let Some(start) = next
        && let Some(block) = block_at(log, start)?
    {
        let numbered =
            (start.line..=*window.end()).zip(block.bytes.split_inclusive(|&byte| byte == b'\n'));
        for (number, raw) in numbered.filter(|(number, _)| window.contains(number)) {
            lines.entry(number).or_insert_with(|| {
                let mut text = String::new();
                clean(raw, &mut text);
                text
            });
        }
        // Jumps over the rest of a line that fills many blocks.
        let following = lines.last_key_value().map_or(*window.start(), |(number, _)| number + 1);
        let holder = scan.blocks.partition_point(|block| block.line < following).saturating_sub(1);
        let unread = scan.blocks[holder..].iter().find(|block| block.offset > start.offset);
        next = unread.copied().filter(|_| window.contains(&following));
    }
    Ok(lines)
}

fn bytes(lines: &Excerpt) -> usize {
    lines.values().map(|line| line.len() + 1).sum()
}
