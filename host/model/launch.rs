//! All that a task is started with.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Authority, Budget, HostPattern, Network, Saved, Start, Step, Usage, Work};

/// Once its brief is built, it never changes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Launch {
    pub definition: String,
    pub plugin: PluginRef,
    pub title: String,
    pub icon: Option<String>,
    pub payload: Value,
    pub text: Option<String>,
    pub brief: Brief,
    pub files_read: Vec<String>,
    pub links: Vec<String>,
    /// What the user should know about how it starts.
    pub notes: Vec<String>,
    pub authority: Authority,
    pub network: Network,
    pub steps: Vec<Step>,
    pub result_schema: Option<Value>,
    pub project: PathBuf,
    pub start: Start,
    /// What its changes are measured from, if the start has undelivered work of an earlier task.
    pub base: Option<String>,
    /// Changes in the start that other tasks made and never delivered. They can hold this task's back.
    pub undelivered: Vec<Saved>,
    /// Snapshots of changes that the user had not committed, which reached the start through other tasks.
    pub uncommitted: Vec<String>,
    /// The ids of the tasks that it starts from, besides the one that its payload names.
    pub also_from: Vec<String>,
    /// What the first run of a follow-up begins with: a branch to go on with, and the changes so far.
    pub inherited_work: Work,
    pub conversation: Option<Conversation>,
    /// The `hide` patterns of `errand.toml`.
    pub hide: Vec<String>,
    /// The base of its pull request, whose instructions the agent gets in place of the pull request's own.
    pub instructions_from: Option<String>,
    /// The project's files that the payload names.
    pub named_files: Vec<String>,
    /// Where the user was, relative to the project.
    pub typed_in: PathBuf,
    /// Where the agent starts, relative to the project.
    pub workdir: Option<String>,
    pub vars: BTreeMap<String, String>,
    pub setup: Option<String>,
    /// What set-up may reach besides the agent's hosts.
    pub setup_hosts: Vec<HostPattern>,
    /// Folders outside the project that the user lends it.
    pub lend: Vec<PathBuf>,
    pub check: Option<String>,
    /// The check comes from `errand.toml`, and so runs at the project's top.
    pub is_check_the_projects: bool,
    pub failing: Option<Failing>,
    pub options: RunOptions,
    /// The same for all the tasks that share the budget in `options`.
    pub budget_id: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Brief {
    Built(String),
    /// It is built when the task starts, or is retried. The files are by payload field.
    Pending(BTreeMap<String, KeptFile>),
}

impl Default for Brief {
    fn default() -> Self {
        Self::Pending(BTreeMap::new())
    }
}

impl Brief {
    pub fn text(&self) -> Option<&str> {
        if let Self::Built(text) = self { Some(text) } else { None }
    }
}

/// A file that the user named, and a copy of it for a brief that is built later.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KeptFile {
    pub original: PathBuf,
    pub copy: PathBuf,
}

/// An agent's own conversation, which a follow-up goes on with.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Conversation {
    pub session: String,
    /// What the agent last said that it has used. Some agents count from its beginning.
    pub usage: Usage,
}

/// A command that the task is to make pass.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failing {
    pub command: String,
    /// A log says that it fails elsewhere, so there is work to do even if it passes here.
    pub has_other_evidence: bool,
}

/// One of the user's commands, and the folder of the project that it runs in.
pub struct ShellCommand {
    pub command: String,
    pub folder: PathBuf,
}

impl Launch {
    pub const CHANGES_LEFT_OUT: &str =
        "it starts from HEAD, so your uncommitted changes are left out";

    /// A command runs where the user typed it.
    pub fn as_typed(&self, command: &str) -> ShellCommand {
        ShellCommand { command: command.into(), folder: self.typed_in.clone() }
    }

    pub fn setup_script(&self) -> Option<ShellCommand> {
        self.script(&self.setup, self.options.setup.is_none())
    }

    pub fn check_script(&self) -> Option<ShellCommand> {
        self.script(&self.check, self.is_check_the_projects)
    }

    fn script(&self, command: &Option<String>, is_the_projects: bool) -> Option<ShellCommand> {
        let typed = self.as_typed(command.as_ref()?);
        Some(if is_the_projects { ShellCommand { folder: PathBuf::new(), ..typed } } else { typed })
    }
}

/// What the user asked for, besides the task itself.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub struct RunOptions {
    pub model: Option<String>,
    #[serde(with = "crate::base::duration")]
    pub timeout: Duration,
    pub authority: Option<Authority>,
    pub network: Option<Network>,
    pub unconfined: bool,
    pub setup: Option<String>,
    pub check: Option<String>,
    pub retries: u32,
    #[serde(flatten)]
    pub budget: Budget,
}

impl Default for RunOptions {
    fn default() -> Self {
        Self {
            model: None,
            timeout: Duration::from_secs(3600),
            authority: None,
            network: None,
            unconfined: false,
            setup: None,
            check: None,
            retries: 0,
            budget: Budget::default(),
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
