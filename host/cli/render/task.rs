use anstyle::Style;
use jiff::Timestamp;
use serde_json::Value;

use super::{data, size, span};
use crate::base::text::{one_line, shell_word};
use crate::cli::page::{BOLD, CYAN, DIM, GREEN, Page, RED, YELLOW, cell};
use crate::model::{Artifact, Body, Part, PartKind, RunPhase, State, Task, TaskResult, Usage};

const TAIL_LINES: usize = 12;
const ARTIFACTS_SHOWN: usize = 10;

pub fn state_style(state: State) -> Style {
    match state {
        State::Completed => GREEN,
        State::Failed | State::Rejected => RED,
        State::InputRequired | State::AuthRequired => YELLOW,
        State::Submitted | State::Working => CYAN,
        State::Cancelled | State::Unknown => DIM,
    }
}

pub fn headline(page: &mut Page, task: &Task) {
    page.styled(state_style(task.state()).bold(), task.state().into());
    if let Some(title) = &task.title {
        page.text("  ").styled(BOLD, title);
    }
    let until = if task.state().is_at_rest() { task.updated_at } else { Timestamp::now() };
    let facts = format!(
        "task {} · {} · {}",
        one_line(&task.id, 200),
        task.agent,
        span(task.created_at, until)
    );
    page.line("").styled(DIM, &facts).line("");
}

/// What a person wants to read when a task ends.
pub fn result(
    page: &mut Page,
    TaskResult { task, artifacts, result }: &TaskResult,
    with_parts: bool,
) {
    headline(page, task);
    if let Some(summary) = task.summary() {
        page.gap().indented(0, summary);
    } else if let Some(notice) = task.limit_notice() {
        page.gap().line(&notice);
    } else if let Some(progress) = &task.details.progress
        && !task.state().is_at_rest()
    {
        let now: Vec<_> = progress.step.iter().chain(&progress.note).map(String::as_str).collect();
        page.gap().line(&now.join(": "));
    }
    if let Some(url) = task.url() {
        page.gap().line(url);
    }
    if let Some(result) = result {
        data::outline(page.gap(), result, 0);
    }
    if with_parts && task.is_remote() {
        // A remote agent's answer is usually in its artifacts.
        let answers =
            artifacts.iter().filter(|artifact| result.is_none() || artifact.id != Artifact::RESULT);
        let is_readable =
            |part: &Part| part.kind != PartKind::Raw && matches!(part.body, Body::Bytes(_));
        for artifact in
            answers.take(ARTIFACTS_SHOWN).filter(|artifact| artifact.parts.iter().all(is_readable))
        {
            parts(page.gap(), &artifact.parts);
        }
    }
    work(page, task);
    for note in &task.details.notes {
        page.gap().styled(DIM, "note: ").line(note);
    }
    if !task.details.refused_hosts.is_empty() {
        let hosts = serde_json::json!(task.details.refused_hosts);
        page.gap().styled(YELLOW, "refused: ").line(&task.details.refused_hosts.join(", "));
        page.line(&format!(
            "To allow any of them, list it in config.toml:\n  [agents.{}]\n  hosts = {hosts}",
            task.agent
        ));
    }
    if let Some(settled) = task.settled() {
        for warning in &settled.warnings {
            page.gap().styled(YELLOW, "warning: ").line(warning);
        }
        let tail = task.runs.last().and_then(|run| run.tail.as_deref());
        let tail: Vec<_> = tail.unwrap_or_default().trim_end().lines().collect();
        if task.state() == State::Failed && !tail.is_empty() {
            page.heading("Last output")
                .indented(2, &tail[tail.len().saturating_sub(TAIL_LINES)..].join("\n"));
        }
    }
    if !artifacts.is_empty() {
        artifact_table(page.gap(), &artifacts[..artifacts.len().min(ARTIFACTS_SHOWN)]);
        if artifacts.len() > ARTIFACTS_SHOWN {
            page.line(&format!("and {} more", artifacts.len() - ARTIFACTS_SHOWN));
        }
        let id = shell_word(&task.id);
        page.styled(DIM, &format!("errand task artifact export {id} --output-dir out")).line("");
    }
}

/// Where a task's changes are.
pub fn work(page: &mut Page, task: &Task) {
    let work = task.work();
    let id = &task.id;
    if let Some(branch) = &work.branch {
        let pushed = work
            .pushed_to
            .as_ref()
            .map(|remote| format!(", pushed to {remote}"))
            .unwrap_or_default();
        page.gap().text("Branch ").styled(BOLD, branch).line(&pushed);
    }
    if work.applied {
        page.gap().line("Its changes are in your working tree.");
    }
    if let Some(saved) = &work.saved_ref {
        page.gap();
        if !task.summary().is_some_and(|summary| summary.contains(saved)) {
            page.line(&format!("Its work is kept on {saved}."));
        }
        page.styled(DIM, &format!("errand task diff {id}")).line("");
        if task.live_run().is_none() {
            page.styled(DIM, &format!("errand task apply {id}")).line("");
        }
    }
    if !work.kept_refs.is_empty() {
        page.gap()
            .line("Work that is not part of its result is kept on:")
            .indented(2, &work.kept_refs.join("\n"));
    }
}

