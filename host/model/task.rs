//! A task: one job given to one agent.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use strum::IntoStaticStr;

use super::{Artifact, Authority, Network, Run, Settled, State, Usage, Work};

/// A task's row in the store. Ids are only unique for one agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TaskKey(pub i64);

#[derive(Clone, Debug)]
pub struct Task {
    pub key: TaskKey,
    pub id: String,
    pub agent: String,
    pub context_id: Option<String>,
    pub phase: TaskPhase,
    pub title: Option<String>,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    pub project: Option<PathBuf>,
    pub details: Details,
    /// What the task is about, such as `task:ID` or `file:PATH`.
    pub links: Vec<String>,
    /// A local task has one from the moment that it is stored, and a remote task never has.
    pub runs: Vec<Run>,
}

/// Only [`super::lifecycle::decide`] leads from one phase to another.
#[derive(Clone, Debug, PartialEq, IntoStaticStr)]
#[cfg_attr(test, derive(strum::EnumIter))]
#[strum(serialize_all = "snake_case")]
pub enum TaskPhase {
    /// Its first run has not been launched.
    Submitted,
    /// A run is at work, or the next one is queued.
    Working,
    /// Its agent waits for an answer.
    Blocked {
        question: String,
    },
    /// Its agent is done, and its changes wait for the user.
    Held {
        reason: String,
    },
    Completed {
        summary: String,
    },
    Failed {
        reason: String,
    },
    Cancelled {
        summary: String,
    },
    /// What a remote agent last said of its task.
    Remote {
        state: State,
        summary: Option<String>,
    },
    /// The user called a remote task cancelled. Its agent never did, and its word still counts.
    GivenUp,
}

impl TaskPhase {
    /// The name that A2A, and so the user, has for it.
    pub fn state(&self) -> State {
        match self {
            Self::Submitted => State::Submitted,
            Self::Working => State::Working,
            Self::Blocked { .. } | Self::Held { .. } => State::InputRequired,
            Self::Completed { .. } => State::Completed,
            Self::Failed { .. } => State::Failed,
            Self::Cancelled { .. } | Self::GivenUp => State::Cancelled,
            Self::Remote { state, .. } => *state,
        }
    }

    pub fn summary(&self) -> Option<&str> {
        match self {
            Self::Submitted | Self::Working => None,
            Self::Blocked { question } => Some(question),
            Self::Held { reason } | Self::Failed { reason } => Some(reason),
            Self::Completed { summary } | Self::Cancelled { summary } => Some(summary),
            Self::Remote { summary, .. } => summary.as_deref(),
            Self::GivenUp => Some("given up here; its agent was not told"),
        }
    }
}

impl Task {
    pub fn state(&self) -> State {
        self.phase.state()
    }

    pub fn summary(&self) -> Option<&str> {
        self.phase.summary()
    }

    pub fn is_remote(&self) -> bool {
        matches!(self.phase, TaskPhase::Remote { .. } | TaskPhase::GivenUp)
    }

    pub fn is_held(&self) -> bool {
        matches!(self.phase, TaskPhase::Held { .. })
    }

    pub fn is_queued(&self) -> bool {
        self.runs.last().is_some_and(|run| run.phase.waiter().is_some())
    }

    /// Says so if a usage limit keeps it from starting.
    pub fn limit_notice(&self) -> Option<String> {
        let reset = self.runs.last()?.waits_until?;
        let way_out = if self.runs.len() == 1 {
            "; it starts sooner if you cancel the task that reached it"
        } else {
            ""
        };
        Some(format!(
            "waiting for the usage limit of {} to reset at {reset:.0}{way_out}",
            self.agent
        ))
    }

    /// The run that has not settled yet.
    pub fn live_run(&self) -> Option<&Run> {
        self.runs.last().filter(|run| run.phase.settled().is_none())
    }

    /// How its latest run came out, if that has settled.
    pub fn settled(&self) -> Option<&Settled> {
        self.runs.last()?.phase.settled()
    }

    pub fn url(&self) -> Option<&str> {
        self.settled()?.url.as_deref()
    }

    /// Its changes, as its latest run has them.
    pub fn work(&self) -> &Work {
        static NONE: std::sync::LazyLock<Work> = std::sync::LazyLock::new(Work::default);
        self.runs.last().map_or(&NONE, |run| &run.work)
    }
}

/// A task with what it produced.
pub struct TaskResult {
    pub task: Task,
    pub artifacts: Vec<Artifact>,
    /// The content of the artifact `result`.
    pub result: Option<Value>,
}

/// The facts about a task that nothing searches by.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Details {
    pub definition: Option<String>,
    pub authority: Option<Authority>,
    /// Whether the agent is held to its authority, or only told it.
    pub authority_enforced: Option<bool>,
    pub description: Option<String>,
    pub icon: Option<String>,
    pub tags: Vec<String>,
    pub steps: Vec<Step>,
    pub progress: Option<Progress>,
    /// What the agent could really reach.
    pub network: Option<Network>,
    pub refused_hosts: Vec<String>,
    pub notes: Vec<String>,
    pub agent_version: Option<String>,
    /// The agent's own id for its conversation.
    pub session: Option<String>,
    /// The sum over its runs.
    pub usage: Option<Usage>,
    /// What the agent last said that this conversation has used, in this task and earlier ones.
    pub conversation_usage: Usage,
    /// The id of the task that `task retry` made of this one.
    pub retried_by: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub id: String,
    pub label: String,
}

/// What the agent last said that it was doing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Progress {
    pub step: Option<String>,
    pub note: Option<String>,
}

/// What the agent calls its task.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Naming {
    pub title: String,
    pub description: Option<String>,
    pub icon: Option<String>,
    #[serde(default)]
    pub tags: Vec<String>,
}
