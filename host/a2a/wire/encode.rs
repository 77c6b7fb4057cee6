//! Writes what errand sends, in either version.

use serde_json::{Map, Value, json};

use crate::a2a::Version;
use crate::base::error::{Code, Result};
use crate::model::{Part, PartKind, State};

/// A message from the user.
#[derive(Clone, Default)]
pub struct Outgoing {
    pub id: String,
    pub parts: Vec<Part>,
    pub context_id: Option<String>,
    pub task_id: Option<String>,
    pub reference_task_ids: Vec<String>,
    pub metadata: Map<String, Value>,
    pub accepted_output_modes: Vec<String>,
}

impl Outgoing {
    /// The parameters of a send. The agent is asked for the task at once, so that a cut cannot lose
    /// it.
    pub fn params(&self, version: Version, extensions: &[String]) -> Result<Value> {
        let parts = self.parts.iter().map(|each| match version {
            Version::V1_0 => Ok(part(each)),
            Version::V0_3 => part_0_3(each),
        });
        let mut message = without_empty(json!({
            "kind": (version == Version::V0_3).then_some("message"),
            "messageId": self.id,
            "role": if version == Version::V1_0 { "ROLE_USER" } else { "user" },
            "contextId": self.context_id,
            "taskId": self.task_id,
            "referenceTaskIds": self.reference_task_ids,
            "extensions": extensions,
            "metadata": self.metadata,
        }));
        message["parts"] = parts.collect::<Result<_>>()?;
        let mut configuration =
            without_empty(json!({"acceptedOutputModes": self.accepted_output_modes}));
        match version {
            Version::V1_0 => configuration["returnImmediately"] = true.into(),
            Version::V0_3 => configuration["blocking"] = false.into(),
        }
        Ok(Value::from_iter([("message", message), ("configuration", configuration)]))
    }
}

/// The body must be loaded.
pub fn part(part: &Part) -> Value {
    let mut wire = without_empty(json!({
        "filename": part.filename,
        "mediaType": part.media_type,
        "metadata": part.metadata,
    }));
    wire[<&str>::from(part.kind)] = part.content().unwrap_or_default();
    wire
}

fn part_0_3(part: &Part) -> Result<Value> {
    let content = part.content().unwrap_or_default();
    let mut about = without_empty(json!({"name": part.filename, "mimeType": part.media_type}));
    let (kind, content) = match part.kind {
        PartKind::Data if !content.is_object() => {
            return Err(Code::InvalidInput
                .error("this agent speaks A2A 0.3, where a data part must be a JSON object"));
        }
        PartKind::Text | PartKind::Data => (part.kind.into(), content),
        PartKind::Raw | PartKind::Url => {
            about[if part.kind == PartKind::Raw { "bytes" } else { "uri" }] = content;
            ("file", about.take())
        }
    };
    // Text has no name or type of its own in 0.3, so they go in its metadata.
    let mut wire =
        without_empty(json!({"kind": kind, "metadata": part.metadata.as_ref().unwrap_or(&about)}));
    wire[kind] = content;
    Ok(wire)
}

pub fn state_name(state: State) -> String {
    match state {
        State::Cancelled => "TASK_STATE_CANCELED".into(),
        State::Unknown => "TASK_STATE_UNSPECIFIED".into(),
        _ => format!("TASK_STATE_{}", state.to_string().to_uppercase().replace('-', "_")),
    }
}

/// Drops the fields that are null or empty, as ProtoJSON does.
pub fn without_empty(mut object: Value) -> Value {
    if let Value::Object(fields) = &mut object {
        fields.retain(|_, field| !field.is_null() && *field != json!([]) && *field != json!({}));
    }
    object
}
