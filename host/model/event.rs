use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::value::RawValue;
use strum::{Display, EnumIter, EnumString, IntoStaticStr};

/// One entry in the append-only journal.
#[derive(Clone, Debug, Serialize)]
pub struct Event {
    pub sequence: i64,
    #[serde(rename = "type")]
    pub kind: EventType,
    pub created_at: Timestamp,
    pub agent: Arc<str>,
    pub task_id: Option<Arc<str>>,
    pub context_id: Option<Arc<str>>,
    pub payload: Box<RawValue>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumIter, EnumString, IntoStaticStr)]
pub enum EventType {
    #[strum(serialize = "task.submitted")]
    TaskSubmitted,
    /// Cancelled while no run was working on it.
    #[strum(serialize = "task.cancelled")]
    TaskCancelled,
    #[strum(serialize = "task.replied")]
    TaskReplied,
    #[strum(serialize = "task.retried")]
    TaskRetried,
    /// Work that its run could not save has now been saved.
    #[strum(serialize = "task.saved")]
    TaskSaved,
    #[strum(serialize = "task.applied")]
    TaskApplied,
    /// The brief of a task that waited for others has been built.
    #[strum(serialize = "run.briefed")]
    RunBriefed,
    #[strum(serialize = "run.launched")]
    RunLaunched,
    #[strum(serialize = "run.named")]
    RunNamed,
    #[strum(serialize = "run.progress")]
    RunProgress,
    /// The model has answered a call.
    #[strum(serialize = "run.usage")]
    RunUsage,
    /// The run's ending is known, and its processes are being stopped.
    #[strum(serialize = "run.ending")]
    RunEnding,
    /// The user cancelled a run that already had an ending.
    #[strum(serialize = "run.cancel_requested")]
    RunCancelRequested,
    #[strum(serialize = "run.checked_out")]
    RunCheckedOut,
    #[strum(serialize = "run.host_refused")]
    RunHostRefused,
    /// Only errand 0.1.0 wrote it, where it could not limit the network.
    #[strum(serialize = "run.network_open")]
    RunNetworkOpen,
    /// Something that the user should know about the run's workspace.
    #[strum(serialize = "run.noted")]
    RunNoted,
    /// The command that the task is to make pass is being run, before the agent.
    #[strum(serialize = "run.reproducing")]
    RunReproducing,
    /// The agent's work is in the user's repository.
    #[strum(serialize = "run.saved")]
    RunSaved,
    #[strum(serialize = "run.checking")]
    RunChecking,
    /// The work is saved and has passed its check.
    #[strum(serialize = "run.delivering")]
    RunDelivering,
    #[strum(serialize = "run.settled")]
    RunSettled,
    /// The user's `on_settled` command failed.
    #[strum(serialize = "task.hook_failed")]
    TaskHookFailed,
    /// A message is about to leave. Nothing is sent before this is stored.
    #[strum(serialize = "a2a.message.sent")]
    MessageSent,
    /// An agent answered with a message and no task.
    #[strum(serialize = "a2a.message.received")]
    MessageReceived,
    /// A caller of `errand serve` started the task.
    #[strum(serialize = "a2a.message.served")]
    MessageServed,
    #[strum(serialize = "a2a.task.updated")]
    TaskUpdated,
    #[strum(serialize = "a2a.stream.task")]
    StreamTask,
    #[strum(serialize = "a2a.stream.status")]
    StreamStatus,
    #[strum(serialize = "a2a.stream.message")]
    StreamMessage,
    #[strum(serialize = "a2a.stream.artifact")]
    StreamArtifact,
    /// A frame of a kind that errand does not know.
    #[strum(serialize = "a2a.stream.unknown")]
    StreamUnknown,
}

impl Serialize for EventType {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.into())
    }
}
