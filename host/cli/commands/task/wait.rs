use std::time::Duration;

use clap::Args;
use serde_json::json;

use crate::app::Errand;
use crate::base::duration;
use crate::base::error::Result;
use crate::cli::args::{CallArgs, TasksArg, Timeout};
use crate::cli::follow::stopped_following;
use crate::cli::interrupts::{Interrupts, Raced};
use crate::cli::output::Output;
use crate::cli::render;
use crate::cli::verdict::verdict;
use crate::tasks::Waiting;
use crate::view;

/// Wait until tasks end or need input, and exit as they did
#[derive(Args)]
#[command(after_help = "Example:\n  errand task wait last --timeout 10m")]
pub struct Wait {
    #[command(flatten)]
    tasks: TasksArg,
    #[command(flatten)]
    timeout: Timeout,
    /// Read only the store, which another command must keep current
    #[arg(long)]
    local: bool,
    /// How often to ask an agent that does not stream [default: from 20ms, growing to 2s]
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    interval: Option<Duration>,
    /// Return as soon as one of the tasks has ended
    #[arg(long)]
    any: bool,
    #[command(flatten)]
    call: CallArgs,
}

impl Wait {
    pub async fn run(self, errand: &mut Errand, output: &Output) -> Result<()> {
        let errand = self.call.apply(errand);
        let mut interrupts = Interrupts::catch()?;
        let keys = self.tasks.keys(errand, self.local).await?;
        let how = Waiting { local: self.local, interval: self.interval };
        let wait = async {
            if self.any {
                errand.wait_for_any(&keys, how).await
            } else {
                errand.wait(&keys, how).await
            }
        };
        let stop = interrupts.race(self.timeout.timeout, wait).await?;
        let tasks = errand.tasks(&keys)?;
        if let (Raced::Interrupted, Some(task)) =
            (&stop, tasks.iter().find(|task| !task.state().is_at_rest()))
        {
            return Err(stopped_following(task));
        }
        if self.tasks.is_single() {
            let result = errand.result_of(keys[0])?;
            output.result("task_wait", &view::json::result(&result), |page| {
                render::task::result(page, &result, true)
            })?;
            return verdict(&result.task);
        }
        output.result("task_wait", &json!({"tasks": view::json::tasks(&tasks)}), |page| {
            render::task::table(page, &tasks)
        })?;
        let only_ended = self.any && matches!(stop, Raced::Done(()));
        tasks.iter().filter(|task| !only_ended || task.state().is_at_rest()).try_for_each(verdict)
    }
}
