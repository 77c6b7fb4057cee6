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
use crate::model::Message;
use crate::view;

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
struct Answer<'a> {
    #[serde(flatten)]
    result: view::json::TaskResult<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    launch: Option<view::json::Launch<'a>>,
    history: &'a [Message],
    /// The task as its agent last sent it.
    #[serde(skip_serializing_if = "Option::is_none")]
    raw: Option<Box<RawValue>>,
}

impl Get {
    pub async fn run(self, errand: &mut Errand, output: &Output) -> Result<()> {
        let errand = self.call.apply(errand);
        let length = self.history_length;
        let key = match self.remote {
            true => errand.refresh(&self.task.task, self.task.agent.as_deref(), length).await?,
            false => self.task.key(errand)?,
        };
        let (result, launch, history, raw) = errand.at_one_moment(|| {
            Ok((
                errand.result_of(key)?,
                errand.launch(key)?,
                errand.history(key, length)?,
                errand.raw_task(key)?,
            ))
        })?;
        let answer = Answer {
            result: view::json::result(&result),
            launch: launch.as_ref().map(view::json::launch),
            history: &history,
            raw,
        };
        output.result("task_get", &answer, |page| {
            render::task::result(page, &result, true);
            render::task::facts(page, &result.task);
            if length.is_some() || history.len() > 2 {
                let rows = history.iter().map(|message| {
                    vec![(DIM, message.role.clone()), cell(one_line(&message.text, 100))]
                });
                page.heading("History").table(&[], rows);
            }
        })
    }
}
