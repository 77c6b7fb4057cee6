//! Local runs: the queue, the supervisor, its terminal, the agent's reports, and settlement.

mod attend;
pub mod brief;
pub mod channel;
mod check;
mod command;
mod conclude;
pub mod control;
pub mod echo;
mod folder;
mod job;
pub mod log;
pub mod mcp;
mod outputs;
pub mod plain;
mod policy;
mod prepare;
pub mod queue;
mod reaper;
pub mod report;
pub mod saving;
mod settle;
mod site;
mod stage;
pub mod supervisor;
mod terminal;

pub use folder::{Lifeline, RunFolder, TaskFolder};
pub use job::workspace_project;
pub use settle::{end, tidy_task};
pub use terminal::USUAL_SIZE;
