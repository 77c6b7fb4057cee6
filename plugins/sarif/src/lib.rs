//! The `sarif` exporter: a task's findings as SARIF 2.1.0.

mod finding;
mod location;

use errand_report::{Severity, Writer, findings};
use errand_sdk::{Export, Result, parse};
use serde_json::{Map, Value, json};

errand_sdk::exporter!(export);

const SCHEMA: &str =
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
/// GitHub refuses a run with more.
const MAX_RESULTS: usize = 25_000;
/// The file is made to be uploaded, so the request and the project's path stay out of it.
const TASK_FIELDS: &[&str] = &[
    "id",
    "title",
    "state",
    "definition",
    "agent",
    "agent_version",
    "branch",
    "saved_ref",
    "base_commit",
    "result_commit",
    "url",
    "links",
    "usage",
    "refused_hosts",
];

fn export(Export { task, output, .. }: &Export) -> Result<()> {
    let findings = findings(task)?;
    let mut summary: Map<String, Value> = parse(&task.summary())?;
    let project = summary.remove("project").unwrap_or_default();
    summary.retain(|name, value| TASK_FIELDS.contains(&name.as_str()) && !value.is_null());

    let rules = Severity::ALL.map(finding::rule);
    let mut run = json!({
        "tool": {"driver": {"name": "errand", "version": env!("CARGO_PKG_VERSION"), "rules": rules}},
        "invocations": [invocation(summary["state"] == "completed", findings.len())],
        "properties": {"task": summary},
    });
    let results = findings.iter().take(MAX_RESULTS);
    run["results"] = results.map(|found| finding::result(found, project.as_str())).collect();
    // Moved in, since `json!` would copy every result.
    let mut log = json!({"$schema": SCHEMA, "version": "2.1.0"});
    log["runs"] = vec![run].into();

    let mut file = Writer::create(output, "report.sarif")?;
    writeln!(file, "{log:#}");
    file.finish()
}

fn invocation(completed: bool, findings: usize) -> Value {
    let mut invocation = json!({"executionSuccessful": completed});
    if findings > MAX_RESULTS {
        let text =
            format!("Only the {MAX_RESULTS} most severe of {findings} findings are included.");
        invocation["toolExecutionNotifications"] =
            json!([{"level": "warning", "message": {"text": text}}]);
    }
    invocation
}
