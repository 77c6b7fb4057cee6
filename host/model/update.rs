use std::time::Duration;

use serde_json::Value;
use serde_json::value::RawValue;

use super::{
    Artifact, Ending, EventType, Message, Naming, Progress, RunSpec, Settled, State, SyncState,
};

/// Something that happened to a task. Its changes and its journal entries are stored together.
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
    Status {
        state: State,
        summary: Option<String>,
    },
    Name(Naming),
    Progress(Progress),
    /// Merged into the task's details. A null field removes one.
    Facts(Value),
    /// Creates or replaces an artifact.
    Artifact(Artifact),
    /// Adds parts to an artifact, which is created if it is new.
    Append(Artifact),
    Message(Message),
    Link(String),
    Context(String),
    /// The whole task, as its agent sent it.
    Raw(Box<RawValue>),
    SyncState(SyncState),
    RunQueued {
        run: String,
        spec: Box<RunSpec>,
        waiter: String,
        delay: Duration,
    },
    RunChecked {
        run: String,
    },
    RunStarted {
        run: String,
        supervisor_pid: u32,
    },
    RunEnding {
        run: String,
        ending: Ending,
    },
    RunSettled {
        run: String,
        settled: Settled,
    },
}
