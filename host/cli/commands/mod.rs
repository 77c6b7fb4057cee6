//! One file for each command.

mod agent;
mod board;
mod completion;
mod doctor;
mod events;
mod gateway;
mod internal;
mod man;
mod plugin;
mod project;
mod report;
mod run;
mod send;
mod serve;
mod stream;
mod task;

use clap::Subcommand;

use super::output::Output;
use crate::error::Result;
use crate::ops::Errand;

#[derive(Subcommand)]
pub enum Command {
    Run(Box<run::Run>),
    /// Send a message to an agent and wait for its result
    #[command(after_help = "Example:\n  errand send planner \"Plan the move\" --file notes.md")]
    Send(Box<send::Send>),
    /// Send a message to an agent and show its updates as they come
    #[command(after_help = "Example:\n  errand stream planner \"Plan the move\" --ndjson")]
    Stream(Box<stream::Stream>),
    /// Look at, wait for and cancel tasks, and get their artifacts
    #[command(subcommand, after_help = "Example:\n  errand task get last")]
    Task(Box<task::Task>),
    Board(board::Board),
    /// Read the journal
    #[command(subcommand, after_help = "Example:\n  errand events list --task last")]
    Events(events::Events),
    /// Add, list and remove agents
    #[command(subcommand, after_help = "Example:\n  errand agent list")]
    Agent(Box<agent::Agent>),
    /// Install, list and pack plugins
    #[command(subcommand, after_help = "Example:\n  errand plugin new triage")]
    Plugin(plugin::Plugin),
    /// End or tidy up after a project's tasks
    #[command(subcommand, after_help = "Example:\n  errand project clean --dry-run")]
    Project(project::Project),
    /// For agents: report on the run that started you
    #[command(subcommand, after_help = "Example:\n  errand report done \"Fixed the parser\"")]
    Report(report::Report),
    Serve(serve::Serve),
    Gateway(gateway::Gateway),
    Doctor(doctor::Doctor),
    Completion(completion::Completion),
    Man(man::Man),
    #[command(subcommand, hide = true)]
    Internal(internal::Internal),
}

impl Command {
    /// A command that an agent runs never calls `open`: it has no right to the config or the store.
    pub async fn run(self, open: impl FnOnce() -> Result<Errand>, output: &Output) -> Result<()> {
        match self {
            Self::Run(command) => command.run(&mut open()?, output).await,
            Self::Send(command) => command.run(&mut open()?, output).await,
            Self::Stream(command) => command.run(&mut open()?, output).await,
            Self::Task(command) => command.run(&mut open()?, output).await,
            Self::Board(command) => command.run(&mut open()?, output).await,
            Self::Events(command) => command.run(&open()?, output).await,
            Self::Agent(command) => command.run(&mut open()?, output).await,
            Self::Serve(command) => command.run(&open()?, output).await,
            Self::Gateway(command) => command.run(&open()?, output).await,
            Self::Plugin(command) => command.run(&open()?, output).await,
            Self::Project(command) => command.run(&open()?, output).await,
            Self::Doctor(command) => command.run(&open()?, output).await,
            Self::Report(command) => command.run(output).await,
            Self::Completion(command) => command.run(output),
            Self::Man(command) => command.run(output),
            Self::Internal(command) => command.run().await,
        }
    }
}
