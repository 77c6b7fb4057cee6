use crate::cli::page::{BOLD, DIM, Page};
use crate::plugin::Manifest;
use crate::text::one_line;

/// What the user grants by installing a plugin.
pub fn grants(page: &mut Page, manifest: &Manifest, digest: &str) {
    let version = one_line(manifest.version.as_deref().unwrap_or_default(), 40);
    page.styled(BOLD, format!("{} {version}", manifest.name).trim_end()).line("");
    page.styled(DIM, &format!("sha256 {digest}")).line("");
    for task in &manifest.tasks {
        let reads =
            if task.reads.is_empty() { "nothing".into() } else { format!("{:?}", task.reads) };
        page.gap().line(&format!("Task {}: {}", task.id, one_line(&task.label, 100)));
        page.line(&format!("  authority: {}", task.authority))
            .line(&format!("  the plugin reads: {reads}"));
    }
    if !manifest.tasks.is_empty() {
        page.gap().line(
            "It writes instructions for an agent, and that agent can read the whole project.",
        );
    }
    for exporter in &manifest.exporters {
        page.gap().line(&format!(
            "Exporter {}: reads the task that you export, and writes to the folder that you name",
            exporter.format
        ));
    }
}
