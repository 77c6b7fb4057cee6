use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Authority, Run, State};

/// A task's row in the store. Ids are only unique for one agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TaskKey(pub i64);

#[derive(Clone, Debug, Serialize)]
pub struct Task {
    #[serde(skip)]
    pub key: TaskKey,
    pub id: String,
    pub agent: String,
    pub context_id: Option<String>,
    pub state: State,
    pub title: Option<String>,
    pub summary: Option<String>,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project: Option<PathBuf>,
    #[serde(flatten)]
    pub details: Details,
    /// What the task is about, such as `task:ID` or `file:PATH`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub links: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub runs: Vec<Run>,
}

impl Task {
    /// A local task has a run from the moment that it is stored.
    pub fn is_remote(&self) -> bool {
        self.runs.is_empty()
    }

    /// The run that has not settled yet.
    pub fn live_run(&self) -> Option<&Run> {
        self.runs.last().filter(|run| run.settled.is_none())
    }
}

/// The facts about a task that nothing searches by.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Details {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub definition: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub authority: Option<Authority>,
    /// Whether the agent is held to its authority, or only told it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub authority_enforced: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub icon: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<Step>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress: Option<Progress>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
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
