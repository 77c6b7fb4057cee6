//! Waiting on tasks through the store.

use std::time::Duration;

use serde::Serialize;
use serde_json::Value;
use tokio::time::{Instant, sleep_until};

use super::Errand;
use crate::error::{Code, Result};
use crate::model::{Artifact, Event, PartKind, State, Task, TaskKey};
use crate::run::{self, RunFolder};
use crate::store::{Bell, EventFilter, Store};
use crate::text::{one_line, shell_word};

/// A killed process rings no bell, so a wait looks for lost runs this often.
const LOSS_CHECK: Duration = Duration::from_millis(500);
const EVENTS_AT_ONCE: usize = 1000;
const MAX_INLINE_RESULT_BYTES: u64 = 32 << 20;

/// A task with what it produced.
#[derive(Serialize)]
pub struct TaskResult {
    pub task: Task,
    pub artifacts: Vec<Artifact>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<Value>,
}

/// Reads one task's events as they are stored. It can be dropped mid-wait and called again.
pub struct Follower<'a> {
    store: &'a Store,
    changes: Changes<'a>,
    task: TaskKey,
    after: i64,
    pub event_count: usize,
}

impl Follower<'_> {
    /// Calls `show` with each batch of events, until the task ends or needs input.
    pub async fn until_at_rest(
        &mut self,
        mut show: impl FnMut(&Task, &[Event]) -> Result<()>,
    ) -> Result<()> {
        let filter = EventFilter { task: Some(self.task), ..EventFilter::default() };
        loop {
            let read = || {
                Ok((
                    self.store.task(self.task)?,
                    self.store.events_after(&filter, self.after, EVENTS_AT_ONCE)?,
                ))
            };
            let (task, events) = self.store.read(read)?;
            if let Some(last) = events.last() {
                (self.after, self.event_count) = (last.sequence, self.event_count + events.len());
                show(&task, &events)?;
            }
            if events.len() == EVENTS_AT_ONCE {
                continue;
            } else if task.state.is_at_rest() {
                let_supervisor_exit(self.store, &task);
                return Ok(());
            }
            self.changes.next().await?;
        }
    }
}

impl Errand {
    pub fn follow(&self, task: TaskKey) -> Result<Follower<'_>> {
        let store = self.store()?;
        Ok(Follower { store, changes: Changes::of(store)?, task, after: 0, event_count: 0 })
    }

    /// Returns when all the tasks are at rest, or with `any`, when one is.
    pub async fn wait(&self, tasks: &[TaskKey], any: bool) -> Result<()> {
        let store = self.store()?;
        let (mut changes, mut waiting) = (Changes::of(store)?, tasks.to_vec());
        loop {
            let mut still_waiting = Vec::new();
            for task in waiting {
                // Without `any`, nothing after the first busy task needs a look yet.
                if (any || still_waiting.is_empty()) && store.state(task)?.is_at_rest() {
                    let_supervisor_exit(store, &store.task(task)?);
                } else {
                    still_waiting.push(task);
                }
            }
            waiting = still_waiting;
            if waiting.is_empty() || (any && waiting.len() < tasks.len()) {
                return Ok(());
            }
            changes.next().await?;
        }
    }

    /// Returns when a task's supervisor has taken it up, or it has ended without one.
    pub async fn wait_for_launch(&self, task: TaskKey) -> Result<()> {
        let store = self.store()?;
        let mut changes = Changes::of(store)?;
        while store.state(task)? == State::Submitted {
            changes.next().await?;
        }
        Ok(())
    }

    pub fn result_of(&self, key: TaskKey) -> Result<TaskResult> {
        let store = self.store()?;
        store.read(|| {
            let (task, artifacts) = (store.task(key)?, store.artifacts(key)?);
            let result = match artifacts
                .iter()
                .find(|artifact| artifact.id == Artifact::RESULT)
                .map(|a| &a.parts[..])
            {
                Some([part])
                    if part.kind == PartKind::Data
                        && part.body.size() <= MAX_INLINE_RESULT_BYTES =>
                {
                    serde_json::from_slice(&store.bytes(&part.body)?).ok()
                }
                _ => None,
            };
            Ok(TaskResult { task, artifacts, result })
        })
    }
}

/// Wakes when the store may have changed.
pub(super) struct Changes<'a> {
    store: &'a Store,
    bell: Bell,
    next_loss_check: Instant,
}

impl<'a> Changes<'a> {
    pub fn of(store: &'a Store) -> Result<Self> {
        Ok(Self { store, bell: store.listen()?, next_loss_check: Instant::now() + LOSS_CHECK })
    }

    pub async fn next(&mut self) -> Result<()> {
        tokio::select! {
            biased;
            () = sleep_until(self.next_loss_check) => {
                self.next_loss_check = Instant::now() + LOSS_CHECK;
                run::recover(self.store)
            }
            rung = self.bell.rung() => rung,
        }
    }
}

/// A supervisor outlives its settlement by a moment. When a wait returns, nothing is left running.
fn let_supervisor_exit(store: &Store, task: &Task) {
    if let Some(run) = task.runs.last().filter(|run| run.settled.is_some()) {
        RunFolder::of(store, &run.id).wait_for_supervisor();
    }
}

/// What a task's state means to a command that followed it.
pub fn verdict(task: &Task) -> Result<()> {
    let id = shell_word(&task.id);
    let why = task
        .summary
        .as_deref()
        .map(|summary| format!(": {}", one_line(summary, 300)))
        .unwrap_or_default();
    let logs = if task.runs.is_empty() { "get" } else { "logs" };
    Err(match task.state {
        State::Completed => return Ok(()),
        State::Failed => Code::TaskFailed.error(format!("task {id} failed{why}")).hint(format!("errand task {logs} {id}")),
        State::Rejected => Code::TaskFailed.error(format!("task {id} was rejected{why}")),
        State::Cancelled => Code::TaskCancelled.error(format!("task {id} was cancelled")),
        State::InputRequired => Code::InputRequired.error(format!("task {id} needs input{why}")),
        State::AuthRequired => Code::AuthRequired.error(format!("task {id} needs authorisation{why}")),
        State::Submitted | State::Working | State::Unknown => Code::WaitTimeout
            .error(format!("timed out waiting: task {id} is still {}", task.state))
            .hint(format!("it goes on; `errand task wait {id}` waits again, and `errand task cancel {id}` ends it")),
    })
}
