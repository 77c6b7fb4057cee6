//! The agents that errand knows: the built-in recipes, and the user's own.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::config::{AgentConfig, Config};
use crate::error::{Code, Result};
use crate::model::Recipe;

const COMMAND_LINGER: Duration = Duration::from_secs(2);

/// What `agent list` says about one agent.
#[derive(Serialize)]
pub struct AgentInfo {
    pub name: String,
    pub kind: &'static str,
    pub builtin: bool,
    pub description: String,
    #[serde(flatten)]
    pub config: AgentConfig,
    pub installed: bool,
    pub default: bool,
}

fn builtin() -> Vec<Recipe> {
    #[derive(Deserialize)]
    struct Recipes {
        agent: Vec<Recipe>,
    }
    toml::from_str::<Recipes>(include_str!("builtin/agents.toml")).expect("valid at build").agent
}

fn from_config(name: &str, agent: &AgentConfig) -> Recipe {
    Recipe {
        name: name.into(),
        description: shlex::try_join(agent.command.iter().map(String::as_str)).unwrap_or_default(),
        command: agent.command.clone(),
        env: agent.env.clone(),
        has_model: true,
        linger: COMMAND_LINGER,
        ..Recipe::default()
    }
}

/// An agent that the user added replaces a built-in one of the same name.
pub fn find(config: &Config, name: &str) -> Result<Recipe> {
    let added = config.agents.get(name).map(|agent| from_config(name, agent));
    added.or_else(|| builtin().into_iter().find(|recipe| recipe.name == name)).ok_or_else(|| {
        Code::NotFound
            .error(format!("there is no agent named {name:?}"))
            .hint("`errand agent list` shows them, and `errand agent add` adds one")
    })
}

/// The agent asked for, else the config's default, else the first installed one that has a model.
pub fn choose(config: &Config, asked: Option<&str>) -> Result<Recipe> {
    match (asked, &config.default_agent) {
        (Some(name), _) => return find(config, name),
        (None, Some(name)) => {
            return find(config, name)
                .map_err(|error| error.about("default_agent").with_code(Code::Config));
        }
        (None, None) => {}
    }
    let candidates: Vec<_> = builtin().into_iter().filter(|recipe| recipe.has_model).collect();
    let mut recipes = candidates.iter().filter_map(|candidate| find(config, &candidate.name).ok());
    recipes.find(is_installed).ok_or_else(|| {
        let install = candidates.iter().find_map(|recipe| recipe.install.as_deref()).unwrap_or_default();
        Code::Config.error("no agent is installed").hint(format!(
            "install one (`{install}`), add your own with `errand agent add`, or try errand with --agent echo"
        ))
    })
}

pub fn list(config: &Config) -> Vec<AgentInfo> {
    let default = choose(config, None).ok().map(|recipe| recipe.name);
    let added = config.agents.iter().map(|(name, agent)| from_config(name, agent));
    let builtin = builtin().into_iter().filter(|recipe| !config.agents.contains_key(&recipe.name));
    let info = |recipe: Recipe| {
        let added = config.agents.get(&recipe.name);
        let url = added.and_then(|agent| agent.url.clone());
        AgentInfo {
            kind: if url.is_some() { "remote" } else { "local" },
            builtin: added.is_none(),
            installed: url.is_some() || is_installed(&recipe),
            default: default.as_ref() == Some(&recipe.name),
            description: url.unwrap_or(recipe.description),
            config: added.cloned().unwrap_or(AgentConfig {
                command: recipe.command,
                env: recipe.env,
                ..AgentConfig::default()
            }),
            name: recipe.name,
        }
    };
    builtin.chain(added).map(info).collect()
}

/// The user's `PATH` without relative entries, which would find programs in the project.
pub fn search_path() -> Vec<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into());
    std::env::split_paths(&path).filter(|dir| dir.is_absolute()).collect()
}

fn is_installed(recipe: &Recipe) -> bool {
    let runs = |path: &Path| {
        path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    };
    let Some(program) = recipe.command.first() else { return false };
    program == "{{errand}}" || search_path().iter().any(|dir| runs(&dir.join(program)))
}
