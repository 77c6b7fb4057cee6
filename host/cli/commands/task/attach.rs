use clap::Args;

use crate::app::Errand;
use crate::base::error::{Code, Result};
use crate::base::text::shell_word;
use crate::cli::args::TaskArg;
use crate::cli::follow::{Following, Style, stopped_following};
use crate::cli::output::Output;
use crate::cli::tui::attach::Left;
use crate::cli::tui::{self, Console};

/// See and type on a running task's terminal; Ctrl-] detaches
#[derive(Args)]
#[command(after_help = "Example:\n  errand task attach last")]
pub struct Attach {
    #[command(flatten)]
    task: TaskArg,
}

impl Attach {
    pub async fn run(self, errand: &Errand, output: &Output) -> Result<()> {
        let mut attachment = errand.attach(self.task.key(errand)?)?;
        let id = shell_word(&attachment.task.id).into_owned();
        if !tui::is_possible(output) {
            return Err(Code::Usage
                .error("`task attach` needs a terminal, and has no JSON form")
                .hint(format!("errand task logs {id} --follow")));
        }
        let left = match attachment.task.state().is_at_rest() {
            true => Left::AtRest,
            false => tui::attach::show(&mut Console::open()?, &mut attachment).await?,
        };
        match left {
            Left::Detached => {
                output.note(&format!("detached from task {id}, which goes on"));
                Ok(())
            }
            Left::Stopped => Err(stopped_following(&attachment.task)),
            Left::AtRest => {
                Following::new(errand, output, "stream_result", Style::Result, None)?
                    .follow(errand.follow(attachment.task.key), false)
                    .await
            }
        }
    }
}
