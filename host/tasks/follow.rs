//! Waiting on tasks through the store.

use std::collections::HashSet;
use std::pin::pin;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use serde::Serialize;
use serde_json::Value;

use crate::app::Errand;
use crate::base::error::{Code, Result};
use crate::base::text::{one_line, shell_word};
use crate::model::{Artifact, Event, PartKind, State, Task, TaskKey};
use crate::remote::{Reply, Tracker};
use crate::run::RunFolder;
use crate::store::{EventFilter, Store};

/// A result shows the content of small parts. `artifact show` and `save` give the rest.
const MAX_SHOWN_PART_BYTES: u64 = 64 * 1024;
const MAX_SHOWN_BYTES: u64 = 1 << 20;
const MAX_RESULT_BYTES: u64 = 32 << 20;

/// A task with what it produced.
#[derive(Serialize)]
pub struct TaskResult {
    pub task: Task,
    pub artifacts: Vec<Artifact>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<Value>,
}

/// What came of handing work to an agent.
pub enum Started<'a> {
    Reply(Box<Reply>),
    Task(Follower<'a>),
}

impl Started<'_> {
    /// For work that only a task can stand for.
    pub(crate) fn into_task(self) -> Result<TaskKey> {
        match self {
            Self::Task(follower) => Ok(follower.task),
            Self::Reply(reply) => Err(Code::Protocol
                .error(format!("the agent made no task, and said: {}", reply.message.text))),
        }
    }
}

/// How to learn what becomes of a remote task.
#[derive(Clone, Copy, Default)]
pub struct Waiting {
    /// Read only the store, and leave it to another process to ask the agent.
    pub local: bool,
    pub interval: Option<Duration>,
}

/// Reads one task's events as they are stored, by this process or any other.
pub struct Follower<'a> {
    pub(crate) errand: &'a Errand,
    pub task: TaskKey,
    pub(crate) tracker: Option<Box<Tracker<'a>>>,
    pub(crate) after: i64,
    pub event_count: usize,
}

impl Follower<'_> {
    /// Calls `show` with each batch of events, until the task ends or needs input.
    /// It can be dropped and called again.
    pub async fn until_at_rest(
        &mut self,
        mut show: impl FnMut(&Task, &[Event]) -> Result<()>,
    ) -> Result<()> {
        let (errand, task, tracker) = (self.errand, self.task, self.tracker.take());
        let mut at_rest = pin!(async {
            match tracker {
                Some(tracker) => errand.track(*tracker).await,
                None => errand.wait_for(task, Waiting::default()).await,
            }
        });
        let mut changes = errand.changes();
        let outcome = loop {
            self.catch_up(&mut show)?;
            tokio::select! {
                biased;
                outcome = &mut at_rest => break outcome,
                changed = changes.next() => changed?,
            }
        };
        self.catch_up(&mut show).and(outcome)
    }

    /// Shows what is stored and has not been shown.
    pub fn catch_up(&mut self, mut show: impl FnMut(&Task, &[Event]) -> Result<()>) -> Result<()> {
        let (store, filter) =
            (self.errand.store()?, EventFilter { task: Some(self.task), ..EventFilter::default() });
        loop {
            let events = store.events_after(&filter, self.after)?;
            let Some(last) = events.last() else { return Ok(()) };
            (self.after, self.event_count) = (last.sequence, self.event_count + events.len());
            show(&store.task(self.task)?, &events)?;
        }
    }
}

