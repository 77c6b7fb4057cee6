use clap::{Args, Subcommand};
use serde_json::json;

use crate::agent;
use crate::cli::output::Output;
use crate::cli::page::{BOLD, DIM, GREEN, cell};
use crate::config::{AgentConfig, edit};
use crate::error::{IoContext, Result};
use crate::ops::Errand;
use crate::text::one_line;

#[derive(Subcommand)]
pub enum Agent {
    Add(Add),
    /// List the agents, and which are installed
    #[command(after_help = "Example:\n  errand agent list")]
    List,
    /// Forget an agent that you added; its tasks stay
    #[command(after_help = "Example:\n  errand agent remove mybot")]
    Remove {
        name: String,
    },
}

/// Add a command as an agent
#[derive(Args)]
#[command(after_help = "Example:\n  errand agent add mybot --env MYBOT_KEY -- sh /opt/mybot.sh")]
pub struct Add {
    name: String,
    /// A variable to pass on to the command, by name
    #[arg(long, value_name = "VAR")]
    env: Vec<String>,
    /// Replace an agent that has this name
    #[arg(long)]
    force: bool,
    /// The program and its arguments. It starts in the project, with the brief on standard input
    #[arg(last = true, required = true)]
    command: Vec<String>,
}

impl Agent {
    pub fn run(self, errand: &Errand, output: &Output) -> Result<()> {
        match self {
            Self::Add(add) => add.run(errand, output),
            Self::List => list(errand, output),
            Self::Remove { name } => {
                edit::remove_agent(&errand.home.config_file(), &name)?;
                output.result("agent_remove", &json!({"name": name}), |page| {
                    _ = page.line(&format!("Removed {name}."))
                })
            }
        }
    }
}

impl Add {
    fn run(mut self, errand: &Errand, output: &Output) -> Result<()> {
        // `./bot` means the one here, not one in whichever project it is later run on.
        if let Some(program) = self.command.first_mut().filter(|program| program.contains('/')) {
            *program =
                std::path::absolute(&program).cannot_at("find", &program)?.display().to_string();
        }
        let agent = AgentConfig { command: self.command, env: self.env };
        edit::add_agent(&errand.home.config_file(), &self.name, &agent, self.force)?;
        let mut added = json!(agent);
        added["name"] = self.name.as_str().into();
        output.result("agent_add", &json!({"agent": added}), |page| {
            _ = page.line(&format!("Added {}.", self.name))
        })
    }
}

fn list(errand: &Errand, output: &Output) -> Result<()> {
    let agents = agent::list(&errand.config);
    output.result("agent_list", &json!({"agents": agents}), |page| {
        let rows = agents.iter().map(|agent| {
            let status = match (agent.installed, agent.default) {
                (false, _) => (DIM, "not installed".into()),
                (true, true) => (GREEN, "default".into()),
                (true, false) => cell(""),
            };
            vec![
                (BOLD, agent.name.clone()),
                cell(agent.kind),
                status,
                cell(one_line(&agent.description, 70)),
            ]
        });
        page.table(&["AGENT", "KIND", "STATUS", "WHAT IT IS"], rows);
    })
}
