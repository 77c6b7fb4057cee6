//! The agent card: each definition that a caller may run is a skill.

use serde_json::{Value, json};

use crate::a2a::wire::without_empty;
use crate::app::Errand;
use crate::base::error::Result;
use crate::submit::CallerPolicy;

/// The extension whose parameters hold each skill's schemas, since a skill has no field for them.
const SCHEMAS_EXTENSION: &str = "urn:errand:definitions";

/// All but the interfaces, whose address depends on the caller.
pub fn card(errand: &Errand, policy: &CallerPolicy) -> Result<Value> {
    let mut skills = Vec::new();
    let mut schemas = json!({});
    for task in errand.catalog.definitions()?.iter().map(|definition| definition.spec) {
        let Some(fields) = policy.open_fields(task) else { continue };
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
