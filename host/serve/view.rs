//! A stored task as A2A has it. No path of the server's and no terminal output is part of that.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::a2a::wire::{self, without_empty};
use crate::app::Errand;
use crate::base::error::Result;
use crate::model::{Artifact, Body, Message, Part, State, Task, TaskKey};

/// Of one answer. It leaves room for base64 within what errand's own client takes.
pub const MAX_ARTIFACT_BYTES: u64 = 32 << 20;
/// Of one answer. A2A lets a server give fewer messages than were asked for.
pub const MAX_HISTORY_BYTES: usize = 16 << 20;

#[derive(Clone, Copy)]
pub struct Extent {
    pub history: Option<usize>,
    pub history_bytes: usize,
    /// `None` leaves artifacts out.
    pub artifact_bytes: Option<u64>,
}

impl Extent {
    pub fn whole(history: Option<usize>) -> Self {
        Self { history, history_bytes: MAX_HISTORY_BYTES, artifact_bytes: Some(MAX_ARTIFACT_BYTES) }
    }
}

pub fn task(errand: &Errand, key: TaskKey, extent: Extent) -> Result<Value> {
    errand.at_one_moment(|| read_task(errand, key, extent))
}

fn read_task(errand: &Errand, key: TaskKey, extent: Extent) -> Result<Value> {
    let task = errand.task(key)?;
    let history = newest_within(errand.history(key, extent.history)?, extent.history_bytes);
    let metadata = json!({
        "title": task.title,
        "definition": task.details.definition,
        "branch": task.work().branch,
        "url": task.url(),
    });
    let mut wire = without_empty(json!({
        "id": task.id,
        "contextId": task.context_id,
        "status": current_status(errand, &task)?,
        "history": history.iter().map(|said| message(&task, said)).collect::<Vec<_>>(),
        "metadata": without_empty(metadata),
    }));
    if let Some(mut budget) = extent.artifact_bytes {
        let artifacts = errand.artifacts(key, None)?.into_iter();
        wire["artifacts"] =
            artifacts.map(|one| artifact(errand, one, &mut budget)).collect::<Result<_>>()?;
    }
    Ok(wire)
}

fn newest_within(mut history: Vec<Message>, bytes: usize) -> Vec<Message> {
    let mut total = 0;
    let newest_left_out = history.iter().rposition(|said| {
        total += said.raw.as_ref().map_or(said.text.len(), |raw| raw.get().len());
        total > bytes
    });
    history.split_off(newest_left_out.map_or(0, |index| index + 1))
}

pub fn current_status(errand: &Errand, task: &Task) -> Result<Value> {
    if !task.state().is_at_rest() {
        let progress = task.details.progress.as_ref();
        let text = progress.and_then(|now| now.note.as_deref().or(now.step.as_deref()));
        return Ok(status(task, task.state(), task.updated_at, text));
    }
    let mut status = status(task, task.state(), task.updated_at, task.summary());
    // The agent's last words keep one id, so that a caller does not store them twice.
    let last = errand.history(task.key, Some(1))?.pop();
    if let Some(last) =
        last.filter(|last| last.role == "agent" && Some(last.text.as_str()) == task.summary())
    {
        status["message"] = message(task, &last);
    }
    Ok(status)
}

pub fn status(task: &Task, state: State, time: Timestamp, text: Option<&str>) -> Value {
    let said = text.map(|text| Message {
        id: format!("{}-{}", task.id, time.as_microsecond()),
        ..Message::local("agent", text)
    });
    without_empty(
        json!({"state": wire::state_name(state), "timestamp": time, "message": said.map(|said| message(task, &said))}),
    )
}

fn message(task: &Task, said: &Message) -> Value {
    let role = if said.role == "user" { "ROLE_USER" } else { "ROLE_AGENT" };
    let parts = said
        .raw
        .as_ref()
        .and_then(|raw| wire::message(raw).ok())
        .map_or_else(|| vec![Part::text(&said.text)], |said| said.parts);
    let parts: Vec<_> = parts.iter().map(wire::part).collect();
    json!({"messageId": said.id, "taskId": task.id, "contextId": task.context_id, "role": role, "parts": parts})
}

/// A part that `budget` cannot hold is replaced by one that says so.
pub fn artifact(errand: &Errand, artifact: Artifact, budget: &mut u64) -> Result<Value> {
    let part = |part: Part| {
        let Some(left) = budget.checked_sub(part.body.size()) else {
            let note = "too large to send; the server's owner can export it";
            return Ok(
                json!({"data": {"omitted": note, "filename": part.filename, "size": part.body.size()}}),
            );
        };
        *budget = left;
        Ok(wire::part(&Part { body: Body::Bytes(errand.read_body(&part.body)?), ..part }))
    };
    let mut wire = without_empty(json!({"artifactId": artifact.id, "name": artifact.name}));
    wire["parts"] = artifact.parts.into_iter().map(part).collect::<Result<_>>()?;
    Ok(wire)
}
