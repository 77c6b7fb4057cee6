use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use bstr::BString;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Authority, HostPattern, Network, Recipe, Step};
use crate::disk::home::Home;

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
    /// HEAD at submission, or the commit asked for. Research on the working tree has none.
    pub commit: Option<String>,
    /// The branch that the user was on, if `commit` is its tip.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
    /// It starts from the user's HEAD, whatever they have not committed.
    pub starts_from_head: bool,
    /// Taken when the task is stored. One that waits for another task takes its own when it starts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<Snapshot>,
    /// The `hide` patterns of `errand.toml`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hide: Vec<String>,
    /// The project's files that the payload names.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub named_files: Vec<String>,
    /// Where the user was, relative to the project.
    pub typed_in: PathBuf,
    /// For a task that goes on from earlier work at `commit`: what its changes are measured from.
    pub base: Option<String>,
    /// Where the agent starts, relative to the project.
    pub workdir: Option<String>,
    pub vars: BTreeMap<String, String>,
    pub setup: Option<String>,
    /// What set-up may reach besides the agent's hosts.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub setup_hosts: Vec<HostPattern>,
    /// Folders outside the project that the user lends it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub lend: Vec<PathBuf>,
    pub check: Option<String>,
    /// The check comes from `errand.toml`, and so runs at the project's top.
    pub is_check_the_projects: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failing: Option<Failing>,
    pub options: RunOptions,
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

/// The state of the project that a task starts from.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Snapshot {
    /// It has the files.
    pub commit: String,
    pub branch: Option<String>,
    /// Where uncommitted changes are to show as such: the user's HEAD, and a commit of their index.
    pub head: Option<String>,
    pub staged: Option<String>,
    /// It is only read, and is the tip of the user's branch, so it needs no ref of its own.
    pub is_on_a_branch: bool,
    /// The commits that stand for submodules which the user has changed, by path.
    pub submodules: Vec<(BString, String)>,
    /// Untracked repositories and large files, which are lent as ignored ones are. Sorted.
    pub unstored: Vec<BString>,
    /// What was left out because it may hold secrets.
    pub withheld: Vec<BString>,
}

impl Launch {
    pub const CHANGES_LEFT_OUT: &str =
        "it starts from HEAD, so your uncommitted changes are left out";

    pub fn starts_from_working_tree(&self) -> bool {
        self.commit.is_none() || (self.authority == Authority::Edit && self.base.is_none())
    }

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
