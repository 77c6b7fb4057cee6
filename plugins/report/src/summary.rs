//! The task, as the host describes it.

use serde::Deserialize;
use serde_json::{Map, Value};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Summary {
    pub id: String,
    pub agent: String,
    pub agent_version: Option<String>,
    pub state: String,
    pub title: Option<String>,
    pub description: Option<String>,
    pub summary: Option<String>,
    pub text: Option<String>,
    pub payload: Option<Map<String, Value>>,
    pub created_at: String,
    pub updated_at: String,
    pub project: Option<String>,
    pub definition: Option<String>,
    pub authority: Option<String>,
    pub authority_enforced: Option<bool>,
    pub branch: Option<String>,
    pub saved_ref: Option<String>,
    pub base_commit: Option<String>,
    pub result_commit: Option<String>,
    pub url: Option<String>,
    pub usage: Option<Usage>,
    pub tags: Option<Vec<String>>,
    pub links: Option<Vec<String>>,
    pub refused_hosts: Option<Vec<String>>,
    pub runs: Vec<Run>,
}

/// `None` is unknown, which is not zero.
#[derive(Deserialize)]
pub struct Usage {
    pub input_tokens: Option<f64>,
    pub output_tokens: Option<f64>,
    pub cost_usd: Option<f64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Run {
    pub ended_at: Option<String>,
    pub warnings: Vec<String>,
    pub tail: Option<String>,
}

/// A stretch of prose or terminal output under its own heading.
pub struct Passage {
    pub heading: &'static str,
    pub text: String,
    pub kind: PassageKind,
}

#[derive(Clone, Copy)]
pub enum PassageKind {
    Prose,
    Warning,
    Output,
}

impl Summary {
    pub fn heading(&self) -> String {
        filled(&self.title).map_or_else(|| format!("Task {}", self.id), String::from)
    }

    /// What a report opens with.
    pub fn passages(&self) -> Vec<Passage> {
        use PassageKind::{Output, Prose, Warning};
        let warnings: Vec<_> = self.runs.iter().flat_map(|run| run.warnings.clone()).collect();
        // A failed agent often left no report, so its last words are the only explanation.
        let tail = self.runs.last().filter(|_| self.state == "failed");
        let passages = [
            ("Summary", filled(&self.summary).or(Some("The agent has given no summary.")), Prose),
            ("Request", filled(&self.text), Prose),
            ("Warnings", Some(&*warnings.join("\n")).filter(|text| !text.is_empty()), Warning),
            ("Last output", tail.and_then(|run| filled(&run.tail)), Output),
        ]
        .map(|(heading, text, kind)| Some(Passage { heading, text: text?.into(), kind }));
        passages.into_iter().flatten().collect()
    }
}

fn filled(text: &Option<String>) -> Option<&str> {
    text.as_deref().map(str::trim_end).filter(|text| !text.is_empty())
}
