use clap::Args;

use crate::app::Errand;
use crate::base::error::Result;
use crate::cli::args::{CallArgs, Timeout};
use crate::cli::follow::{Following, Style};
use crate::cli::message::MessageArgs;
use crate::cli::output::Output;

#[derive(Args)]
pub struct Send {
    agent: String,
    /// Return as soon as the agent has accepted it
    #[arg(long)]
    detach: bool,
    #[command(flatten)]
    timeout: Timeout,
    #[command(flatten)]
    message: MessageArgs,
    #[command(flatten)]
    call: CallArgs,
}

impl Send {
    pub async fn run(self, errand: &mut Errand, output: &Output) -> Result<()> {
        let errand = self.call.apply(errand);
        let order = errand.compose(&self.agent, self.message.0, false).await?;
        let following =
            Following::new(errand, output, "send_result", Style::Result, self.timeout.timeout)?;
        following.submit(order, self.detach).await
    }
}
