//! What the user grants by installing a plugin, in plain words.

use crate::base::text::{self, one_line};
use crate::cli::page::{BOLD, DIM, Page};
use crate::manage::plugins::Offer;
use crate::model::Authority;
use crate::plugin::{Manifest, Package};

/// A long diff must not scroll the grants out of sight, so it comes first and is cut.
const MAX_DIFF_LINES: usize = 60;

pub fn offers(page: &mut Page, offers: &[&Offer]) {
    for Offer { package, source, replaces, .. } in offers {
        if let Some((_, Some(old))) = replaces
            && let Some(old) = text_of(old)
            && let Some(new) = text_of(package)
        {
            page.heading(&format!("Changes to {}", package.label));
            super::data::diff(page, &text::changed_lines(&old, &new), 2, MAX_DIFF_LINES);
        }
        summary(page.gap(), package, &source.to_string());
        if let Some((old, _)) = replaces {
            page.gap().line(&format!(
                "It replaces sha256 {:.12}, from {}.",
                old.digest,
                one_line(&old.source.to_string(), 300)
            ));
            let changed = text::changed_lines(&grants(&old.manifest), &grants(&package.manifest));
            if changed.is_empty() {
                page.line("What it may do is unchanged.");
            } else {
                page.styled(BOLD, "What it may do has changed:").line("");
                super::data::diff(page, &changed, 2, usize::MAX);
            }
        }
    }
    if offers.iter().any(|offer| !offer.package.manifest.tasks.is_empty()) {
        page.gap()
            .line("A task's plugin instructs an agent, and that agent can read the whole project.");
    }
    page.gap();
}

pub fn summary(page: &mut Page, package: &Package, source: &str) {
    let manifest = &package.manifest;
    let version = one_line(manifest.version.as_deref().unwrap_or_default(), 40);
    page.styled(BOLD, format!("{} {version}", manifest.name).trim_end()).line("");
    page.styled(DIM, &format!("{}\nsha256 {}", one_line(source, 300), package.digest)).line("");
    page.gap().text(&grants(manifest));
}

pub fn text_of(package: &Package) -> Option<String> {
    if !package.is_task_file() {
        return None;
    }
    Some(text::decode(&package.bytes).ok()?.replace("\r\n", "\n"))
}

fn grants(manifest: &Manifest) -> String {
    let mut text = String::new();
    for task in &manifest.tasks {
        let reads = if task.reads.is_empty() {
            "no file".into()
        } else {
            format!("{:?}, and the git log", task.reads)
        };
        let authority = task.authority;
        text += &format!("Task {}: {}\n", task.id, one_line(&task.label, 100));
        text += &format!("  authority: {authority}, so its agent {}\n", power(authority));
        text += &format!("  network: {}\n  the plugin reads: {reads}\n", task.network);
    }
    for exporter in &manifest.exporters {
        let power = "reads a task that you export, and writes in the folder that you name";
        text += &format!("Exporter {}: {power}\n", exporter.format);
    }
    text
}

fn power(authority: Authority) -> &'static str {
    match authority {
        Authority::Research => "changes nothing",
        Authority::Edit => "can change files in your working tree",
        Authority::Branch | Authority::Commit => "can add a branch to your repository",
        Authority::Push => "can add a branch and have it pushed",
    }
}
