use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Subcommand;
use serde_json::json;

use crate::app::Errand;
use crate::base::duration;
use crate::base::error::{IoContext, Result};
use crate::cli::output::Output;
use crate::cli::render;
use crate::disk::home;
use crate::{git, view};

#[derive(Subcommand)]
pub enum Project {
    /// Cancel the project's running, queued and blocked tasks; their work is kept
    #[command(after_help = "Example:\n  errand project close")]
    Close {
        #[arg(default_value = ".")]
        dir: PathBuf,
    },
    /// Remove spare checkouts and old tasks; unsaved or unapplied work stays
    #[command(after_help = "Example:\n  errand project clean --older-than 7d --dry-run")]
    Clean {
        #[arg(default_value = ".")]
        dir: PathBuf,
        /// Clean every project, and tasks that belong to none
        #[arg(long, conflicts_with = "dir")]
        all: bool,
        /// Remove tasks that ended at least this long ago
        #[arg(long, value_name = "DURATION", default_value = "30d", value_parser = duration::parse)]
        older_than: Duration,
        /// Only show what would be removed
        #[arg(long)]
        dry_run: bool,
    },
}

/// A project's tasks outlive its folder.
fn root(dir: &Path) -> Result<PathBuf> {
    if dir.exists() {
        git::project_root(dir)
    } else {
        Ok(home::resolve(&std::path::absolute(dir).cannot_at("find", dir)?))
    }
}

impl Project {
    pub async fn run(self, errand: &Errand, output: &Output) -> Result<()> {
        match self {
            Self::Close { dir } => {
                let tasks = errand.close_project(&root(&dir)?).await?;
                output.result(
                    "project_close",
                    &json!({"tasks": view::json::tasks(&tasks)}),
                    |page| match &tasks[..] {
                        [] => _ = page.line("The project has no open task."),
                        tasks => render::task::table(page, tasks),
                    },
                )
            }
            Self::Clean { dir, all, older_than, dry_run } => {
                let cleaned = errand.clean(
                    (!all).then(|| root(&dir)).transpose()?.as_deref(),
                    older_than,
                    dry_run,
                )?;
                let mut data = json!(cleaned);
                data["dry_run"] = dry_run.into();
                output.result("project_clean", &data, |page| {
                    let verb = if dry_run { "Would remove" } else { "Removed" };
                    if dry_run {
                        for checkout in &cleaned.checkouts {
                            page.line(&format!("checkout {}", checkout.display()));
                        }
                        for task in &cleaned.tasks {
                            page.line(&format!("task {task}"));
                        }
                    }
                    page.line(&format!(
                        "{verb} checkouts: {}; tasks: {}.",
                        cleaned.checkouts.len(),
                        cleaned.tasks.len()
                    ));
                    for kept in &cleaned.kept {
                        page.line(&format!("Kept {}: {}.", kept.task, kept.reason));
                    }
                })
            }
        }
    }
}
