//! Several tasks at once: the lines of `run --each`, or the tasks of a `retry`.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Map, Value};

use super::local::OnFailure;
use super::plan::{LocalPlan, NewTask, Plan};
use super::{Caller, Order, RunRequest};
use crate::agent;
use crate::app::Errand;
use crate::base::error::{Code, Error, Result};
use crate::base::{duration, text};
use crate::disk::home;
use crate::model::{RunOptions, TaskKey};
use crate::remote::Dispatch;

const MAX_LINES: usize = 10_000;
const MAX_PROBLEMS: usize = 10;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Line {
    #[serde(default)]
    payload: Map<String, Value>,
    text: Option<String>,
    dir: Option<PathBuf>,
    agent: Option<String>,
}

impl Errand {
    /// Checks every line. What a line leaves out comes from `common`, the command line.
    pub fn read_batch(&self, file: &Path, common: &RunRequest) -> Result<Vec<RunRequest>> {
        let source = text::read_document(file)?;
        // `last` is the newest task here, whatever a line's folder is.
        let mut common = common.clone();
        self.pin_task_names(&mut common)?;
        common.budget_id = common.options.budget.is_set().then(crate::model::new_id);
        let mut requests = Vec::new();
        let mut problems = Vec::new();
        for (number, line) in (1..).zip(source.lines()).filter(|(_, line)| !line.trim().is_empty())
        {
            if problems.len() == MAX_PROBLEMS {
                problems.push("later lines were not checked".into());
                break;
            } else if requests.len() == MAX_LINES {
                problems.push(format!(
                    "{}:{number}: a batch has at most {MAX_LINES} lines",
                    file.display()
                ));
                break;
            }
            match self.read_line(line, &common) {
                Ok(request) => requests.push(request),
                Err(error) => problems.push(format!("{}:{number}: {error}", file.display())),
            }
        }
        match (&problems[..], &requests[..]) {
            ([], []) => Err(Code::InvalidInput.error(format!("{} has no lines", file.display()))),
            ([], _) => Ok(requests),
            _ => Err(Code::InvalidInput.error(problems.join("\n")).hint(
                "nothing was started; each line is one JSON object with payload, text, dir \
 or agent",
            )),
        }
    }

    fn read_line(&self, line: &str, common: &RunRequest) -> Result<RunRequest> {
        let parsed = serde_json::from_str::<Map<_, _>>(line)
            .and_then(|object| serde_json::from_value(object.into()));
        let Line { payload, text, dir, agent } = parsed
            .map_err(|error| Code::InvalidInput.error(error.to_string().replace("line 1 ", "")))?;
        let mut request = common.clone();
        request.payload.settings.retain(|(name, _)| !payload.contains_key(name));
        request.payload.document.extend(payload);
        request.text = text.or(request.text);
        request.agent = agent.or(request.agent);
        request.dir = dir.map_or(request.dir, |dir| home::expand(&dir));
        self.validate(&request)?;
        if let Some(name) = &request.agent {
            agent::find(&self.config, name)?;
        }
        Ok(request)
    }

    /// Submits the user's orders, and returns their tasks in the same order. The local ones are stored
    /// together. A request that cannot be carried out becomes a failed task, and does not stop the rest.
    pub async fn submit_all(&self, orders: Vec<Order>) -> Result<Vec<TaskKey>> {
        for order in &orders {
            if let Order::Run(request) = order {
                agent::choose(&self.config, request.agent.as_deref())?;
            }
        }
        let mut local = Vec::new();
        // `None` holds the place of a local task.
        let mut places = Vec::new();
        for order in orders {
            let error = match self.plan(order.clone()).await {
                Ok(Plan::Local(plan)) => {
                    local.push(*plan);
                    places.push(None);
                    continue;
                }
                Ok(Plan::Send { dispatch, retry_of }) => {
                    match self.send_in_time(&dispatch, retry_of).await {
                        Ok(task) => {
                            places.push(Some(task));
                            continue;
                        }
                        Err(error) => error,
                    }
                }
                Err(error) => error,
            };
            local.push(self.plan_failure(order, error)?);
            places.push(None);
        }
        let mut queued =
            self.queue_plans(&Caller::User, local, OnFailure::StoreAsFailed).await?.into_iter();
        Ok(places.into_iter().filter_map(|sent| sent.or_else(|| queued.next())).collect())
    }

    /// An agent that never answers must not hold up the tasks behind it for ever.
    async fn send_in_time(
        &self,
        dispatch: &Dispatch,
        retry_of: Option<TaskKey>,
    ) -> Result<TaskKey> {
        let limit = dispatch
            .launch
            .as_ref()
            .map_or(RunOptions::default().timeout, |launch| launch.options.timeout);
        match tokio::time::timeout(limit, self.send_planned(dispatch, retry_of)).await {
            Ok(sent) => sent?.into_task(),
            Err(_) => Err(dispatch
                .unanswered(&format!("the agent named no task within {}", duration::show(limit)))),
        }
    }

    /// Enough of a task to show what failed, and to try it again.
    fn plan_failure(&self, order: Order, error: Error) -> Result<LocalPlan> {
        let Order::Run(request) = order else { return Err(error) };
        let agent = agent::choose(&self.config, request.agent.as_deref())?;
        let task = NewTask::for_request(&request, self.outline_launch(&request)?, agent);
        Ok(LocalPlan::NewTask(NewTask { failure: Some(error.to_string()), ..task }.into()))
    }
}
