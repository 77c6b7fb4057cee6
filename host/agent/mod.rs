//! The agents that errand knows: the built-in recipes, and the user's own.

mod home;
mod placeholders;
mod program;
mod renewal;
mod settings;
pub mod transcript;

use std::time::Duration;

pub use home::AgentHome;
pub use placeholders::Placeholders;
pub use program::{joined_search_path, locate, search_path, version};
use serde::{Deserialize, Serialize};

use crate::base::error::{Code, Result};
use crate::base::secrets::is_secret_name;
use crate::base::text::matches_name;
use crate::config::{AgentConfig, Config};
use crate::model::{HomeFile, Recipe};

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

fn builtin(name: &str) -> Option<Recipe> {
    #[derive(Deserialize)]
    struct One {
        agent: Recipe,
    }
    let (_, source) = Recipe::builtin_sources().find(|(known, _)| *known == name)?;
    Some(toml::from_str::<One>(&format!("[agent]\n{source}")).expect("valid at build").agent)
}

/// Whether the user has given the agent hosts besides those of a built-in agent's model.
pub fn has_added_hosts(recipe: &Recipe) -> bool {
    !recipe.hosts.is_empty() && builtin(&recipe.name).is_none_or(|own| own.hosts != recipe.hosts)
}

/// A command or a URL replaces a built-in agent of the same name; other keys only add to it.
pub fn find(config: &Config, name: &str) -> Result<Recipe> {
    let added = config.agents.get(name);
    let recipe = match added.filter(|agent| agent.stands_alone()) {
        Some(agent) => Some(Recipe {
            name: name.into(),
            description: agent.url.clone().unwrap_or_else(|| {
                shlex::try_join(agent.command.iter().map(String::as_str)).unwrap_or_default()
            }),
            command: agent.command.clone(),
            has_model: true,
            linger: COMMAND_LINGER,
            ..Recipe::default()
        }),
        None => builtin(name),
    };
    let mut recipe = recipe.ok_or_else(|| {
        Code::NotFound
            .error(format!("there is no agent named {name:?}"))
            .hint("`errand agent list` shows them, and `errand agent add` adds one")
    })?;
    if let Some(agent) = added {
        recipe.env.extend(agent.env.clone());
        recipe.hosts.extend(agent.hosts.clone());
        recipe.readable.extend(agent.readable.iter().map(|path| crate::disk::home::expand(path)));
        recipe.writable.extend(agent.writable.iter().map(|path| crate::disk::home::expand(path)));
    }
    Ok(recipe)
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
    let candidates = || {
        Recipe::builtin_sources()
            .filter_map(|(name, _)| builtin(name))
            .filter(|recipe| recipe.has_model)
    };
    let mut recipes = candidates().filter_map(|candidate| find(config, &candidate.name).ok());
    recipes.find(|recipe| locate(recipe).is_some()).ok_or_else(|| {
        let commands: Vec<_> = candidates().filter_map(|recipe| recipe.install).collect();
        let ways =
            "try errand with --agent echo, add your own with `errand agent add`, or install one";
        Code::Config
            .error("no agent is installed")
            .hint(format!("{ways}:\n{}", commands.join("\n")))
    })
}

pub fn list(config: &Config) -> Vec<AgentInfo> {
    let default = choose(config, None).ok().map(|recipe| recipe.name);
    let added = config.agents.keys().map(String::as_str).filter(|name| !Recipe::is_builtin(name));
    let recipes = Recipe::builtin_sources()
        .map(|(name, _)| name)
        .chain(added)
        .filter_map(|name| find(config, name).ok());
    let info = |recipe: Recipe| {
        let own = config.agents.get(&recipe.name).filter(|agent| agent.stands_alone());
        let is_remote = own.is_some_and(|agent| agent.url.is_some());
        AgentInfo {
            kind: if is_remote { "remote" } else { "local" },
            builtin: own.is_none(),
            installed: is_remote || locate(&recipe).is_some(),
            default: default.as_ref() == Some(&recipe.name),
            config: own.cloned().unwrap_or(AgentConfig {
                command: recipe.command,
                env: recipe.env,
                hosts: recipe.hosts,
                readable: recipe.readable,
                writable: recipe.writable,
                ..AgentConfig::default()
            }),
            description: recipe.description,
            name: recipe.name,
        }
    };
    recipes.map(info).collect()
}

/// Whether a login file or a key is in sight. A keyring is not.
pub fn has_credentials(recipe: &Recipe) -> bool {
    let mut found = settings::Found::default();
    for file in &recipe.files {
        let (_, original) = settings::read(file).unwrap_or_default();
        // `set` has placeholders that only a run can fill.
        let file = HomeFile { set: None, ..file.clone() };
        if let Some(copy) = settings::for_the_agent(&file, &original) {
            found.add(&copy, file.login);
        }
    }
    let is_key = |name: &str| {
        found.variables.iter().any(|known| known == name)
            || (is_secret_name(name)
                && recipe.env.iter().any(|pattern| matches_name(pattern, name)))
    };
    !found.secrets.is_empty()
        || std::env::vars_os().any(|(name, _)| name.to_str().is_some_and(is_key))
}

/// Whether it is errand's own stand-in, which needs no network.
pub fn is_echo(recipe: &Recipe) -> bool {
    recipe.command == ["{{errand}}", "internal", "echo"]
}
