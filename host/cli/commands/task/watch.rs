use clap::Args;

use crate::app::Errand;
use crate::base::error::Result;
use crate::cli::args::{CallArgs, TaskArg, Timeout};
use crate::cli::follow::{Following, Style};
use crate::cli::output::Output;

/// Follow a task as it goes
#[derive(Args)]
#[command(after_help = "Example:\n  errand task watch last --ndjson")]
pub struct Watch {
    #[command(flatten)]
    task: TaskArg,
    #[command(flatten)]
    timeout: Timeout,
    #[command(flatten)]
    call: CallArgs,
}

impl Watch {
    pub async fn run(self, errand: &mut Errand, output: &Output) -> Result<()> {
        let errand = self.call.apply(errand);
        let follower = errand.follow(self.task.find_or_fetch(errand).await?);
        Following::new(errand, output, "stream_result", Style::Updates, self.timeout.timeout)?
            .follow(follower, false)
            .await
    }
}
