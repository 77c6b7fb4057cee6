//! The user's `config.toml`.

mod agent;
pub mod edit;
mod project_file;

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use agent::{AgentConfig, Binding, web_url};
pub use project_file::ProjectFile;
use serde::Deserialize;

use crate::base::error::{Code, Result};
use crate::base::text;
use crate::disk::home;
use crate::model::{HostPattern, Price, RunLimits, Settings};

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub default_agent: Option<String>,
    max_parallel: Option<NonZeroU32>,
    pub on_settled: Option<Script>,
    pub agents: BTreeMap<String, AgentConfig>,
    /// By the project's folder.
    projects: BTreeMap<PathBuf, ProjectConfig>,
    /// By model.
    pub prices: BTreeMap<String, Price>,
    pub limits: Limits,
    pub remote: RemoteLimits,
}

/// What the user grants to the tasks of one project.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ProjectConfig {
    pub setup_hosts: Vec<HostPattern>,
    /// Folders outside the project that its builds need.
    pub lend: Vec<PathBuf>,
}

/// A shell command, or a program and its arguments.
#[derive(Debug, Deserialize)]
#[serde(untagged, expecting = "a command is a string or a list of strings")]
pub enum Script {
    Shell(String),
    Words(Vec<String>),
}

impl Script {
    pub fn to_shell(&self) -> String {
        match self {
            Self::Shell(script) => script.clone(),
            Self::Words(words) => {
                shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default()
            }
        }
    }
}

/// What a call to a remote agent may take.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RemoteLimits {
    #[serde(with = "crate::base::duration")]
    pub connect_time: Duration,
    /// For a call that only asks. A message has no limit, since giving up could lose its task.
    #[serde(with = "crate::base::duration")]
    pub request_time: Duration,
    /// A stream that is silent for this long is opened again.
    #[serde(with = "crate::base::duration")]
    pub idle_time: Duration,
    /// How long a wait outlasts an agent that has stopped answering.
    #[serde(with = "crate::base::duration")]
    pub outage_time: Duration,
    pub request_mib: Mib,
    /// For one response, or one event of a stream.
    pub response_mib: Mib,
}

impl Default for RemoteLimits {
    fn default() -> Self {
        Self {
            connect_time: Duration::from_secs(10),
            request_time: Duration::from_secs(60),
            idle_time: Duration::from_secs(90),
            outage_time: Duration::from_secs(120),
            request_mib: Mib(16),
            response_mib: Mib(64),
        }
    }
}

/// What a plugin, or a run, may use.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    #[serde(with = "crate::base::duration")]
    pub brief_time: Duration,
    #[serde(with = "crate::base::duration")]
    pub export_time: Duration,
    #[serde(with = "crate::base::duration")]
    pub compile_time: Duration,
    pub memory_mib: Mib,
    pub brief_mib: Mib,
    pub export_mib: Mib,
    pub export_files: u32,
    pub component_mib: Mib,
    /// For the terminal output of one run.
    pub log_mib: Mib,
    /// For the files that one run leaves in `$ERRAND_OUTPUT`.
    pub output_mib: Mib,
    pub output_files: u32,
    /// For each command of a run.
    pub run_processes: u32,
    pub run_memory_mib: Option<Mib>,
    pub run_disk_mib: Option<Mib>,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            brief_time: Duration::from_secs(5),
            export_time: Duration::from_secs(60),
            compile_time: Duration::from_secs(180),
            memory_mib: Mib(256),
            brief_mib: Mib(1),
            export_mib: Mib(4096),
            export_files: 10_000,
            component_mib: Mib(64),
            log_mib: Mib(64),
            output_mib: Mib(Settings::OUTPUT_MIB),
            output_files: Settings::OUTPUT_FILES,
            run_processes: RunLimits::default().processes,
            run_memory_mib: None,
            run_disk_mib: None,
        }
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Mib(pub u32);

impl Mib {
    pub fn bytes(self) -> u64 {
        u64::from(self.0) << 20
    }
}

impl std::fmt::Display for Mib {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} MiB", self.0)
    }
}

impl Config {
    pub fn max_parallel(&self) -> u32 {
        self.max_parallel.map_or(4, NonZeroU32::get)
    }

    /// The table of `project`, or for a linked worktree, of its main one. Its folders are made
    /// absolute.
    pub fn project(&self, project: &Path) -> ProjectConfig {
        let table_of = |wanted: &Path| {
            self.projects.iter().find(|(folder, _)| home::resolve(&home::expand(folder)) == wanted)
        };
        let of_main_worktree = || table_of(crate::git::Layout::of(project)?.common_dir.parent()?);
        let mut table = table_of(project)
            .or_else(of_main_worktree)
            .map(|(_, table)| table.clone())
            .unwrap_or_default();
        for folder in &mut table.lend {
            *folder = home::resolve(&project.join(home::expand(folder)));
        }
        table
    }

    /// A missing file is an empty config.
    pub fn load(path: &Path) -> Result<Self> {
        Self::parse(&read(path)?, path)
    }

    fn parse(source: &str, path: &Path) -> Result<Self> {
        let config: Self =
            parse_toml(source, path).map_err(|error| error.with_code(Code::Config))?;
        config.check().map_err(|error| error.about(path.display()).with_code(Code::Config))?;
        Ok(config)
    }

    fn check(&self) -> Result<()> {
        for (name, agent) in &self.agents {
            agent.check(name)?;
        }
        if let Some((model, _)) = self.prices.iter().find(|(_, price)| !price.is_valid()) {
            let problem =
                format!("the prices of {model} must not be negative, and `long` needs `above`");
            return Err(Code::Config.error(problem));
        }
        for folder in self.projects.keys() {
            if !home::expand(folder).is_absolute() {
                let problem = format!("the project {} must start with / or ~/", folder.display());
                return Err(Code::Config.error(problem));
            }
        }
        Ok(())
    }
}

fn read(path: &Path) -> Result<String> {
    if !path.exists() {
        return Ok(String::new());
    }
    text::read_document(path).map_err(|error| error.with_code(Code::Config))
}

/// Reads TOML. An error names the file and the line, but does not quote it: it may hold a secret.
pub fn parse_toml<T: serde::de::DeserializeOwned>(source: &str, path: &Path) -> Result<T> {
    toml::from_str(source).map_err(|error| {
        let before = error.span().and_then(|span| source.get(..span.start)).unwrap_or_default();
        let line = before.matches('\n').count() + 1;
        Code::InvalidInput
            .error(format!("{}:{line}: {}", path.display(), error.message().trim_end()))
            .hint("correct that line")
    })
}
