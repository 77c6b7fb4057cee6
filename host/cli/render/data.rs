//! A JSON result as an outline. It goes by shape alone, so any definition's result reads well.

use serde_json::{Map, Value};

use crate::cli::page::{BOLD, CYAN, DIM, GREEN, PLAIN, Page, RED, YELLOW};

pub fn outline(page: &mut Page, value: &Value, indent: usize) {
    let margin = " ".repeat(indent);
    match value {
        Value::Object(fields) if finding(page, fields, indent) => {}
        Value::Object(fields) if !fields.is_empty() => {
            for (name, field) in fields {
                page.text(&margin).styled(BOLD, name);
                if let Some(text) = short(field) {
                    page.text(": ").line(&text);
                } else {
                    match field.as_array() {
                        Some(items) => page.line(&format!(" ({}):", items.len())),
                        None => page.line(":"),
                    };
                    outline(page, field, indent + 2);
                }
            }
        }
        Value::Array(items) if !items.is_empty() => {
            for item in items {
                if let Some(text) = short(item) {
                    page.text(&margin).text("- ").line(&text);
                } else {
                    outline(page, item, indent);
                    page.gap();
                }
            }
        }
        Value::String(text) => {
            page.indented(indent, text);
        }
        other => {
            page.indented(indent, &short(other).unwrap_or_default());
        }
    }
}

/// The value as one line, if it is that simple.
fn short(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => (!text.contains('\n')).then(|| text.clone()),
        Value::Array(items) => items.is_empty().then(|| "none".into()),
        Value::Object(fields) => fields.is_empty().then(|| "none".into()),
        other => Some(other.to_string()),
    }
}

/// Draws a remark on a place in a file as compilers do, if that is what `fields` are.
fn finding(page: &mut Page, fields: &Map<String, Value>, indent: usize) -> bool {
    let text = |name| fields.get(name).and_then(Value::as_str);
    let Some(path) = text("path") else { return false };
    let Some(line) = fields.get("line") else { return false };
    let Some(severity) = text("severity") else { return false };
    let Some(body) = text("body") else { return false };
    if fields.len() > 4 {
        return false;
    }
    let style = match severity {
        "critical" | "high" => RED.bold(),
        "medium" => YELLOW,
        _ => DIM,
    };
    page.text(&" ".repeat(indent))
        .styled(style, severity)
        .text(" ")
        .styled(CYAN, &format!("{path}:{line}"));
    page.line("").indented(indent + 2, body);
    true
}

pub fn diff(page: &mut Page, diff: &str, indent: usize, max_lines: usize) {
    for line in diff.lines().take(max_lines) {
        let style = match line.as_bytes().first() {
            Some(b'+') => GREEN,
            Some(b'-') => RED,
            _ => PLAIN,
        };
        page.text(&" ".repeat(indent)).styled(style, line).line("");
    }
    if let left @ 1.. = diff.lines().count().saturating_sub(max_lines) {
        page.styled(DIM, &format!("  and {left} more lines")).line("");
    }
}