pub fn parts(page: &mut Page, parts: &[Part]) {
    for part in parts {
        match (part.kind, (part.kind != PartKind::Raw).then(|| part.content()).flatten()) {
            (PartKind::Data, Some(data)) => page.line(&format!("{data:#}")),
            (_, Some(Value::String(text))) => page.line(text.strip_suffix('\n').unwrap_or(&text)),
            _ => {
                let kind = one_line(part.media_type.as_deref().unwrap_or(part.kind.into()), 60);
                page.styled(
                    DIM,
                    &format!(
                        "[{} of {kind}; `errand task artifact save` writes it to a file]",
                        size(part.body.size())
                    ),
                )
                .line("")
            }
        };
    }
}

pub fn facts(page: &mut Page, task: &Task) {
    let time = |time: Timestamp| Some(format!("{time:.0}"));
    let stated =
        if task.details.authority_enforced == Some(false) { " (stated, not enforced)" } else { "" };
    let facts = [
        ("definition", task.details.definition.clone()),
        ("authority", task.details.authority.map(|authority| format!("{authority}{stated}"))),
        ("project", task.project.as_ref().map(|project| project.display().to_string())),
        ("context", task.context_id.clone()),
        ("network", task.details.network.as_ref().map(ToString::to_string)),
        (
            "agent",
            task.details.agent_version.as_ref().map(|version| format!("{} {version}", task.agent)),
        ),
        ("usage", task.details.usage.map(usage)),
        ("base", task.work().base_commit.clone()),
        ("result", task.work().result_commit.clone()),
        ("passed", task.work().check.as_ref().map(|check| one_line(check, 200))),
        ("retried by", task.details.retried_by.clone()),
        ("links", (!task.links.is_empty()).then(|| task.links.join(" "))),
        ("created", time(task.created_at)),
        ("updated", time(task.updated_at)),
    ];
    let facts = facts.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?)));
    let runs = task.runs.iter().enumerate().map(|(index, run)| {
        let how = match &run.phase {
            RunPhase::Settled(settled) => {
                one_line(settled.reason.as_deref().unwrap_or("completed"), 100)
            }
            RunPhase::Running { supervisor_pid } => {
                format!("running under supervisor {supervisor_pid}")
            }
            phase => <&str>::from(phase).replace('_', " "),
        };
        (format!("run {}", index + 1), how)
    });
    page.gap().table(&[], facts.chain(runs).map(|(name, value)| vec![(DIM, name), cell(value)]));
}

fn usage(usage: Usage) -> String {
    let count = |tokens: Option<u64>| tokens.map_or("unknown".into(), |tokens| tokens.to_string());
    let cost = usage.cost_usd.map_or("unknown".into(), |cost| format!("${cost:.4}"));
    format!(
        "tokens in {}, out {}; cost {cost}{}",
        count(usage.input_tokens),
        count(usage.output_tokens),
        if usage.estimated { " (partly estimated)" } else { "" }
    )
}

/// How each task of a batch ended.
pub fn outcomes(page: &mut Page, tasks: &[Task]) {
    let rows = tasks.iter().map(|task| {
        let project =
            task.project.as_ref().and_then(|project| project.file_name()).unwrap_or_default();
        let said = task.work().branch.as_deref().or(task.summary()).or(task.title.as_deref());
        let state = (state_style(task.state()), task.state().to_string());
        vec![
            cell(&task.id),
            state,
            cell(project.to_string_lossy()),
            cell(one_line(said.unwrap_or_default(), 100)),
        ]
    });
    page.table(&["TASK", "STATE", "PROJECT", "RESULT"], rows);
}

pub fn table(page: &mut Page, tasks: &[Task]) {
    let now = Timestamp::now();
    let rows = tasks.iter().map(|task| {
        let title = task.title.as_deref().or(task.summary()).unwrap_or_default();
        let state = (state_style(task.state()), task.state().to_string());
        vec![
            cell(&task.id),
            state,
            cell(&task.agent),
            cell(span(task.created_at, now)),
            cell(one_line(title, 60)),
            (
                DIM,
                if task.limit_notice().is_some() { "(waits for a usage limit)" } else { "" }.into(),
            ),
        ]
    });
    page.table(&["TASK", "STATE", "AGENT", "AGE", "TITLE"], rows);
}

pub fn artifact_table(page: &mut Page, artifacts: &[Artifact]) {
    let rows = artifacts.iter().map(|artifact| {
        let kinds = artifact
            .parts
            .iter()
            .map(|part| part.media_type.as_deref().unwrap_or(part.kind.into()));
        let mut kinds: Vec<_> = kinds.collect();
        kinds.dedup();
        let name = artifact
            .name
            .as_ref()
            .filter(|name| **name != artifact.id)
            .map(|name| format!(" ({name})"));
        let id = format!("{}{}", artifact.id, name.unwrap_or_default());
        vec![cell(id), cell(size(artifact.size())), cell(one_line(&kinds.join(", "), 60))]
    });
    page.table(&["ARTIFACT", "SIZE", "TYPE"], rows);
}
