//! Findings, known by their shape, whichever definition or agent made them.

use errand_sdk::{Failure, Result, Task};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::text::size;

/// A result is parsed whole, so it must fit in memory several times over.
const MAX_RESULT_BYTES: u64 = 16 << 20;

#[derive(Deserialize)]
pub struct Finding {
    pub path: String,
    #[serde(default, deserialize_with = "line")]
    pub line: Option<u32>,
    #[serde(default, deserialize_with = "severity")]
    pub severity: Severity,
    pub body: String,
}

/// Most severe first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    Critical,
    High,
    Medium,
    Low,
    Info,
    #[default]
    Unrated,
}

impl Severity {
    pub const ALL: [Self; 6] =
        [Self::Critical, Self::High, Self::Medium, Self::Low, Self::Info, Self::Unrated];

    pub fn name(self) -> &'static str {
        ["critical", "high", "medium", "low", "info", "unrated"][self as usize]
    }
}

impl Finding {
    pub fn place(&self) -> String {
        self.line.map_or_else(|| self.path.clone(), |line| format!("{}:{line}", self.path))
    }
}

/// The findings in the artifact `result`, most severe first, or why there are none.
pub fn findings(task: &Task) -> Result<Vec<Finding>> {
    let mut why = "it has no artifact named result".to_owned();
    for entry in task.parts() {
        let (index, part) = entry?;
        if part.artifact_id != "result" {
            continue;
        }
        let body = task.open(index)?;
        if body.size() > MAX_RESULT_BYTES {
            why = format!("its result is larger than {}", size(MAX_RESULT_BYTES));
            continue;
        }
        match from_json(&body.text(MAX_RESULT_BYTES)?) {
            Ok(findings) => return Ok(findings),
            Err(error) => why = format!("its result has another shape ({error})"),
        }
    }
    Err(Failure::not_applicable(format!("the task has no findings to export: {why}")).with_hint(
        "a result needs `findings`, a list of {path, line, severity, body}, as `errand run review` \
         gives; --format html takes any task",
    ))
}

pub fn findings_if_any(task: &Task) -> Result<Option<Vec<Finding>>> {
    match findings(task) {
        Err(failure) if failure.code == "not-applicable" => Ok(None),
        found => found.map(Some),
    }
}

fn from_json(json: &str) -> serde_json::Result<Vec<Finding>> {
    #[derive(Deserialize)]
    struct Shape {
        findings: Vec<Finding>,
    }
    // Serde would also take a list for a struct.
    if !json.trim_start().starts_with('{') {
        return Err(serde::de::Error::custom("it is not a JSON object"));
    }
    let Shape { mut findings } = serde_json::from_str(json)?;
    findings.sort_by_key(|finding| finding.severity);
    Ok(findings)
}

/// A2A carries every number as a double, and nothing checks a remote agent's result.
fn line<'de, D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Option<u32>, D::Error> {
    let value = Value::deserialize(deserializer)?;
    let number = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok());
    Ok(number.filter(|line| (1.0..=f64::from(i32::MAX)).contains(line)).map(|line| line as u32))
}

fn severity<'de, D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Severity, D::Error> {
    let value = Value::deserialize(deserializer)?;
    let name = value.as_str().unwrap_or_default().trim();
    let known = Severity::ALL.into_iter().find(|known| known.name().eq_ignore_ascii_case(name));
    Ok(known.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn loose_lines_and_severities_are_taken_and_sorted() {
        let findings = from_json(
            r#"{"findings": [
                {"path": "a", "line": 0, "severity": "odd", "body": ""},
                {"path": "b", "line": 7.0, "severity": "low", "body": ""},
                {"path": "c", "line": "9", "severity": "HIGH", "body": ""},
                {"path": "d", "line": 1e30, "severity": null, "body": ""},
                {"path": "e", "body": ""}]}"#,
        );
        let places: Vec<_> = findings.unwrap().iter().map(Finding::place).collect();
        assert_eq!(places, ["c:9", "b:7", "a", "d", "e"]);
    }

    #[test]
    fn other_shapes_are_not_findings() {
        for json in ["{}", "[[]]", "text", r#"{"findings": ["a"]}"#, r#"{"findings": [{"id": 1}]}"#]
        {
            assert!(from_json(json).is_err(), "{json}");
        }
    }
}