impl Errand {
    /// Follows a task from its first event.
    pub fn follow(&self, task: TaskKey) -> Follower<'_> {
        Follower { errand: self, task, tracker: None, after: 0, event_count: 0 }
    }

    /// Returns when all the tasks are at rest, or with `any`, when one is.
    pub async fn wait(&self, tasks: &[TaskKey], any: bool, how: Waiting) -> Result<()> {
        if !any {
            return self.wait_each(tasks, how, |_| Ok(())).await;
        }
        let waits = tasks.iter().map(|&task| Box::pin(self.wait_for(task, how)));
        futures_util::future::select_ok(waits).await.map(drop)
    }

    /// Calls `ended` as each task comes to rest.
    pub async fn wait_each(
        &self,
        tasks: &[TaskKey],
        how: Waiting,
        ended: impl Fn(TaskKey) -> Result<()>,
    ) -> Result<()> {
        let store = self.store()?;
        let (mut local, mut remote) = (HashSet::new(), FuturesUnordered::new());
        for &task in tasks {
            if how.local || !store.task(task)?.is_remote() {
                local.insert(task);
            } else {
                remote.push(async move { self.wait_for(task, how).await.map(|()| task) });
            }
        }
        // One agent that fails must not keep the other tasks from being followed.
        let (mut changes, mut outcome, mut seen) = (self.changes(), Ok(()), store.last_sequence()?);
        let mut changed: Vec<_> = local.iter().copied().collect();
        loop {
            for task in changed {
                if local.contains(&task) && store.state(task)?.is_at_rest() {
                    local.remove(&task);
                    let_supervisor_exit(store, &store.task(task)?);
                    ended(task)?;
                }
            }
            if local.is_empty() && remote.is_empty() {
                return outcome;
            }
            tokio::select! {
                Some(task) = remote.next() => outcome = outcome.and(task.and_then(&ended)),
                woken = changes.next() => woken?,
            }
            // Only the tasks with news are looked at, so that a large batch costs no more than its work.
            (changed, seen) = store.tasks_changed_after(seen)?;
        }
    }

    async fn wait_for(&self, key: TaskKey, how: Waiting) -> Result<()> {
        let (store, mut changes) = (self.store()?, self.changes());
        let task = store.task(key)?;
        if task.is_remote() && !how.local {
            let mut tracker = Tracker::new(self, key, &task.agent, &task.id);
            tracker.backoff.interval = how.interval;
            return Box::pin(self.track(tracker)).await;
        }
        while !store.state(key)?.is_at_rest() {
            changes.next().await?;
        }
        let_supervisor_exit(store, &store.task(key)?);
        Ok(())
    }

    /// Returns when a task's supervisor has taken it up, or it is queued, or it has ended.
    pub async fn wait_for_launch(&self, task: TaskKey) -> Result<()> {
        let (store, mut changes) = (self.store()?, self.changes());
        while store
            .task(task)?
            .live_run()
            .is_some_and(|run| !run.is_queued && run.supervisor_pid.is_none())
        {
            changes.next().await?;
        }
        Ok(())
    }

    /// Shows the last `count` events, then every later one, for ever.
    pub(crate) async fn tail_events(
        &self,
        filter: &EventFilter,
        count: usize,
        show: impl Fn(&[Event]) -> Result<()>,
    ) -> Result<()> {
        let (store, mut changes) = (self.store()?, self.changes());
        let (mut events, mut after) = store
            .read(|| Ok((store.latest_events(filter, Some(count))?, store.last_sequence()?)))?;
        loop {
            if events.is_empty() {
                changes.next().await?
            } else {
                show(&events)?
            }
            store.read(|| {
                events = store.events_after(filter, after)?;
                // What the filter passed over need not be read again.
                after = events
                    .last()
                    .map_or_else(|| store.last_sequence(), |last| Ok(last.sequence))?;
                Ok(())
            })?;
        }
    }

    pub fn result_of(&self, key: TaskKey) -> Result<TaskResult> {
        let store = self.store()?;
        store.read(|| {
            let (task, mut artifacts) = (store.task(key)?, store.artifacts(key)?);
            let result = match artifacts
                .iter()
                .find(|artifact| artifact.id == Artifact::RESULT)
                .map(|a| &a.parts[..])
            {
                Some([part])
                    if part.kind == PartKind::Data && part.body.size() <= MAX_RESULT_BYTES =>
                {
                    serde_json::from_slice(&store.bytes(&part.body)?).ok()
                }
                _ => None,
            };
            store.load_bodies(&mut artifacts, MAX_SHOWN_PART_BYTES, MAX_SHOWN_BYTES)?;
            Ok(TaskResult { task, artifacts, result })
        })
    }
}

/// A supervisor outlives its settlement by a moment. When a wait returns, nothing is left running.
fn let_supervisor_exit(store: &Store, task: &Task) {
    if let Some(run) = task.runs.last().filter(|run| run.settled.is_some()) {
        RunFolder::of(store, &run.id).supervisor().wait();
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
    let logs =
        if task.runs.iter().any(|run| run.supervisor_pid.is_some()) { "logs" } else { "get" };
    Err(match task.state {
        State::Completed => return Ok(()),
        State::Failed => Code::TaskFailed.error(format!("task {id} failed{why}")).hint(format!("errand task {logs} {id}")),
        State::Rejected => Code::TaskFailed.error(format!("task {id} was rejected{why}")),
        State::Cancelled => Code::TaskCancelled.error(format!("task {id} was cancelled")),
        State::InputRequired if task.is_held() => Code::InputRequired.error(format!("task {id} needs you{why}")).hint(format!("errand task diff {id}\nerrand task apply {id}")),
State::InputRequired => Code::InputRequired.error(format!("task {id} needs input{why}")).hint(format!("errand task reply {id} TEXT")),
        State::AuthRequired => Code::AuthRequired.error(format!("task {id} needs authorisation{why}")).hint(format!("once that is given: errand task reply {id} TEXT")),
        State::Submitted | State::Working | State::Unknown => Code::WaitTimeout
            .error(format!("timed out waiting: task {id} is still {}", task.state))
            .hint(format!("it goes on; `errand task wait {id}` waits again, and `errand task cancel {id}` ends it")),
    })
}
