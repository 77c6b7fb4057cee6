//! Local runs: the supervisor, its terminal, the agent's reports, and settlement.

pub mod brief;
pub mod channel;
mod command;
pub mod echo;
mod folder;
mod linux;
pub mod log;
pub mod mcp;
mod outputs;
mod reaper;
pub mod report;
mod settle;
mod start;
pub mod supervisor;
mod terminal;

pub use folder::RunFolder;
pub use linux::raise_file_limit;
pub use settle::{end, recover};
pub use start::start;
