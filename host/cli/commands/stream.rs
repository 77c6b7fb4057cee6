use clap::Args;

use crate::app::Errand;
use crate::base::error::{Code, Result};
use crate::cli::args::{CallArgs, Timeout};
use crate::cli::follow::{Following, Style};
use crate::cli::message::MessageArgs;
use crate::cli::output::Output;

#[derive(Args)]
pub struct Stream {
    agent: String,
    /// Try even if the agent's card does not advertise streaming
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    timeout: Timeout,
    #[command(flatten)]
    message: MessageArgs,
    #[command(flatten)]
    call: CallArgs,
}

impl Stream {
    pub async fn run(self, errand: &mut Errand, output: &Output) -> Result<()> {
        let errand = self.call.apply(errand);
        let agent = &self.agent;
        let order = errand.compose(agent, self.message.0, true).await?;
        if !self.force && errand.is_remote(agent) && !errand.streams(agent).await? {
            return Err(Code::Protocol
                .error(format!(
                    "agent {agent}: its card does not advertise streaming, so nothing was sent"
                ))
                .hint("use `errand send`, or pass --force to try anyway"));
        }
        let following =
            Following::new(errand, output, "stream_result", Style::Updates, self.timeout.timeout)?;
        following.submit(order, false).await
    }
}
