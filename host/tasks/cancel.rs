//! Ending tasks at the user's word.

use std::collections::HashSet;
use std::time::Duration;

use super::Waiting;
use super::apply::being_applied;
use crate::app::Errand;
use crate::base::error::{Code, Result};
use crate::base::text::shell_word;
use crate::model::lifecycle::Refusal;
use crate::model::{State, Task, TaskKey, Trigger};
use crate::store::{RunFolder, Survives};
use crate::sys::process;
use crate::terminal::control::Control;
use crate::{queue, run};

/// How often the processes of a cancelled run are woken, in case one has been stopped.
const WAKE_INTERVAL: Duration = Duration::from_millis(500);

/// What cancelling means for a remote task.
#[derive(Clone, Copy, PartialEq)]
pub enum RemoteCancel {
    AskAgent,
    /// It counts as cancelled here, and its agent is not told.
    GiveUp,
}

impl Errand {
    /// Returns once each local task has ended and its processes are gone, and each remote one's
    /// agent has answered. Tasks that have finished are passed over.
    pub async fn cancel(&self, keys: &[TaskKey], how: RemoteCancel) -> Result<Vec<Task>> {
        let (remote, own): (Vec<_>, Vec<_>) =
            self.tasks(keys)?.into_iter().partition(Task::is_remote);
        let mut outcome = self.cancel_local(&own).await;
        for task in remote.iter().filter(|task| !task.state().is_terminal()) {
            let cancelled = match how {
                RemoteCancel::AskAgent => self.cancel_remote(task).await,
                RemoteCancel::GiveUp => self.give_up(task.key),
            };
            outcome = outcome.and(cancelled);
        }
        outcome.and_then(|()| self.tasks(keys))
    }

    /// Cancels one task, and fails if it had already finished.
    pub async fn cancel_one(&self, task: TaskKey, how: RemoteCancel) -> Result<Task> {
        let stored = self.task(task)?;
        if stored.is_remote() && how == RemoteCancel::AskAgent {
            // Even if it has finished here: it may only have been given up.
            self.cancel_remote(&stored).await?;
        } else {
            self.cancel(&[task], how).await?;
        }
        let task = self.task(task)?;
        let state = task.state();
        if state == State::Cancelled || !state.is_terminal() {
            return Ok(task);
        }
        let id = shell_word(&task.id);
        Err(Code::NotApplicable
            .error(format!(
                "task {id} had already ended as {state}, so there was nothing to cancel"
            ))
            .hint(format!("errand task get {id}")))
    }

    async fn cancel_local(&self, tasks: &[Task]) -> Result<()> {
        if tasks.is_empty() {
            return Ok(());
        }
        // A stopped supervisor may hold the store's lock.
        wake_processes_of(tasks);
        let store = self.store()?;
        // In one transaction, so that no queued run starts in a slot that another has just left.
        let decided = store.write(Survives::PowerLoss, |writer| {
            let cancel = |task: &Task| {
                let before = store.task(task.key)?;
                Ok((writer.advance(task.key, Trigger::Cancel, &[])?, before))
            };
            tasks.iter().map(cancel).collect::<Result<Vec<_>>>()
        })?;
        let mut outcome = Ok(());
        let mut still_ending = Vec::new();
        let mut ended_at_once = Vec::new();
        for (decision, before) in decided {
            match decision {
                Err(Refusal::BeingApplied) => outcome = outcome.and(Err(being_applied(&before))),
                Ok(phase) if phase.state().is_terminal() => ended_at_once.push((before, phase)),
                // A refused one has finished, or was cancelled before and may still be ending.
                Ok(_) | Err(Refusal::WrongPhase) => still_ending.push(before),
            }
        }
        for run in still_ending.iter().filter_map(Task::live_run) {
            Control::Cancel.send(RunFolder::of(store, &run.id).path());
        }
        for (before, phase) in ended_at_once {
            match before.live_run() {
                Some(was_queued) => run::after_settlement(store, &was_queued.id, &phase, None),
                None => run::tidy_task(store, before.key),
            }
        }
        self.wait_while_waking(&still_ending).await.and(outcome)
    }

    async fn wait_while_waking(&self, tasks: &[Task]) -> Result<()> {
        let keys: Vec<_> = tasks.iter().map(|task| task.key).collect();
        let wake = async {
            loop {
                tokio::time::sleep(WAKE_INTERVAL).await;
                wake_processes_of(tasks);
            }
        };
        tokio::select! {
            outcome = self.wait(&keys, Waiting::default()) => outcome,
            never = wake => never,
        }
    }
}

/// A process that was stopped, say by SIGSTOP or a debugger that has gone, would never see the cancel.
fn wake_processes_of(tasks: &[Task]) {
    let started = tasks.iter().filter(|task| !task.is_queued()).filter_map(Task::live_run);
    let marks: HashSet<_> = started.map(|run| queue::mark_of(&run.id)).collect();
    if !marks.is_empty() {
        process::continue_marked(&marks);
    }
}
