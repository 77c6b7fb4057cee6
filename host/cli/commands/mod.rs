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
mod usage;

use clap::{Args, Subcommand};
pub use run::Run;

use super::output::Output;
use crate::app::Errand;
use crate::base::error::Result;

// As arguments, a group's commands are built only if it is the one chosen.
#[derive(Args)]
pub struct Group<T: Subcommand> {
    #[command(subcommand)]
    command: T,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Hand a task to an agent and wait for its result
    Run(Box<Run>),
    /// Send a message to an agent and wait for its result
    #[command(after_help = "Example:\n  errand send planner \"Plan the move\" --file notes.md")]
    Send(Box<send::Send>),
    /// Send a message to an agent and show its updates as they come
    #[command(after_help = "Example:\n  errand stream planner \"Plan the move\" --ndjson")]
    Stream(Box<stream::Stream>),
    /// Look at, wait for and cancel tasks, and get their artifacts
    #[command(after_help = "Example:\n  errand task get last")]
    Task(Group<Box<task::Task>>),
    /// See tasks live, and answer, cancel, retry or attach to them
    Board(board::Board),
    /// Read the journal
    #[command(after_help = "Example:\n  errand events list --task last")]
    Events(Group<events::Events>),
    /// Add up the tokens and money that tasks have used
    Usage(usage::Usage),
    /// Add, list and remove agents
    #[command(after_help = "Example:\n  errand agent list")]
    Agent(Group<Box<agent::Agent>>),
    /// Install, list and pack plugins
    #[command(after_help = "Example:\n  errand plugin new triage")]
    Plugin(Group<plugin::Plugin>),
    /// End or tidy up after a project's tasks
    #[command(after_help = "Example:\n  errand project clean --dry-run")]
    Project(Group<project::Project>),
    /// For agents: report on the run that started you
    #[command(after_help = "Example:\n  errand report done \"Fixed the parser\"")]
    Report(Group<report::Report>),
    /// Take work from A2A clients: each definition becomes a skill
    Serve(serve::Serve),
    /// Follow every unfinished remote task, and store what each one makes
    Gateway(gateway::Gateway),
    /// Show what this machine can enforce, and which agents are ready
    Doctor(doctor::Doctor),
    /// Print a completion script for your shell
    Completion(completion::Completion),
    /// Write a manual page for each command
    Man(man::Man),
    #[command(hide = true)]
    Internal(Group<internal::Internal>),
}

impl Command {
    /// A command that an agent runs never calls `open`: it has no right to the config or the store.
    pub async fn run(self, open: impl FnOnce() -> Result<Errand>, output: &Output) -> Result<()> {
        match self {
            Self::Run(command) => command.run(&mut open()?, output).await,
            Self::Send(command) => command.run(&mut open()?, output).await,
            Self::Stream(command) => command.run(&mut open()?, output).await,
            Self::Task(Group { command }) => command.run(&mut open()?, output).await,
            Self::Board(command) => command.run(&mut open()?, output).await,
            Self::Events(Group { command }) => command.run(&open()?, output).await,
            Self::Agent(Group { command }) => command.run(&mut open()?, output).await,
            Self::Serve(command) => command.run(&open()?, output).await,
            Self::Gateway(command) => command.run(&open()?, output).await,
            Self::Plugin(Group { command }) => command.run(&open()?, output).await,
            Self::Project(Group { command }) => command.run(&open()?, output).await,
            Self::Usage(command) => command.run(&open()?, output),
            Self::Doctor(command) => command.run(&open()?, output).await,
            Self::Report(Group { command }) => command.run(output).await,
            Self::Completion(command) => command.run(output),
            Self::Man(command) => command.run(output),
            Self::Internal(Group { command }) => command.run().await,
        }
    }
}
