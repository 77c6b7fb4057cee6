//! The `html` exporter: one page that runs no script and loads nothing.

mod artifacts;
mod diff;
mod escape;
mod pieces;
mod sections;

use errand_report::{Summary, Timeline, Writer, findings_if_any};
use errand_sdk::{Export, Result, parse};

use artifacts::Artifacts;
use escape::Text;

errand_sdk::exporter!(export);

const STYLE: &str = include_str!("style.css");
const POLICY: &str = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; \
                      style-src-attr 'none'; base-uri 'none'; form-action 'none'";

fn export(Export { task, output, options, .. }: &Export) -> Result<()> {
    let summary: Summary = parse(&task.summary())?;
    let findings = findings_if_any(task)?;
    let mut page = Writer::create(output, "report.html")?;
    write_head(&mut page, &summary.heading());
    sections::header(&mut page, &summary, findings.as_deref(), task.part_count());
    page.push("<main>\n");
    sections::passages(&mut page, &summary);
    sections::facts(&mut page, &summary);
    if let Some(findings) = &findings {
        sections::findings(&mut page, findings);
    }
    if task.part_count() > 0 {
        Artifacts::new(&mut page, &parse(options)?, &summary).write(task, findings.is_some())?;
    }
    sections::timeline(&mut page, &Timeline::of(task)?);
    page.push("</main>\n<footer>Exported by errand.</footer>\n</body></html>\n");
    page.finish()
}

fn write_head(page: &mut Writer, title: &str) {
    write!(
        page,
        r#"<!doctype html>
<html lang="en"><head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{POLICY}">
<meta http-equiv="x-dns-prefetch-control" content="off">
<meta name="referrer" content="no-referrer">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{}</title>
<style>
{STYLE}</style>
</head><body>
"#,
        Text(title),
    );
}
