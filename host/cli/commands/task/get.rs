use clap::Args;
use serde::Serialize;
use serde_json::value::RawValue;

use crate::app::Errand;
use crate::base::error::Result;
use crate::base::text::one_line;
use crate::cli::args::{CallArgs, TaskArg};
use crate::cli::output::Output;
use crate::cli::page::{DIM, cell};
use crate::cli::render;
use crate::model::{Launch, Message};
use crate::tasks::TaskResult;

/// Show a task and its result
#[derive(Args)]
#[command(after_help = "Example:\n  errand task get last --json")]
pub struct Get {
    #[command(flatten)]
    task: TaskArg,
    /// Ask the agent, and store what changed
    #[arg(long)]
    remote: bool,
    /// Give only the last N messages
    #[arg(long, value_name = "N")]
    history_length: Option<usize>,
    #[command(flatten)]
    call: CallArgs,
}

#[derive(Serialize)]
struct Answer {
    #[serde(flatten)]
    result: TaskResult,
    #[serde(skip_serializing_if = "Option::is_none")]
    launch: Option<Launch>,
    history: Vec<Message>,
    /// The task as its agent last sent it.
    #[serde(skip_serializing_if = "Option::is_none")]
    raw: Option<Box<RawValue>>,
}

impl Get {
    pub async fn run(self, errand: &mut Errand, output: &Output) -> Result<()> {
        let (errand, length) = (self.call.apply(errand), self.history_length);
        let key = match self.remote {
            true => errand.refresh(&self.task.task, self.task.agent.as_deref(), length).await?,
            false => self.task.key(errand)?,
        };
        let store = errand.store()?;
        let answer = store.read(|| {
            let (launch, history, raw) =
                (store.launch(key)?, store.history(key, length)?, store.raw_task(key)?);
            Ok(Answer { result: errand.result_of(key)?, launch, history, raw })
        })?;
        output.result("task_get", &answer, |page| {
            render::task::result(page, &answer.result, true);
            render::task::facts(page, &answer.result.task);
            if length.is_some() || answer.history.len() > 2 {
                let rows = answer.history.iter().map(|message| {
                    vec![(DIM, message.role.clone()), cell(one_line(&message.text, 100))]
                });
                page.heading("History").table(&[], rows);
            }
        })
    }
}
