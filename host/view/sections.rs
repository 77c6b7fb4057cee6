//! Groups of fields that both forms have. What is not known, or is empty, is left out.

use std::path::Path;

use jiff::Timestamp;
use serde::Serialize;

use crate::model::{
    Authority, Cause, Exit, Network, Outcome, Progress, Run, State, Step, Task, Usage, Work,
};

#[derive(Serialize)]
pub struct Heading<'a> {
    id: &'a str,
    agent: &'a str,
    context_id: Option<&'a str>,
    state: State,
    title: Option<&'a str>,
    summary: Option<&'a str>,
    created_at: Timestamp,
    updated_at: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    project: Option<&'a Path>,
}

impl<'a> From<&'a Task> for Heading<'a> {
    fn from(task: &'a Task) -> Self {
        Self {
            id: &task.id,
            agent: &task.agent,
            context_id: task.context_id.as_deref(),
            state: task.state(),
            title: task.title.as_deref(),
            summary: task.summary(),
            created_at: task.created_at,
            updated_at: task.updated_at,
            project: task.project.as_deref(),
        }
    }
}

#[derive(Serialize)]
pub struct Facts<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    definition: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    authority: Option<Authority>,
    #[serde(skip_serializing_if = "Option::is_none")]
    authority_enforced: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    icon: Option<&'a str>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    tags: &'a [String],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    steps: &'a [Step],
    #[serde(skip_serializing_if = "Option::is_none")]
    progress: Option<&'a Progress>,
    #[serde(skip_serializing_if = "Option::is_none")]
    url: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    network: Option<&'a Network>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    refused_hosts: &'a [String],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    notes: &'a [String],
    #[serde(skip_serializing_if = "Option::is_none")]
    agent_version: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    session: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    usage: Option<Usage>,
    #[serde(skip_serializing_if = "Option::is_none")]
    retried_by: Option<&'a str>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    links: &'a [String],
}

impl<'a> From<&'a Task> for Facts<'a> {
    fn from(task: &'a Task) -> Self {
        let details = &task.details;
        Self {
            definition: details.definition.as_deref(),
            authority: details.authority,
            authority_enforced: details.authority_enforced,
            description: details.description.as_deref(),
            icon: details.icon.as_deref(),
            tags: &details.tags,
            steps: &details.steps,
            progress: details.progress.as_ref(),
            url: task.url(),
            network: details.network.as_ref(),
            refused_hosts: &details.refused_hosts,
            notes: &details.notes,
            agent_version: details.agent_version.as_deref(),
            session: details.session.as_deref(),
            usage: details.usage,
            retried_by: details.retried_by.as_deref(),
            links: &task.links,
        }
    }
}

#[derive(Serialize)]
pub struct Changes<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    start_commit: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    base_commit: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    result_commit: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    saved_ref: Option<&'a str>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    kept_refs: &'a [String],
    #[serde(skip_serializing_if = "Option::is_none")]
    check: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    checked_commit: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    branch: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    branch_commit: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pushed_to: Option<&'a str>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    applied: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    unfinished: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    unsaved: bool,
}

impl<'a> From<&'a Work> for Changes<'a> {
    fn from(work: &'a Work) -> Self {
        Self {
            start_commit: work.start_commit.as_deref(),
            base_commit: work.base_commit.as_deref(),
            result_commit: work.result_commit.as_deref(),
            saved_ref: work.saved_ref.as_deref(),
            kept_refs: &work.kept_refs,
            check: work.check.as_deref(),
            checked_commit: work.checked_commit.as_deref(),
            branch: work.branch.as_deref(),
            branch_commit: work.branch_commit.as_deref(),
            pushed_to: work.pushed_to.as_deref(),
            applied: work.applied,
            unfinished: work.unfinished,
            unsaved: work.unsaved,
        }
    }
}

/// Its outcome and reason are null until it has settled.
#[derive(Serialize)]
pub struct RunRecord<'a> {
    id: &'a str,
    started_at: Timestamp,
    outcome: Option<Outcome>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cause: Option<Cause>,
    reason: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    ended_at: Option<Timestamp>,
    #[serde(flatten)]
    exit: Exit,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    warnings: &'a [String],
    #[serde(skip_serializing_if = "Option::is_none")]
    tail: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    queued: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    waits_until: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    supervisor_pid: Option<u32>,
}

impl<'a> From<&'a Run> for RunRecord<'a> {
    fn from(run: &'a Run) -> Self {
        let settled = run.phase.settled();
        Self {
            id: &run.id,
            started_at: run.started_at,
            outcome: settled.map(|settled| settled.cause.outcome()),
            cause: settled.map(|settled| settled.cause),
            reason: settled.and_then(|settled| settled.reason.as_deref()),
            ended_at: settled.map(|settled| settled.ended_at),
            exit: settled.map(|settled| settled.exit).unwrap_or_default(),
            warnings: settled.map_or(&[], |settled| &settled.warnings),
            tail: run.tail.as_deref(),
            queued: settled.is_none().then(|| run.phase.waiter().is_some()),
            waits_until: run.waits_until,
            supervisor_pid: run.phase.supervisor_pid(),
        }
    }
}
