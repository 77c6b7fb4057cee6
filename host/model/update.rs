//! The changes that can be made to a task. Only `RemoteStatus` moves its phase, by way of the lifecycle.

use serde_json::Value;
use serde_json::value::RawValue;

use super::{
    Artifact, EventType, Launch, Message, Naming, Network, Progress, State, SyncState, Usage,
    WorkChange,
};

/// Changes with a journal entry in an agent's own words. They are stored together.
#[derive(Debug)]
pub struct Update {
    pub entries: Entries,
    pub changes: Vec<Change>,
}

impl Update {
    pub fn new(event: EventType, payload: &Value, changes: Vec<Change>) -> Self {
        Self { entries: Entries::one(event, payload.to_string()), changes }
    }
}

/// Journal entries of one type, in a row. A stream's chunks come in thousands, and are stored so.
#[derive(Debug)]
pub struct Entries {
    pub event: EventType,
    /// One JSON payload a line, already free of credentials.
    pub lines: String,
    pub count: i64,
}

impl Entries {
    /// `payload` is JSON with no line break.
    pub fn one(event: EventType, payload: String) -> Self {
        Self { event, lines: payload, count: 1 }
    }

    pub fn push(&mut self, payload: &str) {
        self.lines.push('\n');
        self.lines.push_str(payload);
        self.count += 1;
    }
}

#[derive(Debug)]
pub enum Change {
    /// Gives a task its launch, or replaces one whose brief had yet to be built.
    Launch(Box<Launch>),
    Name(Naming),
    Progress(Progress),
    /// errand itself is running `command`, which the user is shown as `label`.
    Activity {
        label: &'static str,
        command: String,
    },
    Confinement {
        is_enforced: bool,
        network: Network,
    },
    AgentVersion(Option<String>),
    /// The agent's own id for its conversation, or `None` if that cannot be resumed.
    Session(Option<String>),
    /// All that the latest run has used so far, and the id of the budget that it counts against.
    Usage(Usage, Option<String>),
    ConversationUsage(Usage),
    /// Added to what the user should know.
    Notes(Vec<String>),
    RefusedHost(String),
    RetriedBy(String),
    /// To the work of the latest run.
    Work(WorkChange),
    /// The end of what the latest run's terminal showed.
    Tail(String),
    /// Creates or replaces an artifact. That of a local task belongs to its latest run.
    Artifact(Artifact),
    /// Adds parts to an artifact, which is created if it is new.
    Append(Artifact),
    Message(Message),
    Link(String),
    Context(String),
    /// A remote agent's word. It counts unless the task has finished.
    RemoteStatus {
        state: State,
        summary: Option<String>,
    },
    /// The whole task, as its agent sent it.
    Raw(Box<RawValue>),
    SyncState(SyncState),
}
