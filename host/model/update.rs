use serde_json::Value;
use serde_json::value::RawValue;

use super::{Artifact, Ending, EventType, Naming, Progress, Recipe, Settled, State};

/// Something that happened to a task. Its changes and its journal entry are stored together.
#[derive(Debug)]
pub struct Update {
    pub event: EventType,
    /// Already free of credentials.
    pub payload: Box<RawValue>,
    pub changes: Vec<Change>,
}

impl Update {
    pub fn new(event: EventType, payload: &Value, changes: Vec<Change>) -> Self {
        let payload = serde_json::value::to_raw_value(payload).unwrap_or_default();
        Self { event, payload, changes }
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
    Url(String),
    /// Creates or replaces an artifact.
    Artifact(Artifact),
    RunCreated {
        run: String,
        recipe: Box<Recipe>,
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
