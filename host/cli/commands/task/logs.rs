use clap::Args;
use serde_json::json;

use crate::app::Errand;
use crate::base::error::Result;
use crate::cli::args::TaskArg;
use crate::cli::follow::stopped_following;
use crate::cli::interrupts::{Interrupts, Raced};
use crate::cli::output::{Mode, Output};

/// Show what a task's terminal printed
#[derive(Args)]
#[command(after_help = "Example:\n  errand task logs last")]
pub struct Logs {
    #[command(flatten)]
    task: TaskArg,
    /// Print the agent's own bytes, control codes included
    #[arg(long, conflicts_with_all = ["json", "ndjson"])]
    raw: bool,
    /// Go on printing until the task ends or needs input
    #[arg(long, short)]
    follow: bool,
}

impl Logs {
    pub async fn run(self, errand: &Errand, output: &Output) -> Result<()> {
        let task = self.task.load(errand)?;
        let document =
            |text: &[u8]| json!({"task_id": task.id, "text": String::from_utf8_lossy(text)});
        let mut whole = Vec::new();
        let mut interrupts = Interrupts::catch()?;
        let read = errand.read_logs(task.key, self.raw, self.follow, |text| match output.mode {
            Mode::Human => output.bytes(text),
            Mode::Ndjson => {
                output.documents("task_logs", (!text.is_empty()).then(|| document(text)))
            }
            Mode::Json => {
                whole.extend(text);
                Ok(())
            }
        });
        if let Raced::Interrupted = interrupts.race(None, read).await? {
            return Err(stopped_following(&task));
        }
        output.documents("task_logs", (output.mode == Mode::Json).then(|| document(&whole)))
    }
}
