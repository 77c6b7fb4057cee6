//! What this machine can enforce, and which agents are ready.

use serde::Serialize;

use crate::agent::{self, AgentInfo};
use crate::app::Errand;
use crate::base::error::Result;
use crate::confine::Machine;
use crate::git::Git;
use crate::model::Recipe;

#[derive(Serialize)]
pub struct Diagnosis {
    #[serde(flatten)]
    pub machine: Machine,
    pub git: Option<String>,
    pub config_file: String,
    pub store: String,
    pub agents: Vec<AgentHealth>,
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
            let problem = why_not_ready(&info, &recipe);
            agents.push(AgentHealth {
                name: info.name,
                ready: problem.is_none(),
                version: agent::version(&recipe).await,
                detail: problem.unwrap_or(info.description),
            });
        }
        if let Some(name) = self.config.default_agent.clone()
            && agents.iter().all(|agent| agent.name != name)
        {
            let detail = "default_agent names it, but there is no such agent".into();
            agents.push(AgentHealth { name, ready: false, version: None, detail });
        }
        let config_file = self.home.config_file().display().to_string();
        let store = self.store()?.dir().display().to_string();
        Ok(Diagnosis {
            machine: Machine::examine(),
            git: Git::version().await,
            config_file,
            store,
            agents,
        })
    }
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
        Some(_) if !agent::has_credentials(recipe) => {
            Some(format!("no login file or key was found: run `{program}` and log in"))
        }
        _ => None,
    }
}
