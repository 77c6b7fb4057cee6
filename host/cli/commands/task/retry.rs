use clap::Args;

use crate::app::Errand;
use crate::base::error::{Code, Result};
use crate::cli::args::{CallArgs, TasksArg};
use crate::cli::follow::{Following, Style};
use crate::cli::output::Output;
use crate::model::State;

/// Start a finished task again as a new one, or with --context, all that failed
#[derive(Args)]
#[command(after_help = "Example:\n  errand task retry last")]
pub struct Retry {
    #[command(flatten)]
    tasks: TasksArg,
    /// Start it and return at once
    #[arg(long)]
    detach: bool,
    #[command(flatten)]
    call: CallArgs,
}

impl Retry {
    pub async fn run(self, errand: &mut Errand, output: &Output) -> Result<()> {
        let errand = self.call.apply(errand);
        let (store, mut keys) = (errand.store()?, self.tasks.keys(errand, true).await?);
        if self.tasks.context.is_some() {
            keys.retain(|&key| matches!(store.state(key), Ok(State::Failed | State::Rejected)));
            if keys.is_empty() {
                return Err(Code::NotApplicable.error("no task of that context has failed"));
            }
        }
        let following = Following::new(errand, output, "task_retry", Style::Result, None)?;
        match &errand.retry(&keys).await?[..] {
            [task] if self.tasks.is_single() => {
                following.follow(errand.follow(*task), self.detach).await
            }
            tasks => following.follow_all(tasks, self.tasks.context.as_deref(), self.detach).await,
        }
    }
}
