use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Authority, Network, Recipe, Step};
use crate::home::Home;

/// All that a task was started with. It is stored once and never changes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Launch {
    pub definition: String,
    pub plugin: PluginRef,
    pub title: String,
    pub icon: Option<String>,
    pub payload: Value,
    pub text: Option<String>,
    /// Empty if it could not be built.
    pub brief: String,
    pub files_read: Vec<String>,
    pub links: Vec<String>,
    /// What the user should know about how it starts.
    pub notes: Vec<String>,
    pub authority: Authority,
    pub network: Network,
    pub steps: Vec<Step>,
    pub result_schema: Option<Value>,
    pub project: PathBuf,
    /// HEAD at submission, or the commit asked for. Research on the project as it stands has none.
    pub commit: Option<String>,
    /// For a task that goes on from earlier work at `commit`: what its changes are measured from.
    pub base: Option<String>,
    /// Where the agent starts, relative to the project.
    pub workdir: Option<String>,
    pub vars: BTreeMap<String, String>,
    pub setup: Option<String>,
    pub check: Option<String>,
    pub options: RunOptions,
}

/// What the user asked for, besides the task itself.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub struct RunOptions {
    pub model: Option<String>,
    #[serde(with = "crate::duration")]
    pub timeout: Duration,
    pub authority: Option<Authority>,
    pub network: Option<Network>,
    pub unconfined: bool,
    pub setup: Option<String>,
    pub check: Option<String>,
    pub retries: u32,
}

impl Default for RunOptions {
    fn default() -> Self {
        let (model, authority, network, setup, check) = Default::default();
        Self {
            model,
            timeout: Duration::from_secs(3600),
            authority,
            network,
            unconfined: false,
            setup,
            check,
            retries: 0,
        }
    }
}

/// The plugin that built a brief, and what it was allowed to read.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PluginRef {
    pub name: String,
    pub digest: String,
    pub builtin: bool,
    pub reads: Vec<String>,
}

/// What one run of a task needs besides the task's launch.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunSpec {
    pub recipe: Recipe,
    pub settings: Settings,
    /// The reply, or the failed check, that this run goes on from.
    pub message: Option<String>,
    pub retries_used: u32,
    pub checks_failed: u32,
}

/// The user's config as it was at submission, so that a later edit cannot break a run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Settings {
    pub home: Home,
    pub max_parallel: u32,
    pub log_bytes: u64,
    pub on_settled: Option<String>,
}
