//! A local run, from its workspace to its settlement.

pub mod brief;
mod check;
mod command;
mod context;
mod driver;
mod executor;
mod finish;
mod folder;
mod outputs;
mod policy;
mod prepare;
pub mod queue;
mod sandbox;
pub mod saving;
mod settle;
pub mod supervisor;

pub use context::workspace_project;
pub use folder::{Lifeline, RunFolder, TaskFolder};
pub use settle::{end, tidy_task};
