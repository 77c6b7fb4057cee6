//! The parts of the page other than artifacts.

use errand_report::text::{date_and_time, number};
use errand_report::{Finding, PassageKind, Shown, Summary, Timeline, Writer};

use crate::escape::{Code, Text};

pub fn header(page: &mut Writer, summary: &Summary, findings: Option<&[Finding]>, parts: u32) {
    let kind = summary.definition.as_deref().unwrap_or("task");
    write!(page, "<header><p class=byline>{} ", State(&summary.state));
    write!(page, "<span>{} · {}</span></p>", Text(kind), Text(&summary.agent));
    write!(page, "<h1 dir=auto>{}</h1>", Text(&summary.heading()));
    if let Some(description) = &summary.description {
        write!(page, "<p class=lead dir=auto>{}</p>", Text(description));
    }
    page.push("<nav><a href=#summary>Summary</a>");
    if let Some(findings) = findings {
        write!(page, "<a href=#findings>Findings <b>{}</b></a>", number(findings.len() as u64));
    }
    if parts > 0 {
        write!(page, "<a href=#artifacts>Artifacts <b>{}</b></a>", number(parts.into()));
    }
    page.push("<a href=#timeline>Timeline</a></nav></header>\n");
}

pub fn passages(page: &mut Writer, summary: &Summary) {
    page.push("<section id=summary>");
    for passage in summary.passages() {
        let (tag, attributes) = match passage.kind {
            PassageKind::Prose => ("p", "class=prose dir=auto"),
            PassageKind::Warning => ("p", "class=\"prose card warning\""),
            PassageKind::Output => ("pre", "class=card tabindex=0"),
        };
        let (heading, text) = (passage.heading, Text(&passage.text));
        write!(page, "<h2>{heading}</h2><{tag} {attributes}>{text}</{tag}>");
    }
    page.push("</section>\n");
}

pub fn facts(page: &mut Writer, summary: &Summary) {
    page.push("<aside><h2>Facts</h2><dl class=card>");
    for fact in errand_report::facts(summary) {
        write!(page, "<div><dt>{}</dt>", fact.label);
        for value in &fact.values {
            match fact.shown {
                Shown::AsWords => write!(page, "<dd>{}</dd>", Text(value)),
                Shown::AsCode => write!(page, "<dd>{}</dd>", Code(value)),
            }
        }
        page.push("</div>");
    }
    page.push("</dl></aside>\n");
}

pub fn findings(page: &mut Writer, findings: &[Finding]) {
    page.push("<section id=findings><h2>Findings</h2>");
    let groups = || findings.chunk_by(|a, b| a.severity == b.severity);
    if findings.is_empty() {
        page.push("<p class=\"card clear\">The agent reported no findings.</p>");
    } else {
        page.push("<p class=tally>");
        for group in groups() {
            let (name, count) = (group[0].severity.name(), number(group.len() as u64));
            write!(page, "<a class={name} href=#{name}><b>{count}</b> {name}</a>");
        }
        page.push("</p>");
    }
    for group in groups() {
        let name = group[0].severity.name();
        write!(page, "<div id={name} class={name}>");
        for finding in group {
            writeln!(
                page,
                "<article class=\"card finding\"><h3><span class=pill>{name}</span> \
                 <code>{}</code></h3><p class=prose dir=auto>{}</p></article>",
                Text(&finding.place()),
                Text(finding.body.trim_end()),
            );
        }
        page.push("</div>");
    }
    page.push("</section>\n");
}

pub fn timeline(page: &mut Writer, timeline: &Timeline) {
    page.push("<section id=timeline><h2>Timeline</h2>");
    if let Some(note) = timeline.note {
        write!(page, "<p class=muted>{note}</p>");
    }
    let days = timeline
        .events
        .chunk_by(|a, b| date_and_time(&a.created_at).0 == date_and_time(&b.created_at).0);
    for day in days {
        write!(page, "<h3>{}, UTC</h3><ol>", Text(date_and_time(&day[0].created_at).0));
        for event in day {
            let (time, label) = (Text(date_and_time(&event.created_at).1), Text(event.label()));
            write!(page, "<li><time>{time}</time><div><b>{label}</b>");
            if let Some(state) = &event.state {
                write!(page, " {}", State(state));
            }
            if let Some(text) = &event.text {
                write!(page, " <span dir=auto>{}</span>", Text(text));
            }
            page.push("</div></li>\n");
        }
        page.push("</ol>");
    }
    page.push("</section>\n");
}

struct State<'a>(&'a str);

impl std::fmt::Display for State<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let tone = match self.0 {
            "completed" => "clear",
            "failed" | "rejected" => "critical",
            "input-required" | "auth-required" => "medium",
            "submitted" | "working" => "low",
            _ => "info",
        };
        write!(f, "<span class=\"pill {tone}\">{}</span>", Text(self.0))
    }
}
