//! Tasks and launches as `--json` has them. `docs/tasks.md` describes the fields.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Serialize;
use serde_json::Value;

use super::sections::{Changes, Facts, Heading, RunRecord};
use crate::model::{self, Artifact, Authority, Network, PluginRef, RunOptions, Start, Step};

#[derive(Serialize)]
pub struct Task<'a> {
    #[serde(flatten)]
    heading: Heading<'a>,
    #[serde(flatten)]
    facts: Facts<'a>,
    #[serde(flatten)]
    changes: Changes<'a>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    runs: Vec<Run<'a>>,
}

#[derive(Serialize)]
struct Run<'a> {
    #[serde(flatten)]
    record: RunRecord<'a>,
    phase: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    result_commit: Option<&'a str>,
}

pub fn task(task: &model::Task) -> Task<'_> {
    let runs = task.runs.iter().map(|run| Run {
        record: run.into(),
        phase: (&run.phase).into(),
        result_commit: run.work.result_commit.as_deref(),
    });
    Task {
        heading: task.into(),
        facts: task.into(),
        changes: task.work().into(),
        runs: runs.collect(),
    }
}

pub fn tasks(tasks: &[model::Task]) -> Vec<Task<'_>> {
    tasks.iter().map(task).collect()
}

#[derive(Serialize)]
pub struct TaskResult<'a> {
    task: Task<'a>,
    artifacts: &'a [Artifact],
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<&'a Value>,
}

pub fn result(result: &model::TaskResult) -> TaskResult<'_> {
    TaskResult {
        task: task(&result.task),
        artifacts: &result.artifacts,
        result: result.result.as_ref(),
    }
}

#[derive(Serialize)]
pub struct Launch<'a> {
    definition: &'a str,
    plugin: &'a PluginRef,
    title: &'a str,
    icon: Option<&'a str>,
    payload: &'a Value,
    text: Option<&'a str>,
    /// Empty until it is built.
    brief: &'a str,
    files_read: &'a [String],
    links: &'a [String],
    notes: &'a [String],
    authority: Authority,
    network: &'a Network,
    steps: &'a [Step],
    result_schema: Option<&'a Value>,
    project: &'a Path,
    /// Null for the working tree.
    commit: Option<&'a str>,
    base: Option<&'a str>,
    workdir: Option<&'a str>,
    vars: &'a BTreeMap<String, String>,
    setup: Option<&'a str>,
    check: Option<&'a str>,
    options: &'a RunOptions,
}

pub fn launch(launch: &model::Launch) -> Launch<'_> {
    Launch {
        definition: &launch.definition,
        plugin: &launch.plugin,
        title: &launch.title,
        icon: launch.icon.as_deref(),
        payload: &launch.payload,
        text: launch.text.as_deref(),
        brief: launch.brief.text().unwrap_or_default(),
        files_read: &launch.files_read,
        links: &launch.links,
        notes: &launch.notes,
        authority: launch.authority,
        network: &launch.network,
        steps: &launch.steps,
        result_schema: launch.result_schema.as_ref(),
        project: &launch.project,
        commit: match &launch.start {
            Start::WorkingTree(_) => None,
            Start::Head(snapshot) | Start::Commit(snapshot) => Some(&snapshot.commit),
        },
        base: launch.base.as_deref(),
        workdir: launch.workdir.as_deref(),
        vars: &launch.vars,
        setup: launch.setup.as_deref(),
        check: launch.check.as_deref(),
        options: &launch.options,
    }
}
