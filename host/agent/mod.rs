//! The agents that errand knows: the built-in recipes, and the user's own.

mod account_call;
mod aws;
mod claude;
mod codex;
mod gemini;
mod home;
mod instructions;
mod keyring;
mod opencode;
mod placeholders;
mod program;
mod renewal;
mod settings;
mod setup;
pub mod transcript;
mod trust;
mod users_program;
mod vertex;

use std::time::Duration;

pub use home::{clear_home, fill_home};
pub use placeholders::Placeholders;
pub use program::{joined_search_path, locate, locate_program, search_path, version};
pub use renewal::await_renewals;
use serde::{Deserialize, Serialize};
pub use setup::{Setup, Situation};

use crate::base::error::{Code, Result};
use crate::config::{AgentConfig, Config};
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

fn builtin(name: &str) -> Option<Recipe> {
    #[derive(Deserialize)]
    struct One {
        agent: Recipe,
    }
    let (_, source) = Recipe::builtin_sources().find(|(known, _)| *known == name)?;
    Some(toml::from_str::<One>(&format!("[agent]\n{source}")).expect("valid at build").agent)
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
        let mut args = agent.args.iter().cloned();
        while let Some(argument) = args.next() {
            match argument.strip_prefix("--model=") {
                Some(model) => recipe.users_model = Some(model.into()),
                None if argument == "--model" || argument == "-m" => {
                    recipe.users_model = args.next()
                }
                None => recipe.users_args.push(argument),
            }
        }
        recipe.mcp_servers.clone_from(&agent.mcp_servers);
        for server in recipe.mcp_servers.values_mut() {
            for word in server.command.iter_mut().filter(|word| word.starts_with("~/")) {
                *word = crate::disk::home::expand(word.as_ref()).to_string_lossy().into();
            }
            recipe.env.extend(server.env.iter().chain(&server.bearer_token_env).cloned());
        }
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

/// Whether it is errand's own stand-in, which needs no network.
pub fn is_echo(recipe: &Recipe) -> bool {
    recipe.command == ["{{errand}}", "internal", "echo"]
}
