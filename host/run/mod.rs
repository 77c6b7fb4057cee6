//! A local run, from its workspace to its settlement. `supervisor` has the order of the steps.

mod after_settlement;
mod check;
mod check_trial;
mod command;
mod context;
mod conversation;
pub mod credentials;
mod driver;
mod executor;
mod finish;
mod model_access;
mod next_run;
mod outputs;
mod policy;
mod prepare;
mod recover;
mod reports;
mod sandbox;
pub mod saving;
mod settle;
mod short_tmp;
mod supervisor;
mod task_folder;

pub use after_settlement::{after_settlement, note_hook_failure, tidy_task};
pub use context::workspace_project;
pub use conversation::pass_conversation_on;
pub use policy::needs;
pub use recover::recover;
pub use supervisor::supervise;
pub use task_folder::TaskFolder;
