//! Tasks as plugins get them. `docs/interface.md` describes the fields.
//!
//! A plugin outlives the errand that it was built for, so nothing here is ever renamed or removed.

use serde::Serialize;
use serde_json::{Value, json};

use super::sections::{Changes, Facts, Heading, RunRecord};
use crate::base::secrets::Secrets;
use crate::model::{self, Launch, TaskResult};

#[derive(Serialize)]
struct Task<'a> {
    #[serde(flatten)]
    heading: Heading<'a>,
    #[serde(flatten)]
    facts: Facts<'a>,
    #[serde(flatten)]
    changes: Changes<'a>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    runs: Vec<RunRecord<'a>>,
}

fn task(task: &model::Task) -> Task<'_> {
    let runs = task.runs.iter().map(Into::into).collect();
    Task { heading: task.into(), facts: task.into(), changes: task.work().into(), runs }
}

/// For `task.summary()` in an exporter.
pub fn summary(exported: &model::Task, launch: Option<Launch>) -> Value {
    let mut summary = json!(task(exported));
    if let Some(launch) = launch {
        summary["payload"] = launch.payload;
        summary["text"] = launch.text.into();
    }
    Secrets::from_environment().hide_in_json(&mut summary);
    summary
}

/// For `inputs.resolved` of a field that names a task.
pub fn earlier_task(earlier: &TaskResult) -> Value {
    let mut facts = json!({"task": task(&earlier.task), "artifacts": earlier.artifacts});
    if let Some(result) = &earlier.result {
        facts["result"] = result.clone();
    }
    facts
}
