use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Authority, Step};

/// All that a task was started with. It is stored once and never changes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Launch {
    pub definition: String,
    pub plugin: PluginRef,
    pub title: String,
    pub icon: Option<String>,
    pub payload: Value,
    pub text: Option<String>,
    pub brief: String,
    pub files_read: Vec<String>,
    pub links: Vec<String>,
    /// The commit to work on, where that is not the project as it stands.
    pub commit: Option<String>,
    pub authority: Authority,
    pub steps: Vec<Step>,
    pub result_schema: Option<Value>,
    pub project: PathBuf,
    /// Where the agent starts, relative to the project.
    pub workdir: Option<String>,
    pub vars: BTreeMap<String, String>,
    pub model: Option<String>,
    #[serde(with = "crate::duration")]
    pub timeout: Duration,
}

/// The plugin that built a brief, and what it was allowed to read.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PluginRef {
    pub name: String,
    pub digest: String,
    pub reads: Vec<String>,
}

/// How to start one local agent. `builtin/agents.toml` explains the fields.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Recipe {
    pub name: String,
    pub description: String,
    pub command: Vec<String>,
    pub model_args: Vec<String>,
    pub env: Vec<String>,
    pub install: Option<String>,
    pub has_model: bool,
    /// The user's own commands are run as written, braces and all.
    pub placeholders: bool,
    #[serde(with = "crate::duration")]
    pub linger: Duration,
}
