//! What this machine can enforce, and which agents are ready.

use serde::Serialize;

use crate::agent::{self, AgentInfo, Setup, Situation};
use crate::app::Errand;
use crate::base::error::{Error, Result};
use crate::confine::probe::{self, Findings};
use crate::confine::{self, Needs};
use crate::disk::home;
use crate::gateway::Address;
use crate::git::{self, Git};
use crate::model::{Launch, Recipe};

/// The first with `merge-tree --write-tree`.
const OLDEST_GIT: [u32; 2] = [2, 38];
/// By the number that `statfs` gives them.
const NETWORK_FILE_SYSTEMS: &[(u32, &str)] = &[
    (0x6969, "NFS"),
    (0x517b, "SMB"),
    (0xfe53_4d42, "SMB"),
    (0xff53_4d42, "SMB"),
    (0x0102_1997, "9P"),
    (0x00c3_6400, "Ceph"),
    (0x5346_414f, "AFS"),
    (0x6b41_4653, "AFS"),
    (0x0bd0_0bd0, "Lustre"),
];

#[derive(Serialize)]
pub struct Diagnosis {
    #[serde(flatten)]
    pub findings: Findings,
    pub landlock_abi: i32,
    /// Why namespaces cannot be made, if they cannot.
    pub namespace_error: Option<String>,
    pub git: Option<String>,
    pub is_git_usable: bool,
    pub problems: Vec<Problem>,
    pub config_file: String,
    pub store: String,
    pub agents: Vec<AgentHealth>,
}

#[derive(Serialize)]
pub struct Problem {
    pub what: String,
    pub fix: String,
}

#[derive(Serialize)]
pub struct AgentHealth {
    pub name: String,
    pub ready: bool,
    pub version: Option<String>,
    /// What is missing, or what was found.
    pub detail: String,
}

impl Errand {
    /// Calls no remote agent and no model.
    pub async fn diagnose(&self) -> Result<Diagnosis> {
        let mut agents = Vec::new();
        for info in agent::list(&self.config) {
            let recipe = agent::find(&self.config, &info.name)?;
            let found = match why_not_ready(&info, &recipe) {
                Some(problem) => Err(problem),
                None if recipe.cli.is_some() => {
                    find_login(&recipe).await.map_err(|error| error.with_its_hint())
                }
                None => Ok(info.description),
            };
            agents.push(AgentHealth {
                name: info.name,
                ready: found.is_ok(),
                version: agent::version(&recipe).await,
                detail: found.unwrap_or_else(|problem| problem),
            });
        }
        if let Some(name) = self.config.default_agent.clone()
            && agents.iter().all(|agent| agent.name != name)
        {
            let detail = "default_agent names it, but there is no such agent".into();
            agents.push(AgentHealth { name, ready: false, version: None, detail });
        }
        let config_file = self.home.config_file().display().to_string();
        let store = self.home.store_dir();
        let mut problems = Vec::new();
        let findings = examine_confinement(&mut problems);
        let git = Git::version().await;
        let is_git_usable = git.as_deref().is_some_and(is_new_enough);
        if !is_git_usable {
            problems.push(Problem {
                what: "tasks need git 2.38 or later".into(),
                fix: "install it, and put it first on PATH".into(),
            });
        }
        let disk = store.ancestors().find_map(|folder| rustix::fs::statfs(folder).ok());
        problems.extend(disk.and_then(|disk| problem_with_file_system(disk.f_type as u32)));
        if let Err(error) = self.store() {
            problems.push(Problem::from_error("the store cannot be opened", error));
        }
        Ok(Diagnosis {
            findings,
            landlock_abi: confine::landlock_abi(),
            namespace_error: confine::namespaces().clone().err(),
            git,
            is_git_usable,
            problems,
            config_file,
            store: store.display().to_string(),
            agents,
        })
    }
}

impl Problem {
    fn from_error(effect: &str, error: Error) -> Self {
        Self { what: format!("{effect}: {error}"), fix: error.hint.unwrap_or_default() }
    }
}

fn examine_confinement(problems: &mut Vec<Problem>) -> Findings {
    let usual = Needs { is_real_work: true, has_limited_network: true };
    let findings = match confine::check_can_confine(usual).and_then(|()| probe::examine()) {
        Ok(findings) => findings,
        Err(error) => {
            problems.push(Problem::from_error("no agent can run without --unconfined", error));
            return Findings::default();
        }
    };
    if confine::namespaces().is_err() {
        problems.push(Problem {
            what: "without user namespaces, dependencies are copied for each task, and an agent has \
                   no UDP or /tmp, can list your processes, and can change the modes and times of your files"
                .into(),
            fix: confine::namespace_fix(),
        });
    }
    if !findings.lacks.is_empty() {
        problems.push(Problem {
            what: format!("an agent and its tests cannot use {}", findings.lacks.join(", ")),
            fix: "use Linux 7.1 or later, or run errand outside any other sandbox".into(),
        });
    }
    if confine::landlock_abi() == 1 {
        problems.push(Problem {
            what: "an agent cannot move a file between folders, which some builds need".into(),
            fix: "use Linux 5.19 or later".into(),
        });
    }
    findings
}

fn is_new_enough(version: &str) -> bool {
    let numbers: Vec<u32> = version.split('.').map_while(|number| number.parse().ok()).collect();
    numbers[..] >= OLDEST_GIT[..]
}

fn problem_with_file_system(kind: u32) -> Option<Problem> {
    let (_, name) = NETWORK_FILE_SYSTEMS.iter().find(|(number, _)| *number == kind)?;
    Some(Problem {
        what: format!(
            "the store is on {name}, where SQLite can corrupt it and no overlay can be mounted"
        ),
        fix: "set ERRAND_HOME to a folder on a local disk".into(),
    })
}

fn why_not_ready(info: &AgentInfo, recipe: &Recipe) -> Option<String> {
    let mut variables = info.config.bearer_token_env.iter().chain(&info.config.api_key_env);
    if let Some(unset) = variables.find(|name| std::env::var_os(name).is_none()) {
        return Some(format!("{unset} is not set"));
    }
    // A remote agent has no program.
    let program = recipe.command.first()?;
    match &recipe.install {
        Some(how) if !info.installed => Some(format!("not installed: {how}")),
        None if !info.installed => Some(format!("{program} was not found")),
        _ => None,
    }
}

/// Does all that a run in the current folder would do before it starts the CLI, and says what that found.
async fn find_login(recipe: &Recipe) -> Result<String> {
    let here = home::resolve(".".as_ref());
    let project = git::project_root(&here)?;
    let launch = Launch {
        typed_in: here.strip_prefix(&project).unwrap_or("".as_ref()).into(),
        project,
        ..Launch::default()
    };
    let situation =
        Situation { recipe, launch: &launch, home: "/".as_ref(), gateway: &Address::reserve()? };
    let Setup { host, login, .. } = Setup::work_out(&situation).await?;
    let at_host = host.map(|host| format!(" at {host}")).unwrap_or_default();
    Ok(format!("{}{at_host}, with {login}", recipe.description))
}

#[cfg(test)]
mod tests {
    use super::problem_with_file_system;

    #[test]
    fn a_store_on_a_network_file_system_is_a_problem() {
        let on_nfs = problem_with_file_system(libc::NFS_SUPER_MAGIC as u32).unwrap();
        assert!(on_nfs.what.starts_with("the store is on NFS"));
        assert!(problem_with_file_system(libc::EXT4_SUPER_MAGIC as u32).is_none());
    }
}
