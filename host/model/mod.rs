//! Tasks, runs, artifacts, and the rules by which they change. Nothing here does I/O.
//!
//! Where a type derives `Deserialize`, that is the form in which the store keeps it, so renaming a
//! field needs a migration. What `--json` and plugins get is in `view`.

mod artifact;
mod authority;
mod ending;
mod event;
mod filter;
mod journal;
mod launch;
pub mod lifecycle;
mod message;
mod network;
mod recipe;
mod run;
mod snapshot;
mod state;
mod sync_state;
mod task;
mod update;
mod usage;
mod work;

pub use artifact::{Artifact, Body, Part, PartKind};
pub use authority::Authority;
pub use ending::{Cause, Ending, Exit, FinalReport, Outcome};
pub use event::{Event, EventType};
pub use filter::{EventFilter, ServedFilter, TaskFilter};
pub use launch::{
    Brief, Conversation, Failing, KeptFile, Launch, PluginRef, RunOptions, ShellCommand,
};
pub use lifecycle::{NewRun, RunTrigger, Trigger};
pub use message::Message;
pub use network::{HostPattern, Network};
pub use recipe::{Cli, HomeFile, LineRule, McpServer, Recipe};
pub use run::{Pause, Run, RunLimits, RunPhase, RunSpec, Settings, Settled};
pub use snapshot::{Snapshot, Start};
pub use state::State;
pub use sync_state::SyncState;
pub use task::{Details, Naming, Progress, Step, Task, TaskKey, TaskPhase, TaskResult};
pub use update::{Change, Entries, Update};
pub use usage::{Budget, Price, Tokens, Usage, UsageGroup, UsageTotal};
pub use work::{Saved, Work, WorkChange};

/// A new id for a task, run or context: short enough to read, and random enough never to repeat.
pub fn new_id() -> String {
    let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
    format!("{:016x}", high ^ low)
}
