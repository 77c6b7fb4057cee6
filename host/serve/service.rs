//! The operations, on the tasks that were started through a server for this project, and no others.

use std::cell::RefCell;
use std::collections::HashMap;
use std::str::FromStr;
use std::sync::Arc;

use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::view::{self, Extent};
use super::{Answer, Call, MAX_ID_BYTES, Refusal};
use crate::a2a::{Operation, Reason};
use crate::app::Errand;
use crate::base::error::Result;
use crate::model::{ServedFilter, State, TaskKey};
use crate::submit::CallerPolicy;
use crate::tasks::RemoteCancel;

/// Callers poll, so an unchanged task's answer is kept, up to this many of this size.
const MAX_KEPT_ANSWERS: usize = 256;
const MAX_KEPT_BYTES: usize = 64 * 1024;
/// Taking a message in costs a plugin instance, git processes and several copies of its text.
const MAX_SUBMISSIONS: usize = 8;

pub struct Service<'a> {
    pub errand: &'a Errand,
    pub policy: CallerPolicy,
    pub submissions: Semaphore,
    kept: RefCell<KeptAnswers>,
}

#[derive(Default)]
struct KeptAnswers {
    store_version: (i64, u64),
    by_request: HashMap<(String, Option<usize>), Arc<str>>,
}

impl<'a> Service<'a> {
    pub fn new(errand: &'a Errand, policy: CallerPolicy) -> Self {
        Self {
            errand,
            policy,
            submissions: Semaphore::new(MAX_SUBMISSIONS),
            kept: RefCell::default(),
        }
    }

    pub async fn answer(&self, call: Call) {
        let answer = match call.operation {
            Operation::Get => self.get(&call.params),
            Operation::List => self.list(&call.params),
            Operation::Cancel => Box::pin(self.cancel(&call.params)).await,
            Operation::Send | Operation::Stream | Operation::Subscribe => {
                return Box::pin(self.follow(call)).await;
            }
            Operation::ExtendedCard => Err(Refusal::A2a(
                Reason::UnsupportedOperation,
                "this agent has no extended card".into(),
            )),
        };
        let _ = call.reply.send(answer.map(Answer::Json));
    }

    pub fn find(&self, id: &Value) -> Result<TaskKey, Refusal> {
        let id = id.as_str().ok_or_else(|| invalid("the task's id is missing"))?;
        check_id("the task's id", id)?;
        let task = self.errand.served_task(&self.policy.project, id)?;
        task.ok_or_else(|| Refusal::A2a(Reason::TaskNotFound, "there is no such task".into()))
    }

    fn get(&self, params: &Value) -> Result<Arc<str>, Refusal> {
        let request =
            (params["id"].as_str().unwrap_or_default().to_owned(), field(params, "historyLength")?);
        let mut kept = self.kept.borrow_mut();
        let store_version = self.errand.store_version()?;
        if kept.store_version != store_version || kept.by_request.len() == MAX_KEPT_ANSWERS {
            *kept = KeptAnswers { store_version, ..KeptAnswers::default() };
        } else if let Some(answer) = kept.by_request.get(&request) {
            return Ok(answer.clone());
        }
        let answer: Arc<str> =
            view::task(self.errand, self.find(&params["id"])?, Extent::whole(request.1))?
                .to_string()
                .into();
        if answer.len() <= MAX_KEPT_BYTES {
            kept.by_request.insert(request, answer.clone());
        }
        Ok(answer)
    }

    fn list(&self, params: &Value) -> Result<Arc<str>, Refusal> {
        let page_size = field(params, "pageSize")?.unwrap_or(50);
        if !(1..=100).contains(&page_size) {
            return Err(invalid("pageSize must be from 1 to 100"));
        }
        let state = match field::<String>(params, "status")?.as_deref() {
            None | Some("TASK_STATE_UNSPECIFIED") => None,
            Some(name) => Some(
                name.strip_prefix("TASK_STATE_")
                    .and_then(|name| name.parse().ok())
                    .ok_or_else(|| invalid("status is not a task state"))?,
            ),
        };
        let token = field::<String>(params, "pageToken")?.map(|token| {
            let place = token
                .split_once('-')
                .and_then(|(time, key)| Some((time.parse().ok()?, key.parse().ok()?)));
            place.ok_or_else(|| invalid("pageToken is not one that this agent gave"))
        });
        let filter = ServedFilter {
            context: field(params, "contextId")?,
            state,
            since: field(params, "statusTimestampAfter")?,
            before: token.transpose()?,
        };
        let with_artifacts = field(params, "includeArtifacts")?.unwrap_or(false);
        let extent = Extent {
            history: field(params, "historyLength")?,
            history_bytes: view::MAX_HISTORY_BYTES / page_size,
            artifact_bytes: with_artifacts.then_some(view::MAX_ARTIFACT_BYTES / page_size as u64),
        };
        let page = self.errand.at_one_moment(|| self.page(&filter, page_size, extent))?;
        Ok(page.to_string().into())
    }

    fn page(&self, filter: &ServedFilter, size: usize, extent: Extent) -> Result<Value> {
        let (mut places, total) =
            self.errand.served_tasks(&self.policy.project, filter, size + 1)?;
        let has_more = places.len() > size;
        places.truncate(size);
        let token = match places.last() {
            Some((time, key)) if has_more => format!("{time}-{}", key.0),
            _ => String::new(),
        };
        let tasks = places.iter().map(|(_, key)| view::task(self.errand, *key, extent));
        let tasks = tasks.collect::<Result<Vec<_>>>()?;
        Ok(json!({"tasks": tasks, "nextPageToken": token, "pageSize": size, "totalSize": total}))
    }

    async fn cancel(&self, params: &Value) -> Result<Arc<str>, Refusal> {
        let task = self.find(&params["id"])?;
        if !self.errand.task(task)?.state().is_terminal() {
            self.errand.cancel(&[task], RemoteCancel::GiveUp).await?;
        }
        match self.errand.task(task)?.state() {
            State::Cancelled => {
                Ok(view::task(self.errand, task, Extent::whole(None))?.to_string().into())
            }
            state => Err(Refusal::A2a(
                Reason::TaskNotCancelable,
                format!("the task has already ended as {state}"),
            )),
        }
    }
}

pub fn invalid(why: &str) -> Refusal {
    Refusal::A2a(Reason::InvalidParams, why.into())
}

pub fn check_id(name: &str, id: &str) -> Result<(), Refusal> {
    if id.len() > MAX_ID_BYTES || id.contains('\0') {
        return Err(invalid(&format!("{name} may be at most {MAX_ID_BYTES} bytes, with no NUL")));
    }
    Ok(())
}

/// An optional parameter. ProtoJSON and a query string both allow any of them as text.
pub fn field<T: FromStr>(params: &Value, name: &str) -> Result<Option<T>, Refusal> {
    let text = match &params[name] {
        Value::Null => return Ok(None),
        Value::String(text) if text.is_empty() => return Ok(None),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    check_id(name, &text)?;
    text.parse().map(Some).map_err(|_| invalid(&format!("{name} has a value that it cannot take")))
}
