//! The `markdown` exporter: report.md, with what it cannot hold beside it.

mod artifacts;
mod escape;

use errand_report::text::date_and_time;
use errand_report::{
    Finding, PassageKind, Shown, Summary, Timeline, Writer, facts, findings_if_any,
};
use errand_sdk::{Export, Result, parse};

use escape::{code, fenced, inline, prose};

errand_sdk::exporter!(export);

fn export(export: &Export) -> Result<()> {
    let mut page = Writer::create(&export.output, "report.md")?;
    let summary = parse(&export.task.summary())?;
    write_opening(&mut page, &summary);
    write_facts(&mut page, &summary);
    if let Some(findings) = findings_if_any(&export.task)? {
        write_findings(&mut page, &findings);
    }
    artifacts::write(&mut page, export)?;
    write_timeline(&mut page, &Timeline::of(&export.task)?);
    page.finish()
}

fn write_opening(page: &mut Writer, summary: &Summary) {
    writeln!(page, "# {}", inline(&summary.heading()));
    if let Some(description) = &summary.description {
        write!(page, "\n{}\n", prose(description));
    }
    for passage in summary.passages() {
        let text = match passage.kind {
            PassageKind::Prose | PassageKind::Warning => prose(&passage.text),
            PassageKind::Output => fenced("text", &passage.text),
        };
        write!(page, "\n## {}\n\n{text}\n", passage.heading);
    }
}

fn write_facts(page: &mut Writer, summary: &Summary) {
    page.push("\n## Facts\n\n");
    for fact in facts(summary) {
        let escape = match fact.shown {
            Shown::AsWords => inline,
            Shown::AsCode => code,
        };
        let values: Vec<_> = fact.values.iter().map(|value| escape(value)).collect();
        writeln!(page, "- **{}:** {}", fact.label, values.join(", "));
    }
}

fn write_findings(page: &mut Writer, findings: &[Finding]) {
    page.push("\n## Findings\n");
    if findings.is_empty() {
        page.push("\nThe agent reported no findings.\n");
    }
    for (number, finding) in (1..).zip(findings) {
        let (severity, place) = (finding.severity.name(), code(&finding.place()));
        write!(page, "\n### {number}. {severity}: {place}\n\n{}\n", prose(&finding.body));
    }
}

fn write_timeline(page: &mut Writer, timeline: &Timeline) {
    page.push("\n## Timeline\n\n");
    if let Some(note) = timeline.note {
        write!(page, "{note}\n\n");
    }
    page.push("| Time (UTC) | Event | State | Detail |\n|---|---|---|---|\n");
    for event in &timeline.events {
        let (date, time) = date_and_time(&event.created_at);
        let [state, text] =
            [&event.state, &event.text].map(|cell| inline(cell.as_deref().unwrap_or_default()));
        writeln!(page, "| {date} {time} | {} | {state} | {text} |", inline(event.label()));
    }
}
