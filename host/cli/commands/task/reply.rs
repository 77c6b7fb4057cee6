use clap::Args;

use crate::app::Errand;
use crate::base::error::Result;
use crate::cli::args::{CallArgs, TaskArg, Timeout};
use crate::cli::follow::{Following, Style};
use crate::cli::output::Output;
use crate::submit::{MessageRequest, PartInput};

/// Answer a task that needs input, or follow up on one that has finished
#[derive(Args)]
#[command(after_help = "Example:\n  errand task reply last \"Use the staging database\"")]
pub struct Reply {
    #[command(flatten)]
    task: TaskArg,
    /// Your answer; `-` reads standard input
    text: String,
    /// Return as soon as the agent has it
    #[arg(long)]
    detach: bool,
    #[command(flatten)]
    timeout: Timeout,
    #[command(flatten)]
    call: CallArgs,
}

impl Reply {
    pub async fn run(self, errand: &mut Errand, output: &Output) -> Result<()> {
        let errand = self.call.apply(errand);
        let task = errand.task(self.task.find_or_fetch(errand).await?)?;
        let part = if self.text == "-" { PartInput::Stdin } else { PartInput::Text(self.text) };
        let request =
            MessageRequest { parts: vec![part], task: Some(task.id), ..MessageRequest::default() };
        let order = errand.compose(&task.agent, request, false).await?;
        let following =
            Following::new(errand, output, "task_reply", Style::Result, self.timeout.timeout)?;
        following.submit(order, self.detach).await
    }
}
