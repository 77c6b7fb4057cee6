//! The brief's account of a log: what is shown, what is not, and the lines themselves.

use errand_sdk::{Failure, MATERIAL_NOTICE, Result, material};

use crate::excerpt::{Excerpt, excerpt, failures};
use crate::log::Log;
use crate::scan::Scan;

/// `None` if the log holds no text.
pub fn failing_part(log: &impl Log) -> Result<Option<String>> {
    check_is_text(&log.read(0, 4)?)?;
    let scan = Scan::of(log)?;
    let excerpt = excerpt(log, &scan)?;
    let is_whole = excerpt.len() as u64 == scan.lines;
    if is_whole && excerpt.values().all(|line| line.trim().is_empty()) {
        return Ok(None);
    }
    let mut text = format!("{} ", findings(&scan));
    text += &if is_whole {
        format!("The whole log is shown, lines 1-{}.", scan.lines)
    } else {
        let left_out = scan.lines - excerpt.len() as u64;
        format!(
            "Of {} lines, these are shown: {}. The other {left_out} are left out, and may hold more failures.",
            scan.lines,
            ranges(&excerpt)
        )
    };
    if let Some(skipped) = &scan.skipped {
        let (first, last) = (skipped.start(), skipped.end());
        text += &format!(" The log is so large that lines {first}-{last} were not searched.");
    }
    text += " Colour codes and timestamps are removed, and long lines are cut.";
    Ok(Some(format!("{text}\n\n{MATERIAL_NOTICE}\n\n{}", material("CI log", &numbered(&excerpt)))))
}

fn check_is_text(start: &[u8]) -> Result<()> {
    let (what, hint) = match start {
        [0x1f, 0x8b, ..] | [b'P', b'K', 3, 4] | [0x28, 0xb5, 0x2f, 0xfd] => {
            ("compressed", "unpack it, and give the failing job's text file")
        }
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => {
            ("UTF-16", "convert it with `iconv -f UTF-16 -t UTF-8`")
        }
        _ => return Ok(()),
    };
    Err(Failure::invalid_input(format!("the log is {what}, not UTF-8 text")).with_hint(hint))
}

fn findings(scan: &Scan) -> String {
    let first = failures(scan)
        .first
        .first()
        .map(|line| format!("The first likely failure is at line {line}."));
    let verdict = scan
        .verdicts
        .latest
        .map(|line| format!("The last summary of a failure is at line {line}."));
    match (first, verdict) {
        (Some(first), Some(verdict)) => format!("{first} {verdict}"),
        (Some(only), None) | (None, Some(only)) => only,
        (None, None) => "No failure was recognised, so look at how the log ends.".into(),
    }
}

fn ranges(excerpt: &Excerpt) -> String {
    let numbers: Vec<_> = excerpt.keys().copied().collect();
    let runs = numbers.chunk_by(|a, b| a + 1 == *b);
    runs.map(|run| format!("{}-{}", run[0], run[run.len() - 1])).collect::<Vec<_>>().join(", ")
}

/// Every line of the log has a number, so none can pass for a note about a gap.
fn numbered(excerpt: &Excerpt) -> String {
    let (mut text, mut expected) = (String::new(), 1);
    for (&number, line) in excerpt {
        if number > expected {
            text += &format!("[lines {expected}-{} left out]\n", number - 1);
        }
        text += &format!("{number}| {line}\n");
        expected = number + 1;
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    fn quoted(log: String) -> String {
        failing_part(&log).unwrap().unwrap()
    }

    #[track_caller]
    fn assert_has(text: &str, wanted: &[&str]) {
        wanted.iter().for_each(|wanted| assert!(text.contains(wanted), "{wanted} in {text:.3000}"));
    }

    #[test]
    fn numbers_stay_right_across_blocks_and_huge_lines() {
        let (noise, huge) = ("fine\n".repeat(100_000), "x".repeat(900_000));
        let text = quoted(format!("{noise}{huge}\n{huge}\nerror: here\n{noise}the end"));
        assert_has(
            &text,
            &[
                "Of 200004 lines, these are shown: 99988-100063, 199990-200004.",
                "x [line cut]\n100002| xxx",
                "\n100003| error: here\n100004| fine\n",
                "[lines 100064-199989 left out]",
                "\n200004| the end\n",
            ],
        );
    }

    #[test]
    fn a_flood_of_failures_keeps_the_first_and_the_verdict() {
        let flood = format!("error: {}\n", "again ".repeat(100)).repeat(5000);
        let text = quoted(format!("error: first\n{flood}error: could not compile `a`\n{flood}"));
        assert_has(&text, &["\n1| error: first", "\n5002| error: could not compile"]);
        assert!(text.len() < 70 * 1024, "{}", text.len());
    }

    #[test]
    fn a_log_too_dense_to_search_says_so_and_keeps_its_end() {
        let text = quoted("ok error\n".repeat(1_000_000) + "error: last\n");
        assert_has(&text, &["were not searched", "failure is at line 1000001."]);
    }

    #[test]
    fn a_blank_log_has_nothing_to_quote() {
        for log in ["", "\u{feff}\r\n \n"] {
            assert_eq!(failing_part(&log.to_owned()).unwrap(), None);
        }
    }
}
