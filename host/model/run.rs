use std::fmt;
use std::time::Duration;

use jiff::Timestamp;
use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;
use strum::IntoStaticStr;

use super::State;

/// One local process working on a task.
#[derive(Clone, Debug)]
pub struct Run {
    pub id: String,
    pub started_at: Timestamp,
    pub supervisor_pid: Option<u32>,
    pub is_queued: bool,
    pub settled: Option<Settled>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Settled {
    pub outcome: Outcome,
    /// Which kind of [`Ending`] it was, for scripts.
    pub cause: String,
    /// The same in words. A completed run needs none.
    pub reason: Option<String>,
    pub ended_at: Timestamp,
    #[serde(flatten)]
    pub exit: Exit,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// The end of what the terminal showed. Lists of tasks leave it out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tail: Option<String>,
}

impl Serialize for Run {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Finished<'a> {
            id: &'a str,
            started_at: Timestamp,
            #[serde(flatten)]
            settled: &'a Settled,
        }
        if let Some(settled) = &self.settled {
            return Finished { id: &self.id, started_at: self.started_at, settled }
                .serialize(serializer);
        }
        let mut fields = serializer.serialize_map(None)?;
        fields.serialize_entry("id", &self.id)?;
        fields.serialize_entry("started_at", &self.started_at)?;
        fields.serialize_entry("outcome", &())?;
        fields.serialize_entry("reason", &())?;
        fields.serialize_entry("queued", &self.is_queued)?;
        if let Some(pid) = self.supervisor_pid {
            fields.serialize_entry("supervisor_pid", &pid)?;
        }
        fields.end()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Completed,
    Blocked,
    Cancelled,
}

/// How the agent's own process ended, as far as that is known.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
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

/// Why a run ends. The first one stored wins, and decides the settlement.
#[derive(Clone, Debug, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Ending {
    Done {
        summary: String,
        url: Option<String>,
        result: Option<Value>,
    },
    Blocker {
        summary: String,
        url: Option<String>,
        result: Option<Value>,
    },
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
    /// The supervisor died or was told to stop.
    Lost(String),
}

impl Ending {
    pub fn outcome(&self) -> (Outcome, State) {
        match self {
            Self::Done { .. } => (Outcome::Completed, State::Completed),
            Self::Blocker { .. } | Self::Held(_) => (Outcome::Blocked, State::InputRequired),
            Self::Cancelled => (Outcome::Cancelled, State::Cancelled),
            _ => (Outcome::Blocked, State::Failed),
        }
    }

    pub fn summary(&self) -> String {
        match self {
            Self::Done { summary, .. } | Self::Blocker { summary, .. } => summary.clone(),
            Self::Cancelled => "cancelled by the user".into(),
            Self::NoReport(exit) => format!("the agent {exit} without a report"),
            Self::StartFailed(cause) => format!("it failed to start: {cause}"),
            Self::SetupFailed(exit) => format!("the set-up {exit}"),
            Self::CheckFailed { exit, why: None, .. } => format!("the check {exit}"),
            Self::CheckFailed { exit, why: Some(why), .. } => format!("the check {exit}; {why}"),
            Self::CheckCannotStart { exit, said } => {
                format!("no agent was started, because the check cannot run: it {exit}: {said}")
            }
            Self::NothingToFix => "no agent was started, because the command passes here; if it fails elsewhere, give that log too".into(),
            Self::Unfinished(operation) => format!("the agent left git in the middle of {operation}"),
            Self::Held(why) => why.clone(),
            Self::Skipped(why) => format!("it never started: {why}"),
            Self::TimedOut(limit) => {
                format!("the run timed out after {}", crate::base::duration::show(*limit))
            }
            Self::Lost(cause) => format!("the run was lost: {cause}"),
        }
    }
}
