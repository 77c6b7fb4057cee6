//! What happened to a task, in order.

use errand_sdk::{Result, Task, parse};
use serde::Deserialize;

/// The most that the host gives.
const MAX_EVENTS: usize = 1000;

pub struct Timeline {
    pub events: Vec<Event>,
    /// Says what is missing, if anything may be.
    pub note: Option<&'static str>,
}

#[derive(Deserialize)]
pub struct Event {
    #[serde(rename = "type")]
    kind: String,
    pub created_at: String,
    pub state: Option<String>,
    pub text: Option<String>,
}

impl Timeline {
    pub fn of(task: &Task) -> Result<Self> {
        let mut events: Vec<Event> = parse(&task.timeline())?;
        let note = (events.len() >= MAX_EVENTS)
            .then_some("Only the newest 1,000 events are shown; errand events list has them all.");
        // The settlement that follows says the same.
        events.retain(|event| event.kind != "run.ending");
        Ok(Self { events, note })
    }
}

impl Event {
    pub fn label(&self) -> &str {
        match self.kind.as_str() {
            "task.submitted" => "Submitted",
            "task.cancelled" => "Cancelled",
            "run.launched" => "Launched",
            "run.named" => "Named",
            "run.progress" => "Progress",
            "run.settled" => "Ended",
            "a2a.message.sent" => "Message sent",
            "a2a.message.received" | "a2a.stream.message" => "Message received",
            "a2a.task.updated" | "a2a.stream.task" | "a2a.stream.status" => "Status",
            other => other,
        }
    }
}
