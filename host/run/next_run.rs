//! Whether a run that failed is followed by another, and what that one is told.

use std::time::Duration;

use crate::brief;
use crate::model::{Ending, Message, NewRun, RunSpec};

/// How many times a failed check goes back to the agent.
const MAX_CHECK_FEEDBACK: u32 = 2;
const LONGEST_BACK_OFF: Duration = Duration::from_secs(60);

/// `retries` is the user's `--retries`.
pub fn after(ending: &Ending, spec: &RunSpec, retries: u32, waiter: &str) -> Option<NewRun> {
    if let Some(feedback) = feedback(ending)
        && spec.checks_failed < MAX_CHECK_FEEDBACK
    {
        let message = Some(Message::local("user", &feedback).into());
        let checks_failed = spec.checks_failed + 1;
        let spec = RunSpec { message: Some(feedback), checks_failed, ..spec.clone() };
        return Some(NewRun { message, ..NewRun::new(waiter, spec) });
    } else if !is_worth_retrying(ending) || spec.retries_used >= retries {
        return None;
    }
    let delay = Duration::from_secs(1 << spec.retries_used.min(6)).min(LONGEST_BACK_OFF);
    let retries_used = spec.retries_used + 1;
    let spec = RunSpec { message: None, checks_failed: 0, retries_used, ..spec.clone() };
    Some(NewRun { delay: Some(delay), ..NewRun::new(waiter, spec) })
}

fn feedback(ending: &Ending) -> Option<String> {
    match ending {
        Ending::CheckFailed { output, .. } => {
            Some(brief::check_feedback(&ending.summary(), output))
        }
        Ending::Unfinished(operation) => Some(brief::unfinished_feedback(operation)),
        _ => None,
    }
}

fn is_worth_retrying(ending: &Ending) -> bool {
    ending.cause().is_failure()
        && !matches!(
            ending,
            Ending::Lost(_)
                | Ending::OverLimit(_)
                | Ending::NothingToFix
                | Ending::CheckCannotStart { .. }
        )
}
