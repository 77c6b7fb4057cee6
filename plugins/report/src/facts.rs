//! The short facts about a task, each with a label.

use serde_json::Value;

use crate::summary::{Summary, Usage};
use crate::text::{date_and_time, number, time_between};

pub struct Fact {
    pub label: &'static str,
    pub values: Vec<String>,
    pub shown: Shown,
}

#[derive(Clone, Copy)]
pub enum Shown {
    AsWords,
    /// An id, a path or an address.
    AsCode,
}

/// Only the facts that the task has.
pub fn facts(task: &Summary) -> Vec<Fact> {
    use Shown::{AsCode, AsWords};
    let one = |value: &Option<String>| Vec::from_iter(value.clone());
    let list = |values: &Option<Vec<String>>| values.clone().unwrap_or_default();
    let agent = format!("{} {}", task.agent, task.agent_version.as_deref().unwrap_or_default());
    let (date, time) = date_and_time(&task.created_at);
    let facts = [
        ("Task", vec![task.id.clone()], AsCode),
        ("State", vec![task.state.clone()], AsWords),
        ("Definition", one(&task.definition), AsWords),
        ("Agent", vec![agent.trim_end().into()], AsWords),
        ("Authority", one(&authority(task)), AsWords),
        ("Started", vec![format!("{date} {time} UTC")], AsWords),
        ("Duration", one(&duration(task)), AsWords),
        ("Project", one(&task.project), AsCode),
        ("Payload", payload(task), AsCode),
        ("Branch", one(&task.branch), AsCode),
        ("Saved ref", one(&task.saved_ref), AsCode),
        ("Base commit", one(&task.base_commit), AsCode),
        ("Result commit", one(&task.result_commit), AsCode),
        ("URL", one(&task.url), AsCode),
        ("Links", list(&task.links), AsCode),
        ("Tags", list(&task.tags), AsWords),
        ("Tokens", one(&task.usage.as_ref().map(tokens)), AsWords),
        ("Cost", one(&task.usage.as_ref().map(cost)), AsWords),
        ("Refused hosts", list(&task.refused_hosts), AsCode),
    ];
    let facts = facts.into_iter().map(|(label, values, shown)| Fact { label, values, shown });
    facts.filter(|fact| fact.values.iter().any(|value| !value.is_empty())).collect()
}

fn authority(task: &Summary) -> Option<String> {
    let note = match task.authority_enforced {
        Some(true) => " (enforced)",
        Some(false) => " (stated, not enforced)",
        None => "",
    };
    Some(format!("{}{note}", task.authority.as_ref()?))
}

fn duration(task: &Summary) -> Option<String> {
    let end = match task.runs.last() {
        Some(run) => run.ended_at.as_ref()?,
        None if matches!(task.state.as_str(), "submitted" | "working") => return None,
        None => &task.updated_at,
    };
    time_between(&task.created_at, end)
}

fn payload(task: &Summary) -> Vec<String> {
    let given = task.payload.iter().flatten().filter(|(_, value)| *value != "");
    let field = |(name, value): (&String, &Value)| match value {
        Value::String(text) => format!("{name}={text}"),
        other => format!("{name}={other}"),
    };
    given.map(field).collect()
}

fn tokens(usage: &Usage) -> String {
    let count = |count: Option<f64>| count.map_or("unknown".into(), |count| number(count as u64));
    format!("{} in, {} out", count(usage.input_tokens), count(usage.output_tokens))
}

fn cost(usage: &Usage) -> String {
    match usage.cost_usd {
        None => "unknown".into(),
        Some(cost) if cost > 0.0 && cost < 0.01 => format!("${cost:.4}"),
        Some(cost) => format!("${cost:.2}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(summary: &str) -> Vec<String> {
        let facts = facts(&serde_json::from_str(summary).unwrap());
        facts.iter().map(|fact| format!("{}: {}", fact.label, fact.values.join(" "))).collect()
    }

    #[test]
    fn optional_facts_appear_when_present() {
        let lines = lines(
            r#"{"agent": "bot", "agent_version": "2.1", "branch": "b", "saved_ref": "refs/x",
            "base_commit": "c1", "result_commit": "c2", "links": ["pr:7", "task:t"], "url": "u",
            "usage": {"input_tokens": 1200, "output_tokens": null, "cost_usd": null},
            "refused_hosts": ["example.com"]}"#,
        );
        for wanted in [
            "Agent: bot 2.1",
            "Branch: b",
            "Saved ref: refs/x",
            "Base commit: c1",
            "Result commit: c2",
            "Links: pr:7 task:t",
            "URL: u",
            "Tokens: 1,200 in, unknown out",
            "Cost: unknown",
            "Refused hosts: example.com",
        ] {
            assert!(lines.contains(&wanted.into()), "{wanted} is not in {lines:?}");
        }
    }

    #[test]
    fn absent_facts_are_left_out() {
        let summary = r#"{"id": "t", "state": "working", "created_at": "2026-01-02T03:04:05.6Z",
            "links": null, "usage": null, "refused_hosts": []}"#;
        assert_eq!(
            lines(summary),
            ["Task: t", "State: working", "Started: 2026-01-02 03:04:05 UTC"]
        );
    }
}
