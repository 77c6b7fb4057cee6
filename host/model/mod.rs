//! Tasks, runs, artifacts and the updates that change them. Nothing here does I/O.

mod artifact;
mod authority;
mod event;
mod launch;
mod message;
mod network;
mod recipe;
mod run;
mod state;
mod sync_state;
mod task;
mod update;

pub use artifact::{Artifact, Body, Part, PartKind};
pub use authority::Authority;
pub use event::{Event, EventType};
pub use launch::{
    Failing, Launch, PluginRef, RunOptions, RunSpec, Settings, ShellCommand, Snapshot,
};
pub use message::Message;
pub use network::{HostPattern, Network};
pub use recipe::{HomeFile, LineRule, Recipe, Renewal};
pub use run::{Ending, Exit, Outcome, Run, Settled};
pub use state::State;
pub use sync_state::SyncState;
pub use task::{Details, Naming, Progress, Step, Task, TaskKey, Usage, Work};
pub use update::{Change, Entries, Update};

/// A new id for a task, run or context: short enough to read, and random enough never to repeat.
pub fn new_id() -> String {
    let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
    format!("{:016x}", high ^ low)
}
