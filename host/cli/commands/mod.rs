//! One file for each command.

mod agent;
mod completion;
mod events;
mod internal;
mod plugin;
mod report;
mod run;
mod task;

use clap::Subcommand;

use super::output::Output;
use crate::error::Result;
use crate::ops::Errand;

#[derive(Subcommand)]
pub enum Command {
    Run(Box<run::Run>),
    /// Look at, wait for and cancel tasks, and get their artifacts
    #[command(subcommand)]
    Task(task::Task),
    /// Read the journal
    #[command(subcommand)]
    Events(events::Events),
    /// Add, list and remove agents
    #[command(subcommand)]
    Agent(agent::Agent),
    /// Install, list and pack plugins
    #[command(subcommand)]
    Plugin(plugin::Plugin),
    /// For agents: report on the run that started you
    #[command(subcommand)]
    Report(report::Report),
    Completion(completion::Completion),
    #[command(subcommand, hide = true)]
    Internal(internal::Internal),
}

impl Command {
    /// A command that an agent runs never calls `open`: it has no right to the config or the store.
    pub async fn run(self, open: impl FnOnce() -> Result<Errand>, output: &Output) -> Result<()> {
        match self {
            Self::Run(command) => command.run(&open()?, output).await,
            Self::Task(command) => command.run(&open()?, output).await,
            Self::Events(command) => command.run(&open()?, output),
            Self::Agent(command) => command.run(&open()?, output),
            Self::Plugin(command) => command.run(&open()?, output).await,
            Self::Report(command) => command.run(output).await,
            Self::Completion(command) => command.run(output),
            Self::Internal(command) => command.run().await,
        }
    }
}
