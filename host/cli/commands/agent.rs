use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use serde_json::json;

use crate::agent;
use crate::app::Errand;
use crate::base::error::{IoContext, Result};
use crate::base::text::one_line;
use crate::cli::args::CallArgs;
use crate::cli::output::Output;
use crate::cli::page::{BOLD, DIM, GREEN, cell};
use crate::cli::render;
use crate::config::{AgentConfig, Binding, edit};
use crate::disk::home;
use crate::model::HostPattern;

#[derive(Subcommand)]
pub enum Agent {
    Add(Box<Add>),
    /// List the agents, and which are installed
    #[command(after_help = "Example:\n  errand agent list")]
    List,
    /// Show an agent: a remote one's card, or a local one's command
    #[command(after_help = "Example:\n  errand agent inspect planner --refresh")]
    Inspect {
        name: String,
        /// Ask for the card again, even if the cached one is fresh
        #[arg(long)]
        refresh: bool,
        #[command(flatten)]
        call: CallArgs,
    },
    /// Forget an agent that you added; its tasks stay
    #[command(after_help = "Example:\n  errand agent remove mybot")]
    Remove {
        name: String,
    },
}

/// Add an A2A agent by its URL, or a command as an agent
#[derive(Args)]
#[command(after_help = "\
Examples:
  errand agent add planner https://planner.example --bearer-token-env PLANNER_TOKEN
  errand agent add mybot --env MYBOT_KEY -- sh /opt/mybot.sh")]
pub struct Add {
    name: String,
    /// The agent's base URL, or the URL of its card
    #[arg(required_unless_present = "command", conflicts_with = "command")]
    url: Option<String>,
    /// The program and its arguments. It starts in the project, with the brief on standard input
    #[arg(last = true)]
    command: Vec<String>,
    /// Replace an agent that has this name
    #[arg(long)]
    force: bool,
    /// A variable to pass on to the command, by name
    #[arg(long, value_name = "VAR", help_heading = "For a command")]
    env: Vec<String>,
    /// A file or folder that it may also read
    #[arg(long, value_name = "PATH", help_heading = "For a command")]
    readable: Vec<PathBuf>,
    /// A file or folder that it may also write
    #[arg(long, value_name = "PATH", help_heading = "For a command")]
    writable: Vec<PathBuf>,
    /// A host that it may reach, such as its model's
    #[arg(long, value_name = "HOST[:PORT]", help_heading = "For a command", value_parser = host)]
    host: Vec<HostPattern>,
    /// The variable that holds its bearer token
    #[arg(long, value_name = "VAR", help_heading = "For a URL")]
    bearer_token_env: Option<String>,
    /// The variable that holds its API key
    #[arg(long, value_name = "VAR", help_heading = "For a URL")]
    api_key_env: Option<String>,
    /// Another origin that may be sent its credentials
    #[arg(long, value_name = "URL", help_heading = "For a URL")]
    trusted_origin: Vec<String>,
    /// PEM certificates to trust besides the system's
    #[arg(long, value_name = "FILE", help_heading = "For a URL")]
    ca_file: Option<PathBuf>,
    /// Use this binding, not the first on its card
    #[arg(long, help_heading = "For a URL")]
    binding: Option<Binding>,
    /// Use this tenant, not the one on its card
    #[arg(long, help_heading = "For a URL")]
    tenant: Option<String>,
    /// An A2A extension to ask for on every call
    #[arg(long, value_name = "URI", help_heading = "For a URL")]
    a2a_extension: Vec<String>,
}

fn host(text: &str) -> Result<HostPattern, String> {
    HostPattern::try_from(text.to_owned())
}

impl Agent {
    pub async fn run(self, errand: &mut Errand, output: &Output) -> Result<()> {
        match self {
            Self::Add(add) => add.run(errand, output),
            Self::List => list(errand, output),
            Self::Inspect { name, refresh, call } => {
                inspect(call.apply(errand), &name, refresh, output).await
            }
            Self::Remove { name } => {
                edit::remove_agent(&errand.home.config_file(), &name)?;
                output.result("agent_remove", &json!({"name": name}), |page| {
                    page.line(&format!("Removed {name}."));
                })
            }
        }
    }
}

impl Add {
    fn run(mut self, errand: &Errand, output: &Output) -> Result<()> {
        // `./bot` means the one here, not one in whichever project it is later run on.
        let absolute = |path: &Path| std::path::absolute(path).cannot_at("find", path);
        if let Some(program) = self.command.first_mut().filter(|program| program.contains('/')) {
            *program = absolute(Path::new(program))?.display().to_string();
        }
        let all_absolute = |paths: &[PathBuf]| -> Result<Vec<_>> {
            paths.iter().map(|path| absolute(&home::expand(path))).collect()
        };
        let agent = AgentConfig {
            command: self.command,
            env: self.env,
            readable: all_absolute(&self.readable)?,
            writable: all_absolute(&self.writable)?,
            hosts: self.host,
            url: self.url,
            bearer_token_env: self.bearer_token_env,
            api_key_env: self.api_key_env,
            trusted_origins: self.trusted_origin,
            ca_file: self.ca_file.as_deref().map(absolute).transpose()?,
            binding: self.binding,
            tenant: self.tenant,
            extensions: self.a2a_extension,
            ..AgentConfig::default()
        };
        edit::add_agent(&errand.home.config_file(), &self.name, &agent, self.force)?;
        let mut added = json!(agent);
        added["name"] = self.name.as_str().into();
        output.result("agent_add", &json!({"agent": added}), |page| {
            page.line(&format!("Added {}.", self.name));
        })
    }
}

async fn inspect(errand: &Errand, name: &str, refresh: bool, output: &Output) -> Result<()> {
    agent::find(&errand.config, name)?;
    let agent = json!(agent::list(&errand.config).into_iter().find(|agent| agent.name == name));
    if !errand.is_remote(name) {
        return output.result("agent_inspect", &json!({"agent": agent}), |page| {
            render::data::outline(page, &agent, 0)
        });
    }
    let inspection = errand.inspect(name, refresh).await?;
    let mut data = json!(inspection);
    data["agent"] = agent;
    output.result("agent_inspect", &data, |page| render::card::inspection(page, &inspection))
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
