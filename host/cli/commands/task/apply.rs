use clap::Args;
use serde_json::json;

use crate::app::Errand;
use crate::base::error::Result;
use crate::cli::args::TaskArg;
use crate::cli::output::Output;
use crate::cli::render;
use crate::tasks::ApplyTo;
use crate::view;

/// Bring in a task's saved changes: to the working tree for edit authority, and else to a branch
#[derive(Args)]
#[command(after_help = "Example:\n  errand task diff last && errand task apply last")]
pub struct Apply {
    #[command(flatten)]
    task: TaskArg,
    /// Merge them into the working tree, whatever the task's authority
    #[arg(long)]
    worktree: bool,
    /// The same, and where lines conflict, write both sides between markers
    #[arg(long)]
    markers: bool,
}

impl Apply {
    pub async fn run(self, errand: &Errand, output: &Output) -> Result<()> {
        let to = if self.markers {
            ApplyTo::WorkingTreeWithMarkers
        } else if self.worktree {
            ApplyTo::WorkingTree
        } else {
            ApplyTo::ItsOwnPlace
        };
        let task = errand.apply(self.task.key(errand)?, to).await?;
        output.result("task_apply", &json!({"task": view::json::task(&task)}), |page| {
            render::task::work(page, &task)
        })
    }
}
