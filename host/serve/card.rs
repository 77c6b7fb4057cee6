//! The agent card: each definition that a caller may run is a skill.

use serde_json::{Value, json};

use super::Offering;
use crate::a2a::wire::without_empty;
use crate::app::Errand;
use crate::base::error::Result;
use crate::plugin::{Fields, TaskSpec};

/// The extension whose parameters hold each skill's schemas, since a skill has no field for them.
const SCHEMAS_EXTENSION: &str = "urn:errand:definitions";

/// A field that would let a caller read a file of the server's, or choose a command for it.
pub fn is_server_side(field: &Value) -> bool {
    field["format"] == "file" || field["format"] == "command"
}

/// The fields that a caller may set, or `None` if it cannot run this definition.
fn callers_fields(task: &TaskSpec, offering: &Offering) -> Option<Fields> {
    let (closed, open): (Vec<_>, Vec<_>) =
        task.input.0.clone().into_iter().partition(|(_, field)| is_server_side(field));
    let can_run = task.authority <= offering.max_authority
        && closed.iter().all(|(_, field)| field.get("default").is_some());
    // A definition with nothing but such fields, like fix-ci, has nothing left to work from.
    (can_run && (closed.is_empty() || !open.is_empty())).then(|| Fields(open.into_iter().collect()))
}

/// All but the interfaces, whose address depends on the caller.
pub fn card(errand: &Errand, offering: &Offering) -> Result<Value> {
    let (mut skills, mut schemas) = (Vec::new(), json!({}));
    for task in errand.catalog.definitions()?.iter().map(|definition| definition.spec) {
        let Some(fields) = callers_fields(task, offering) else { continue };
        let schema = fields.schema();
        let about = task.description.as_ref().unwrap_or(&task.label);
        skills.push(json!({
            "id": task.id,
            "name": task.label,
            "description": format!("{about} Its payload has this JSON Schema: {schema}"),
            "tags": [task.authority],
            "examples": [json!({"definition": task.id, "payload": {}}).to_string()],
        }));
        schemas[&task.id] =
            without_empty(json!({"payloadSchema": schema, "resultSchema": task.result}));
    }
    Ok(json!({
        "name": "errand",
        "description": "Runs tasks on one project. Plain text is a question; a data part {\"definition\": ID, \"payload\": {…}} picks a skill.",
        "version": env!("CARGO_PKG_VERSION"),
        "capabilities": {
            "streaming": true,
            "extensions": [{"uri": SCHEMAS_EXTENSION, "description": "Each skill's payload and result schemas", "params": schemas}],
        },
        "securitySchemes": {"bearer": {"httpAuthSecurityScheme": {"scheme": "Bearer"}}},
        "securityRequirements": [{"schemes": {"bearer": {"list": []}}}],
        "defaultInputModes": ["text/plain", "application/json"],
        "defaultOutputModes": ["text/plain", "application/json"],
        "skills": skills,
    }))
}
