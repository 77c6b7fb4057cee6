use std::io::IsTerminal;

use clap::Args;
use serde_json::json;

use crate::app::Errand;
use crate::base::error::Result;
use crate::cli::args::TaskArg;
use crate::cli::output::{Mode, Output};
use crate::cli::render;
use crate::tasks;

/// Show the changes that a task has made, also while it runs
#[derive(Args)]
#[command(after_help = "Example:\n  errand task diff last")]
pub struct Diff {
    #[command(flatten)]
    task: TaskArg,
}

impl Diff {
    pub async fn run(self, errand: &Errand, output: &Output) -> Result<()> {
        let tasks::Diff { task, patch, base_commit } = errand.diff(self.task.key(errand)?).await?;
        let text = String::from_utf8_lossy(&patch);
        // A pipe gets the exact bytes, for `git apply`, unless a pager could pass an escape on.
        let has_escapes =
            text.contains(|c: char| c == '\x1b' || ('\u{80}'..='\u{9f}').contains(&c));
        if output.mode == Mode::Human && !std::io::stdout().is_terminal() && !has_escapes {
            return output.bytes(&patch);
        }
        let data = json!({
            "task_id": task.id,
            "base_commit": base_commit,
            "result_commit": task.work().result_commit,
            "diff": text,
        });
        output.result("task_diff", &data, |page| render::data::diff(page, &text, 0, usize::MAX))
    }
}
