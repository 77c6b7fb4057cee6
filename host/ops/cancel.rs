//! Ending a task at the user's word.

use serde_json::json;

use super::Errand;
use crate::error::{Code, Result};
use crate::fifo;
use crate::model::{Change, Ending, EventType, State, Task, TaskKey, Update};
use crate::run::{self, RunFolder};
use crate::store::Survives;
use crate::text::shell_word;

impl Errand {
    /// Returns once each task has ended and its processes are gone. One that finished first
    /// keeps its own ending.
    pub async fn cancel(&self, tasks: &[TaskKey]) -> Result<Vec<Task>> {
        let store = self.store()?;
        for &task in tasks {
            self.ask_to_stop(task)?;
        }
        self.wait(tasks, false).await?;
        // What is not terminal by now is waiting for a reply.
        let status =
            Change::Status { state: State::Cancelled, summary: Some(Ending::Cancelled.summary()) };
        let update = Update::new(EventType::TaskCancelled, &json!({}), vec![status]);
        for &task in tasks {
            if !store.state(task)?.is_terminal() {
                store.apply(task, &update, Survives::PowerLoss)?;
            }
        }
        tasks.iter().map(|&task| store.task(task)).collect()
    }

    /// Cancels one task, and fails if it had already finished.
    pub async fn cancel_one(&self, task: TaskKey) -> Result<Task> {
        let task = self.cancel(&[task]).await?.remove(0);
        if task.state == State::Cancelled {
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
    pub fn ask_to_stop(&self, task: TaskKey) -> Result<()> {
        let store = self.store()?;
        if let Some(run) = store.task(task)?.live_run() {
            run::end(store, task, &run.id, Ending::Cancelled)?;
            // A supervisor that is not listening yet finds the ending before it starts anything.
            let _ = fifo::knock(&RunFolder::of(store, &run.id).stop());
        }
        Ok(())
    }
}
