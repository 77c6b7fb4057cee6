use clap::Args;
use serde::Serialize;

use crate::cli::args::TaskArg;
use crate::cli::output::Output;
use crate::cli::render;
use crate::error::Result;
use crate::model::Launch;
use crate::ops::{Errand, TaskResult};

/// Show a task and its result
#[derive(Args)]
#[command(after_help = "Example:\n  errand task get last --json")]
pub struct Get {
    #[command(flatten)]
    task: TaskArg,
}

#[derive(Serialize)]
struct Answer {
    #[serde(flatten)]
    result: TaskResult,
    #[serde(skip_serializing_if = "Option::is_none")]
    launch: Option<Launch>,
}

impl Get {
    pub fn run(self, errand: &Errand, output: &Output) -> Result<()> {
        let key = self.task.key(errand)?;
        let answer =
            Answer { result: errand.result_of(key)?, launch: errand.store()?.launch(key)? };
        output.result("task_get", &answer, |page| {
            render::task::result(page, &answer.result);
            render::task::facts(page, &answer.result.task);
        })
    }
}
