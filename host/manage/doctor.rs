//! What this machine can enforce, and which agents are ready.

use serde::Serialize;

use crate::agent;
use crate::app::Errand;
use crate::base::error::Result;
use crate::confine::Machine;
use crate::git::Git;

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
            let unset = info
                .config
                .bearer_token_env
                .iter()
                .chain(&info.config.api_key_env)
                .find(|name| std::env::var_os(name).is_none());
            let (ready, detail) = match (&recipe.install, unset) {
                (_, Some(variable)) => (false, format!("{variable} is not set")),
                (Some(how), _) if !info.installed => (false, format!("not installed: {how}")),
                (None, _) if !info.installed => {
                    (false, format!("{} was not found", recipe.command[0]))
                }
                (Some(_), _) if !agent::has_credentials(&recipe) => (
                    false,
                    format!(
                        "no login file or key was found: run `{}` and log in",
                        recipe.command[0]
                    ),
                ),
                _ => (true, info.description),
            };
            agents.push(AgentHealth {
                name: info.name,
                ready,
                version: agent::version(&recipe).await,
                detail,
            });
        }
        if let Some(name) = self
            .config
            .default_agent
            .clone()
            .filter(|name| agents.iter().all(|agent| agent.name != *name))
        {
            let detail = "default_agent names it, but there is no such agent".into();
            agents.push(AgentHealth { name, ready: false, version: None, detail });
        }
        let (config_file, store) = (
            self.home.config_file().display().to_string(),
            self.store()?.dir().display().to_string(),
        );
        Ok(Diagnosis {
            machine: Machine::examine(),
            git: Git::version().await,
            config_file,
            store,
            agents,
        })
    }
}
