//! The ways in which a run can end.

use std::fmt;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use strum::{EnumDiscriminants, EnumIter};

/// Why a run ends. The first one stored wins, though the host can still overrule a `Done`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, EnumDiscriminants)]
#[serde(rename_all = "snake_case")]
#[strum_discriminants(
    name(Cause),
    doc = "An ending without its details. Scripts match on these names.",
    derive(Serialize, Deserialize, EnumIter),
    serde(rename_all = "snake_case")
)]
pub enum Ending {
    Done(FinalReport),
    Blocker(FinalReport),
    Cancelled,
    NoReport(Exit),
    StartFailed(String),
    SetupFailed(Exit),
    CheckFailed {
        exit: Exit,
        output: String,
        /// What else there is to say than its exit.
        #[serde(default)]
        why: Option<String>,
    },
    CheckCannotStart {
        exit: Exit,
        /// The last line of its output.
        said: String,
    },
    /// The command that was to be fixed passes.
    NothingToFix,
    /// The agent left git in the middle of this, as in "a merge".
    Unfinished(String),
    /// The agent was done, but the host did not deliver its changes.
    Held(String),
    /// It waited for a task that did not complete.
    Skipped(String),
    TimedOut(Duration),
    /// It took too many processes, or too much memory or disk.
    OverLimit(String),
    /// The task, or its batch, has used all that the user allowed.
    OverBudget(String),
    /// The provider takes no more calls from this account.
    UsageLimit {
        said: String,
        /// `None` if waiting will not help, as when the credit is spent.
        resets_at: Option<Timestamp>,
    },
    /// There is no login, or the provider refused it.
    BadLogin(String),
    /// The agent gave up after this answer of its provider's.
    ModelFailed(String),
    /// The supervisor died or was told to stop.
    Lost(String),
}

/// What an agent says as it ends its run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FinalReport {
    pub summary: String,
    pub url: Option<String>,
    pub result: Option<Value>,
}

/// A coarser [`Cause`], for `--json`. `Blocked` stands for every failure as well as for a question.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Completed,
    Blocked,
    Cancelled,
}

/// How the agent, the set-up or the check ended, as far as that is known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Exit {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signal: Option<i32>,
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.exit_code, self.signal) {
            (Some(code), _) => write!(f, "exited with code {code}"),
            (None, Some(signal)) => write!(f, "was killed by signal {signal}"),
            (None, None) => f.write_str("ended"),
        }
    }
}

impl Cause {
    pub fn outcome(self) -> Outcome {
        match self {
            Self::Done => Outcome::Completed,
            Self::Cancelled => Outcome::Cancelled,
            _ => Outcome::Blocked,
        }
    }

    /// Whether the agent's report stands, and with it its result.
    pub fn accepts_the_report(self) -> bool {
        matches!(self, Self::Done | Self::Blocker | Self::Held)
    }

    pub fn is_failure(self) -> bool {
        !self.accepts_the_report() && self != Self::Cancelled
    }
}

impl Ending {
    pub fn cause(&self) -> Cause {
        self.into()
    }

    /// Whether the agent is stopped because its next call to the model cannot be made.
    pub fn is_from_the_gateway(&self) -> bool {
        matches!(self, Self::UsageLimit { .. } | Self::BadLogin(_) | Self::OverBudget(_))
    }

    pub fn report(&self) -> Option<&FinalReport> {
        match self {
            Self::Done(report) | Self::Blocker(report) => Some(report),
            _ => None,
        }
    }

    pub fn summary(&self) -> String {
        match self {
            Self::Done(report) | Self::Blocker(report) => report.summary.clone(),
            Self::Cancelled => "cancelled by the user".into(),
            Self::NoReport(exit) => format!("the agent {exit} without a report"),
            Self::StartFailed(cause) => format!("it failed to start: {cause}"),
            Self::SetupFailed(exit) => format!("the set-up {exit}"),
            Self::CheckFailed { exit, why: None, .. } => format!("the check {exit}"),
            Self::CheckFailed { exit, why: Some(why), .. } => format!("the check {exit}; {why}"),
            Self::CheckCannotStart { exit, said } => {
                format!("no agent was started, because the check cannot run: it {exit}: {said}")
            }
            Self::NothingToFix => "no agent was started, because the command passes here; \
                                   if it fails elsewhere, give that log too"
                .into(),
            Self::Unfinished(operation) => {
                format!("the agent left git in the middle of {operation}")
            }
            Self::Held(why) => why.clone(),
            Self::Skipped(why) => format!("it never started: {why}"),
            Self::TimedOut(limit) => {
                format!("the run timed out after {}", crate::base::duration::show(*limit))
            }
            Self::OverLimit(why) | Self::OverBudget(why) => {
                format!("the run was stopped, because {why}")
            }
            Self::UsageLimit { said, resets_at: Some(time) } => {
                format!("the agent has reached its usage limit, which resets at {time:.0}: {said}")
            }
            Self::UsageLimit { said, resets_at: None } => {
                format!("the agent has reached a usage limit that does not reset by itself: {said}")
            }
            Self::BadLogin(why) => format!("the agent's login does not work: {why}"),
            Self::ModelFailed(said) => format!("the agent stopped, because {said}"),
            Self::Lost(cause) => format!("the run was lost: {cause}"),
        }
    }
}
