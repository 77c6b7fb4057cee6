//! Whether a run that failed is followed by another, and what that one is told.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use crate::brief;
use crate::model::{Ending, Exit, Message, NewRun, Pause, RunSpec};

/// How many times a failed check goes back to the agent.
const MAX_CHECK_FEEDBACK: u32 = 2;
const MAX_LIMITS_IN_A_ROW: u32 = 7;
const LONGEST_BACK_OFF: Duration = Duration::from_secs(60);

/// What the choice depends on.
pub struct EndedRun<'a> {
    pub id: &'a str,
    pub ending: &'a Ending,
    pub spec: &'a RunSpec,
    /// The user's `--retries`.
    pub retries: u32,
    /// How long its agent had.
    pub time_used: Duration,
    pub conversation: Conversation,
}

/// What became of a run's conversation with its model.
#[derive(Clone, Copy, PartialEq)]
pub enum Conversation {
    /// The model never answered, or the agent keeps no conversation.
    Unanswered,
    Resumable,
    /// The agent was to resume one, and exited without having found it.
    Lost,
}

impl EndedRun<'_> {
    pub fn next(&self, waiter: &str) -> Option<NewRun> {
        let Self { ending, spec, .. } = *self;
        let time_used = spec.time_used + self.time_used;
        let continued = RunSpec { time_used, continues: Some(self.id.into()), ..spec.clone() };
        match ending {
            Ending::UsageLimit { resets_at, .. } => {
                self.after_limit((*resets_at)?, continued, waiter)
            }
            Ending::NoReport(Exit { exit_code: Some(0), .. })
                if self.conversation == Conversation::Resumable && !spec.was_reminded =>
            {
                let message = Some(brief::REPORT_MISSING.into());
                Some(NewRun::new(waiter, RunSpec { message, was_reminded: true, ..continued }))
            }
            // Its task has the conversation no more, so this one is given the whole brief.
            Ending::NoReport(_) if self.conversation == Conversation::Lost => {
                Some(NewRun::new(waiter, continued))
            }
            _ => self.with_feedback(waiter).or_else(|| self.retry(waiter)),
        }
    }

    /// A limit that is still there after its reset is tried less and less often, and then no more.
    fn after_limit(&self, mut reset: Timestamp, mut spec: RunSpec, waiter: &str) -> Option<NewRun> {
        if self.conversation == Conversation::Resumable {
            spec.message = Some(brief::AFTER_LIMIT.into());
            spec.limits_in_a_row = 0;
        } else if spec.limits_in_a_row == MAX_LIMITS_IN_A_ROW {
            return None;
        } else {
            let minutes = (1 << spec.limits_in_a_row.saturating_sub(1)) - 1;
            reset = reset.max(Timestamp::now() + SignedDuration::from_mins(minutes));
            spec.limits_in_a_row += 1;
        }
        Some(NewRun { pause: Some(Pause::UntilReset(reset)), ..NewRun::new(waiter, spec) })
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
            continues: None,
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_that_never_lifts_is_tried_ever_less_often_and_then_given_up() {
        let ending = Ending::UsageLimit { said: String::new(), resets_at: Some(Timestamp::now()) };
        let mut spec = RunSpec::default();
        let mut minutes = Vec::new();
        let conversation = Conversation::Unanswered;
        while let Some(next) = (EndedRun {
            id: "",
            ending: &ending,
            spec: &spec,
            retries: 9,
            time_used: Duration::ZERO,
            conversation,
        })
        .next("")
        {
            let Some(Pause::UntilReset(time)) = next.pause else { panic!("no pause") };
            minutes.push(Timestamp::now().duration_until(time).as_secs_f64().max(0.0) / 60.0);
            spec = *next.spec;
        }
        assert_eq!(
            Vec::from_iter(minutes.into_iter().map(f64::round)),
            [0.0, 0.0, 1.0, 3.0, 7.0, 15.0, 31.0]
        );
    }
}
