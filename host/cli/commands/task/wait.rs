use std::time::Duration;

use clap::Args;
use serde_json::json;

use crate::cli::args::TasksArg;
use crate::cli::follow::{Interrupts, Stop, stopped_following};
use crate::cli::output::Output;
use crate::cli::render;
use crate::duration;
use crate::error::Result;
use crate::ops::{Errand, verdict};

/// Wait until tasks end or need input, and exit as they did
#[derive(Args)]
#[command(after_help = "Example:\n  errand task wait last --timeout 10m")]
pub struct Wait {
    #[command(flatten)]
    tasks: TasksArg,
    /// Stop waiting after this long; the tasks go on
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    timeout: Option<Duration>,
    /// Return as soon as one of the tasks has ended
    #[arg(long)]
    any: bool,
}

impl Wait {
    pub async fn run(self, errand: &Errand, output: &Output) -> Result<()> {
        let mut interrupts = Interrupts::catch()?;
        let (store, keys) = (errand.store()?, self.tasks.keys(errand)?);
        let stop = interrupts.race(self.timeout, errand.wait(&keys, self.any)).await?;
        let tasks = keys.iter().map(|&key| store.task(key)).collect::<Result<Vec<_>>>()?;
        if let (Stop::Interrupted, Some(task)) =
            (&stop, tasks.iter().find(|task| !task.state.is_at_rest()))
        {
            return Err(stopped_following(task));
        }
        if self.tasks.is_single() {
            let result = errand.result_of(keys[0])?;
            output.result("task_wait", &result, |page| render::task::result(page, &result))?;
            return verdict(&result.task);
        }
        output.result("task_wait", &json!({"tasks": tasks}), |page| {
            render::task::table(page, &tasks)
        })?;
        let only_ended = self.any && matches!(stop, Stop::Done(()));
        tasks.iter().filter(|task| !only_ended || task.state.is_at_rest()).try_for_each(verdict)
    }
}
