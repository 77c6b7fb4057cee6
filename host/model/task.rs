use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Authority, Network, Run, State};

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

    /// Whether its agent is done, and its changes wait for the user.
    pub fn is_held(&self) -> bool {
        let last = self.runs.last().and_then(|run| run.settled.as_ref());
        self.state.needs_input() && last.is_some_and(|settled| settled.cause == "held")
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
    /// What the agent could really reach.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub network: Option<Network>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub refused_hosts: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent_version: Option<String>,
    /// The agent's own id for its conversation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    /// The id of the task that `task retry` made of this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retried_by: Option<String>,
    #[serde(flatten)]
    pub work: Work,
}

/// What became of the changes that a task made.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Work {
    /// What was checked out for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_commit: Option<String>,
    /// What its changes are measured from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base_commit: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result_commit: Option<String>,
    /// Holds the result until it is applied or on a branch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub saved_ref: Option<String>,
    /// Side branches, stashes and files that are not part of the result. In a submodule: `PATH:REF`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub kept_refs: Vec<String>,
    /// The command that passed, and the commit that it passed on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub check: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checked_commit: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub branch_commit: Option<String>,
    /// The remote.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pushed_to: Option<String>,
    /// They are in the working tree.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub applied: bool,
    /// Git was in the middle of a merge or the like when they were saved.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unfinished: bool,
    /// They are only in the checkout.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unsaved: bool,
}

impl Work {
    pub fn has_changes(&self) -> bool {
        self.result_commit.is_some() || !self.kept_refs.is_empty()
    }
}

/// What is not known is `None`, never zero.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    pub cost_usd: Option<f64>,
}

impl Usage {
    #[must_use]
    pub fn plus(self, more: Self) -> Self {
        let tokens = |a: Option<u64>, b| a.into_iter().chain(b).reduce(u64::saturating_add);
        Self {
            input_tokens: tokens(self.input_tokens, more.input_tokens),
            output_tokens: tokens(self.output_tokens, more.output_tokens),
            cost_usd: self.cost_usd.into_iter().chain(more.cost_usd).reduce(|a, b| a + b),
        }
    }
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
