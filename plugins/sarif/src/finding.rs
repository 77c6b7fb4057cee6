//! Findings as SARIF results, with one rule for each severity.

use errand_report::text::visible;
use errand_report::{Finding, Severity};
use serde_json::{Value, json};

use crate::location::relative_uri;

pub fn rule(severity: Severity) -> Value {
    let name = severity.name();
    let meaning = match severity {
        Severity::Critical => "Loses data, opens a security hole, or breaks the main use.",
        Severity::High => "Wrong in a case that users will meet.",
        Severity::Medium => "Wrong in a rare case, or a real risk with no test.",
        Severity::Low => "A small improvement that is worth making.",
        Severity::Info => "A question or remark that needs no change.",
        Severity::Unrated => "The agent gave no known severity.",
    };
    json!({
        "id": rule_id(severity),
        "shortDescription": {"text": format!("Review finding ({name})")},
        "fullDescription": {"text": meaning},
        "help": {"text": format!("{meaning} An AI agent reported this; check it against the code.")},
        "defaultConfiguration": {"level": level(severity)},
    })
}

pub fn result(finding: &Finding, project: Option<&str>) -> Value {
    let body = Some(finding.body.trim()).filter(|body| !body.is_empty());
    let body = body.unwrap_or("The agent gave no description.");
    // GitHub refuses a result with no location, so a stray one goes on the project's root.
    let (uri, line, text) = match relative_uri(&finding.path, project) {
        Some(uri) => (uri, finding.line, body.into()),
        None if finding.path.is_empty() => (".".into(), None, body.into()),
        None => (".".into(), None, format!("{}: {body}", finding.place())),
    };
    json!({
        "ruleId": rule_id(finding.severity),
        "ruleIndex": finding.severity as usize,
        "level": level(finding.severity),
        "message": {"text": literal(&text)},
        "locations": [{"physicalLocation": {
            "artifactLocation": {"uri": uri, "uriBaseId": "%SRCROOT%"},
            "region": {"startLine": line.unwrap_or(1)},
        }}],
    })
}

fn rule_id(severity: Severity) -> String {
    format!("errand/{}", severity.name())
}

fn level(severity: Severity) -> &'static str {
    match severity {
        Severity::Critical | Severity::High => "error",
        Severity::Medium | Severity::Unrated => "warning",
        Severity::Low | Severity::Info => "note",
    }
}

/// Even in a plain message, SARIF reads `{0}` as a placeholder and `[a](b)` as a link.
fn literal(text: &str) -> String {
    let text = visible(text).replace('{', "{{").replace('}', "}}");
    if !text.contains("](") {
        return text;
    }
    text.replace('\\', r"\\").replace('[', r"\[").replace(']', r"\]")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_holds_no_placeholder_or_link() {
        assert_eq!(literal("a[0] {0}"), "a[0] {{0}}");
        assert_eq!(literal(r"\[a](1)"), r"\\\[a\](1)");
    }
}
