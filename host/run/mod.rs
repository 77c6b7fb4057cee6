//! Local runs: the queue, the supervisor, its terminal, the agent's reports, and settlement.

mod attend;
pub mod brief;
pub mod channel;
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
pub mod queue;
mod reaper;
pub mod report;
mod settle;
mod stage;
pub mod supervisor;
mod terminal;
pub mod work;

pub use folder::{Lifeline, RunFolder, TaskFolder};
pub use settle::end;
pub use terminal::USUAL_SIZE;
