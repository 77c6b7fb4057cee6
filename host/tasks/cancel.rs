//! Ending a task at the user's word.

use serde_json::json;

use super::Waiting;
use crate::app::Errand;
use crate::base::error::{Code, Result};
use crate::base::text::shell_word;
use crate::model::{Change, Ending, EventType, State, Task, TaskKey, Update};
use crate::run;
use crate::store::Survives;
use crate::terminal::control::Control;

impl Errand {
    /// Returns once each local task has ended and its processes are gone, and each remote one's
    /// agent has answered. With `local`, remote tasks are given up without a call.
    pub async fn cancel(&self, keys: &[TaskKey], local: bool) -> Result<Vec<Task>> {
        let store = self.store()?;
        let tasks = keys.iter().map(|&task| store.task(task)).collect::<Result<Vec<_>>>()?;
        // Queued runs first, so that none starts in a slot that another has just left.
        let (queued, others): (Vec<_>, Vec<_>) =
            tasks.iter().rev().partition(|task| task.live_run().is_some_and(|run| run.is_queued));
        queued.into_iter().chain(others).try_for_each(|task| self.ask_to_stop(task))?;
        let mut outcome = Ok(());
        for task in &tasks {
            outcome = outcome.and(match (task.is_remote(), local) {
                (true, _) if task.state.is_terminal() && (local || tasks.len() > 1) => Ok(()),
                (true, true) => self.give_up(task.key),
                (true, false) => self.cancel_remote(task).await,
                (false, _) => self.cancel_local(task.key).await,
            });
        }
        outcome.and_then(|()| keys.iter().map(|&task| store.task(task)).collect())
    }

    /// A run that finished first keeps its own ending.
    async fn cancel_local(&self, task: TaskKey) -> Result<()> {
        let store = self.store()?;
        let mut changes = self.changes();
        // A run that ends at this very moment may have queued the task's next one.
        while let Some(live) = Some(store.task(task)?).filter(|task| task.live_run().is_some()) {
            self.ask_to_stop(&live)?;
            changes.next().await?;
        }
        self.wait(&[task], false, Waiting::default()).await?;
        if store.state(task)?.needs_input() {
            let status = Change::Status {
                state: State::Cancelled,
                summary: Some(Ending::Cancelled.summary()),
            };
            store.apply(
                task,
                &Update::new(EventType::TaskCancelled, &json!({}), vec![status]),
                Survives::PowerLoss,
            )?;
            // It is cancelled either way, and `project clean` takes what is left.
            let _ = run::tidy_task(store, task);
        }
        Ok(())
    }

    /// Cancels one task, and fails if it had already finished.
    pub async fn cancel_one(&self, task: TaskKey, local: bool) -> Result<Task> {
        let task = self.cancel(&[task], local).await?.remove(0);
        if task.state == State::Cancelled || !task.state.is_terminal() {
            return Ok(task);
        }
        let id = shell_word(&task.id);
        Err(Code::NotApplicable
            .error(format!(
                "task {id} had already ended as {}, so there was nothing to cancel",
                task.state
            ))
            .hint(format!("errand task get {id}")))
    }

    /// Stores the cancellation of a task's live run, and wakes its supervisor.
    fn ask_to_stop(&self, task: &Task) -> Result<()> {
        let store = self.store()?;
        if let Some(run) = task.live_run() {
            run::end(store, task.key, &run.id, Ending::Cancelled)?;
            // With an ending it can no longer leave the queue, so this look is final.
            if store.task(task.key)?.live_run().is_some_and(|run| run.is_queued) {
                run::queue::settle_unstarted(store, &run.id, Ending::Cancelled)?;
            }
            self.control(task, &Control::Cancel)?;
        }
        Ok(())
    }
}
