//! Whether a run that failed is followed by another, and what that one is told.

use std::time::Duration;

use crate::brief;
use crate::model::{Ending, Exit, Message, NewRun, Pause, RunSpec};

/// How many times a failed check goes back to the agent.
const MAX_CHECK_FEEDBACK: u32 = 2;
const LONGEST_BACK_OFF: Duration = Duration::from_secs(60);

/// What the choice depends on.
pub struct EndedRun<'a> {
    pub ending: &'a Ending,
    pub spec: &'a RunSpec,
    /// The user's `--retries`.
    pub retries: u32,
    /// How long its agent had.
    pub time_used: Duration,
    pub talk: Talk,
}

/// What became of a run's conversation with its model.
#[derive(Clone, Copy, PartialEq)]
pub enum Talk {
    /// The model never answered, or the agent keeps no conversation.
    None,
    Resumable,
    /// The agent was to resume one, and exited without having found it.
    Lost,
}

impl EndedRun<'_> {
    pub fn next(&self, waiter: &str) -> Option<NewRun> {
        let Self { ending, spec, .. } = *self;
        let continued = RunSpec { time_used: spec.time_used + self.time_used, ..spec.clone() };
        match ending {
            Ending::UsageLimit { resets_at, .. } => {
                let pause = Some(Pause::UntilReset((*resets_at)?));
                let message = if self.talk == Talk::Resumable {
                    Some(brief::AFTER_LIMIT.into())
                } else {
                    spec.message.clone()
                };
                Some(NewRun { pause, ..NewRun::new(waiter, RunSpec { message, ..continued }) })
            }
            Ending::NoReport(Exit { exit_code: Some(0), .. })
                if self.talk == Talk::Resumable && !spec.was_reminded =>
            {
                let message = Some(brief::REPORT_MISSING.into());
                Some(NewRun::new(waiter, RunSpec { message, was_reminded: true, ..continued }))
            }
            // Its task has the conversation no more, so this one is given the whole brief.
            Ending::NoReport(_) if self.talk == Talk::Lost => Some(NewRun::new(waiter, continued)),
            _ => self.with_feedback(waiter).or_else(|| self.retry(waiter)),
        }
    }

    fn with_feedback(&self, waiter: &str) -> Option<NewRun> {
        let feedback = match self.ending {
            _ if self.spec.checks_failed >= MAX_CHECK_FEEDBACK => return None,
            Ending::CheckFailed { output, .. } => {
                brief::check_feedback(&self.ending.summary(), output)
            }
            Ending::Unfinished(operation) => brief::unfinished_feedback(operation),
            _ => return None,
        };
        let message = Some(Message::local("user", &feedback).into());
        let spec = RunSpec {
            message: Some(feedback),
            checks_failed: self.spec.checks_failed + 1,
            time_used: Duration::ZERO,
            ..self.spec.clone()
        };
        Some(NewRun { message, ..NewRun::new(waiter, spec) })
    }

    fn retry(&self, waiter: &str) -> Option<NewRun> {
        let RunSpec { recipe, settings, retries_used, .. } = self.spec.clone();
        if !is_worth_retrying(self.ending) || retries_used >= self.retries {
            return None;
        }
        let delay = Duration::from_secs(1 << retries_used.min(6)).min(LONGEST_BACK_OFF);
        let spec =
            RunSpec { recipe, settings, retries_used: retries_used + 1, ..RunSpec::default() };
        Some(NewRun { pause: Some(Pause::For(delay)), ..NewRun::new(waiter, spec) })
    }
}

fn is_worth_retrying(ending: &Ending) -> bool {
    ending.cause().is_failure()
        && !matches!(
            ending,
            Ending::Lost(_)
                | Ending::OverLimit(_)
                | Ending::OverBudget(_)
                | Ending::BadLogin(_)
                | Ending::NothingToFix
                | Ending::CheckCannotStart { .. }
        )
}
