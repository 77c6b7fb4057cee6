//! Waiting until tasks are at rest: finished, or in need of input.

use std::collections::HashSet;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::sync::oneshot;

use crate::app::Errand;
use crate::base::error::Result;
use crate::model::{RunPhase, TaskKey};
use crate::remote::Tracker;
use crate::store::RunFolder;

/// A supervisor that takes longer to tidy up, or has been stopped, is not waited for.
const EXIT_PATIENCE: Duration = Duration::from_secs(5);

/// How to learn what becomes of a remote task.
#[derive(Clone, Copy, Default)]
pub struct Waiting {
    /// Read only the store, and leave it to another process to ask the agent.
    pub local: bool,
    pub interval: Option<Duration>,
}

impl Errand {
    /// Returns when all the tasks are at rest.
    pub async fn wait(&self, tasks: &[TaskKey], how: Waiting) -> Result<()> {
        self.wait_each(tasks, how, |_| Ok(())).await
    }

    /// Returns when one of them is.
    pub async fn wait_for_any(&self, tasks: &[TaskKey], how: Waiting) -> Result<()> {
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
        let mut local = HashSet::new();
        let mut remote = FuturesUnordered::new();
        for &task in tasks {
            if how.local || !store.task(task)?.is_remote() {
                local.insert(task);
            } else {
                remote.push(async move { self.wait_for(task, how).await.map(|()| task) });
            }
        }
        let mut changes = self.changes();
        let mut seen = store.last_sequence()?;
        let mut changed = None;
        // One agent that fails must not keep the other tasks from being followed.
        let mut outcome = Ok(());
        loop {
            for task in changed.unwrap_or_else(|| Vec::from_iter(local.iter().copied())) {
                if local.contains(&task) && store.state(task)?.is_at_rest() {
                    local.remove(&task);
                    self.let_supervisor_exit(task).await?;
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
            changed = store.tasks_changed_since(&mut seen)?;
        }
    }

    pub(super) async fn wait_for(&self, key: TaskKey, how: Waiting) -> Result<()> {
        let store = self.store()?;
        let mut changes = self.changes();
        let task = store.task(key)?;
        if task.is_remote() && !how.local {
            let mut tracker = Tracker::new(self, key, &task.agent, &task.id);
            tracker.backoff.interval = how.interval;
            return Box::pin(self.track(tracker)).await;
        }
        while !store.state(key)?.is_at_rest() {
            changes.next().await?;
        }
        self.let_supervisor_exit(key).await
    }

    /// Returns when a task's supervisor has taken it up, or it is queued, or it has ended.
    pub async fn wait_for_launch(&self, task: TaskKey) -> Result<()> {
        let mut changes = self.changes();
        while self.task(task)?.live_run().is_some_and(|run| run.phase == RunPhase::Starting) {
            changes.next().await?;
        }
        Ok(())
    }

    /// A supervisor outlives its settlement by a moment. When a wait returns, nothing is left running.
    async fn let_supervisor_exit(&self, key: TaskKey) -> Result<()> {
        let task = self.task(key)?;
        let Some(run) = task.runs.iter().rfind(|run| run.phase.settled().is_some()) else {
            return Ok(());
        };
        let lock = RunFolder::of(self.store()?, &run.id).lock();
        if lock.is_held() {
            let (exited, exit) = oneshot::channel();
            lock.on_release(move || _ = exited.send(()))?;
            if tokio::time::timeout(EXIT_PATIENCE, exit).await.is_err() {
                tracing::debug!(run = run.id, "its supervisor is still tidying up");
            }
        }
        Ok(())
    }
}
