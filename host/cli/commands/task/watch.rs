use std::time::Duration;

use clap::Args;

use crate::cli::args::TaskArg;
use crate::cli::follow::{Display, Interrupts, Stop, stopped_following};
use crate::cli::output::Output;
use crate::duration;
use crate::error::Result;
use crate::ops::Errand;

/// Follow a task as it goes
#[derive(Args)]
#[command(after_help = "Example:\n  errand task watch last --ndjson")]
pub struct Watch {
    #[command(flatten)]
    task: TaskArg,
    /// Stop following after this long; the task goes on
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    timeout: Option<Duration>,
}

impl Watch {
    pub async fn run(self, errand: &Errand, output: &Output) -> Result<()> {
        let (mut interrupts, task) = (Interrupts::catch()?, self.task.key(errand)?);
        let (mut follower, mut display) = (errand.follow(task)?, Display::new(output));
        let following = follower.until_at_rest(|task, events| display.update(task, events));
        match interrupts.race(self.timeout, following).await? {
            Stop::Interrupted => Err(stopped_following(&errand.store()?.task(task)?)),
            Stop::Done(()) | Stop::TimedOut => {
                display.finish("stream_result", &errand.result_of(task)?, follower.event_count)
            }
        }
    }
}
