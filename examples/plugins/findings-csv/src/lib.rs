//! Exports a review's findings as CSV.

use errand_sdk::{Export, Failure, Result, parse};
use serde::Deserialize;

errand_sdk::exporter!(export);

#[derive(Deserialize)]
struct Options {
    header: bool,
}

#[derive(Deserialize)]
struct Review {
    findings: Vec<Finding>,
}

#[derive(Deserialize)]
struct Finding {
    path: String,
    /// A2A agents may send any number as a double.
    line: f64,
    severity: String,
    body: String,
}

fn export(Export { options, task, output, .. }: &Export) -> Result<()> {
    let Options { header } = parse(options)?;
    let result = task.parts().flatten().find(|(_, part)| part.artifact_id == "result");
    let (index, _) = result.ok_or_else(|| Failure::not_applicable("the task has no result"))?;
    let Review { findings } = parse(&task.open(index)?.text(u64::MAX)?)?;

    let names = header.then(|| ["severity", "path", "line", "body"].map(String::from));
    let rows =
        findings.into_iter().map(|one| [one.severity, one.path, one.line.to_string(), one.body]);
    let mut csv = csv::Writer::from_writer(Vec::new());
    for row in names.into_iter().chain(rows) {
        csv.write_record(row.map(as_text)).expect("writing to memory");
    }
    output.create("findings.csv")?.write(&csv.into_inner().expect("writing to memory"))
}

/// A spreadsheet would run a cell that starts like a formula.
fn as_text(cell: String) -> String {
    if cell.starts_with(['=', '+', '-', '@', '\t', '\r']) { format!("'{cell}") } else { cell }
}
