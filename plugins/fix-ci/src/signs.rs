//! What failure looks like in the output of common tools.

/// Every line that [`sign`] knows holds one of these, in some case. No other line is looked at.
pub const KEYWORDS: &[&str] = &[
    "error",
    "err!",
    "fail",
    "panic",
    "fatal",
    "traceback",
    "exception",
    "not ok",
    "●",
    "✕",
    "✖",
    "***",
    "undefined",
    ".go:",
    "segmentation fault",
    "timed out",
    "exit code",
    "exit status",
    "diff in ",
    "not found",
    "killed",
    "data race",
    "no space left",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sign {
    /// A tool begins to explain a failure.
    Cause,
    /// A tool sums up a run that failed.
    Verdict,
    /// Something may have failed, but the line says little or a passing run could print it.
    Hint,
}

const VERDICT_STARTS: &[&str] = &[
    "test result: FAILED",
    "error: could not compile",
    "error: test failed",
    "error: test run failed",
    "error: aborting due to",
    "error Command failed",
    "FAIL\t",
    "FAILED (",
    "BUILD FAILED",
    "[INFO] BUILD FAILURE",
    "ERROR: Job failed",
    "##[error]Process completed with exit code",
];
/// These are verdicts only with a count of failures above zero.
const TALLY_STARTS: &[&str] =
    &["=", "Tests:", "Tests ", "Test Suites:", "Summary [", "Found ", "✖ "];
const CAUSE_STARTS: &[&str] = &[
    "error:",
    "error[",
    "error TS",
    "Diff in ",
    "Traceback (most recent call last)",
    "--- FAIL:",
    "panic:",
    "fatal error:",
    "WARNING: DATA RACE",
    "FAIL ",
    "FAIL:",
    "npm ERR!",
    "npm error",
    "##[error]",
    "::error",
];
const CAUSE_MARKS: &[&str] = &[
    ": error:",
    ": fatal error:",
    " error TS",
    "' panicked at",
    ") panicked at",
    "undefined reference to",
    "Segmentation fault",
    "No space left on device",
];
const PASS_STARTS: &[&str] = &[
    "ok ", "ok\t", "PASS", "--- PASS", "--- SKIP", "=== RUN", "✓", "✔", "√", "warning", "npm warn",
];
const PASS_MARKS: &[&str] =
    &["... ok", "... ignored", " PASSED", " SKIPPED", " XFAIL", ": warning"];
const HINT_WORDS: &[&str] =
    &["error", "failed", "failure", "fail", "fatal", "panic", "exception", "killed"];
const HINT_MARKS: &[&str] = &["command not found", "timed out", "✕", "Error: ", "Exception: "];

/// `line` has been cleaned.
pub fn sign(line: &str) -> Option<Sign> {
    let line = without_build_step(line.trim());
    let starts = |starts: &[&str]| starts.iter().any(|start| line.starts_with(start));
    let has = |marks: &[&str]| marks.iter().any(|mark| line.contains(mark));
    let is_make_verdict = line.starts_with("make") && line.contains(": *** ");
    if starts(PASS_STARTS) || line.ends_with("... ok") {
        None
    } else if starts(VERDICT_STARTS)
        || is_make_verdict
        || (starts(TALLY_STARTS) && counts_failures(line))
    {
        Some(Sign::Verdict)
    } else if starts(CAUSE_STARTS) || opens_a_report(line) || has(CAUSE_MARKS) {
        Some(Sign::Cause)
    } else if has(PASS_MARKS) {
        None
    } else {
        (says_failure(line) || counts_failures(line) || has(HINT_MARKS)).then_some(Sign::Hint)
    }
}

/// Docker puts `#12 3.45 ` before what a step prints.
fn without_build_step(line: &str) -> &str {
    let is_number = |word: &str| word.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    let rest = || {
        let (step, rest) = line.strip_prefix('#')?.split_once(' ')?;
        let (time, rest) = rest.split_once(' ')?;
        (is_number(step) && is_number(time)).then_some(rest.trim_start())
    };
    rest().unwrap_or(line)
}

fn opens_a_report(line: &str) -> bool {
    let is_pytest_banner =
        line.starts_with('=') && matches!(line.trim_matches(['=', ' ']), "FAILURES" | "ERRORS");
    let is_jest_failure = line.starts_with("● ") && line != "● Console";
    let is_tap_failure = line.starts_with("not ok ") && !line.contains("# TODO");
    is_pytest_banner || is_jest_failure || is_tap_failure || is_go_diagnostic(line)
}

/// `main.go:3:7: …`. What a passing test logs has no column.
fn is_go_diagnostic(line: &str) -> bool {
    let place = line.split(' ').next().and_then(|word| word.strip_suffix(':')?.split_once(".go:"));
    place.is_some_and(|(_, numbers)| numbers.contains(':'))
}

/// Split at spaces only, so that `test_error`, `error.rs` and `--fail` stay other words.
fn words(line: &str) -> impl Iterator<Item = &str> {
    line.split_ascii_whitespace().map(bare)
}

fn bare(word: &str) -> &str {
    word.trim_matches(['[', ']', '(', ')', ',', ';', ':', '.', '!'])
}

fn is_any(word: &str, known: &[&str]) -> bool {
    known.iter().any(|known| word.eq_ignore_ascii_case(known))
}

/// `2 failed`, but not `run: 2, failures: 0`.
fn counts_failures(line: &str) -> bool {
    let mut after_count = false;
    line.split_ascii_whitespace().any(|word| {
        let counted = after_count
            && is_any(bare(word), &["failed", "failing", "failures", "error", "errors"]);
        after_count = word.trim_start_matches('(').parse::<u32>().is_ok_and(|count| count > 0);
        counted
    })
}

/// Not in `0 failed`, `failed: 0` or `no error`.
fn says_failure(line: &str) -> bool {
    let (mut before, mut words) = ("", words(line).peekable());
    while let Some(word) = words.next() {
        if is_any(word, HINT_WORDS)
            && !is_any(before, &["0", "no", "without"])
            && words.peek() != Some(&"0")
        {
            return true;
        }
        before = word;
    }
    let exit = line.split_once("exit code ").or_else(|| line.split_once("exit status "));
    exit.is_some_and(|(_, code)| code.starts_with(|digit| matches!(digit, '1'..='9')))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn assert_all(expected: Option<Sign>, lines: &str) {
        for line in lines.lines() {
            assert_eq!(sign(line), expected, "{line}");
            let is_found = KEYWORDS.iter().any(|word| line.to_lowercase().contains(word));
            assert!(is_found || expected.is_none(), "no keyword in {line}");
        }
    }

    #[test]
    fn causes() {
        assert_all(
            Some(Sign::Cause),
            "error[E0308]: mismatched types
             thread 'a' (12) panicked at src/lib.rs:3:5:
             ======= FAILURES =======
             ● cart › adds an item
             FAIL src/cart.test.js
             npm ERR! code ELIFECYCLE
             --- FAIL: TestAdd (0.00s)
             ./main.go:3:7: declared and not used: x
             a.c:3:5: error: expected ';'
             #12 3.45 error: linking failed
             src/a.ts(3,5): error TS2322: no
             src/a.ts:3:5 - error TS2322: no
             ##[error]Unable to resolve action",
        );
    }

    #[test]
    fn verdicts() {
        assert_all(
            Some(Sign::Verdict),
            "test result: FAILED. 9 passed; 1 failed
             ==== 10 failed, 3 passed in 0.1s ====
             Tests:       1 failed, 4 passed, 5 total
             FAIL\texample.com/pkg\t0.1s
             Found 2 errors in 1 file.
             make[1]: *** [Makefile:3: all] Error 1
             ##[error]Process completed with exit code 1.",
        );
    }

    #[test]
    fn hints() {
        assert_all(
            Some(Sign::Hint),
            "test parse ... FAILED
             [ERROR] cannot connect
             sh: line 1: jq: command not found
             TypeError: x is undefined
             child ended with exit status 3",
        );
    }

    #[test]
    fn passing_output_is_no_sign() {
        assert_all(
            None,
            "test result: ok. 10 passed; 0 failed; 0 ignored
             test error::tests::fails_on_error ... ok
             tests/test_error.py::test_failed[error] PASSED [ 10%]
             --- PASS: TestError (0.00s)
             add_test.go:12: checking errors
             ✓ throws an error when it failed
             ==== 5 passed, 1 xfailed in 0.1s ====
             Tests run: 5, Failures: 0, Errors: 0
             Passed! - Failed: 0, Passed: 5
             Found 0 errors.
             Compiling thiserror v2.0.0
             gcc -Werror -c error.c
             warning: unused import: error
             finished with exit code 0",
        );
    }
}
