use clap::Args;
use serde_json::json;

use crate::app::Errand;
use crate::base::error::Result;
use crate::cli::args::{CallArgs, TasksArg};
use crate::cli::output::Output;
use crate::cli::render;
use crate::tasks::RemoteCancel;
use crate::view;

/// Cancel tasks, and wait until their processes are gone
#[derive(Args)]
#[command(after_help = "Example:\n  errand task cancel last")]
pub struct Cancel {
    #[command(flatten)]
    tasks: TasksArg,
    /// Give up a remote task here, without telling its agent
    #[arg(long)]
    local: bool,
    #[command(flatten)]
    call: CallArgs,
}

impl Cancel {
    pub async fn run(self, errand: &mut Errand, output: &Output) -> Result<()> {
        let errand = self.call.apply(errand);
        let keys = self.tasks.keys(errand, self.local).await?;
        let how = if self.local { RemoteCancel::GiveUp } else { RemoteCancel::AskAgent };
        if self.tasks.is_single() {
            let task = errand.cancel_one(keys[0], how).await?;
            return output.result(
                "task_cancel",
                &json!({"task": view::json::task(&task)}),
                |page| render::task::headline(page, &task),
            );
        }
        let tasks = errand.cancel(&keys, how).await?;
        output.result("task_cancel", &json!({"tasks": view::json::tasks(&tasks)}), |page| {
            render::task::table(page, &tasks)
        })
    }
}
