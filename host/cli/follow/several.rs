//! Stays with several tasks, as of a batch, until all are at rest.

use std::cell::RefCell;
use std::collections::HashSet;

use serde_json::json;

use super::{Following, stopped_following, timed_out_error};
use crate::base::error::Result;
use crate::base::logging::OrLog;
use crate::base::text::shell_word;
use crate::cli::interrupts::Raced;
use crate::cli::page::DIM;
use crate::cli::verdict::verdict;
use crate::cli::{live, render};
use crate::model::{State, Task, TaskKey};
use crate::tasks::{RemoteCancel, Waiting};
use crate::view;

impl Following<'_> {
    /// Shows a progress bar and then a table.
    pub async fn follow_all(
        mut self,
        keys: &[TaskKey],
        context: Option<&str>,
        detach: bool,
    ) -> Result<()> {
        let late = if detach { Vec::new() } else { self.wait_for_all(keys).await? };
        let tasks = self.errand.tasks(keys)?;
        let data = json!({"context_id": context, "tasks": view::json::tasks(&tasks)});
        self.output.result(self.kind, &data, |page| {
            render::task::outcomes(page, &tasks);
            let has_failed =
                tasks.iter().any(|task| matches!(task.state(), State::Failed | State::Rejected));
            if let Some(context) = context
                && (detach || has_failed)
            {
                let verb = if detach { "wait" } else { "retry" };
                let command = format!("errand task {verb} --context {}", shell_word(context));
                page.gap().styled(DIM, &command).line("");
            }
        })?;
        if detach {
            return Ok(());
        }
        tasks.iter().try_for_each(|task| match verdict(task) {
            Err(_) if late.contains(&task.key) => Err(timed_out_error(task, self.timeout)),
            verdict => verdict,
        })
    }

    /// Returns the remote tasks that ran out of time. A local run's supervisor keeps its time.
    async fn wait_for_all(&mut self, keys: &[TaskKey]) -> Result<Vec<TaskKey>> {
        let errand = self.errand;
        let bar = live::bar(keys.len(), self.output.shows_progress());
        let shown = RefCell::new(HashSet::new());
        let ended = |key| {
            if !shown.borrow_mut().insert(key) {
                return Ok(());
            }
            bar.inc(1);
            let data = json!({"task": view::json::task(&errand.task(key)?)});
            self.output.update("task_ended", [data], |_| {})
        };
        self.interrupts.restart_the_clock();
        let wait = errand.wait_each(keys, Waiting::default(), &ended);
        let mut stop = self.interrupts.race(self.timeout, wait).await?;
        let mut late = Vec::new();
        if matches!(stop, Raced::TimedOut) {
            let open = errand.tasks(keys)?.into_iter().filter(|task| !task.state().is_at_rest());
            let (remote, local): (Vec<_>, Vec<_>) = open.partition(Task::is_remote);
            late = remote.iter().map(|task| task.key).collect();
            let local: Vec<_> = local.iter().map(|task| task.key).collect();
            let rest = async {
                let (cancelled, waited) = tokio::join!(
                    errand.cancel(&late, RemoteCancel::AskAgent),
                    errand.wait_each(&local, Waiting::default(), &ended)
                );
                cancelled.or_log("cancel a task that timed out");
                waited
            };
            stop = self.interrupts.race(None, rest).await?;
        }
        if self.owns_task && matches!(stop, Raced::Interrupted) {
            // A second Ctrl-C stops waiting for this.
            stop = self
                .interrupts
                .race(None, errand.cancel(keys, RemoteCancel::AskAgent))
                .await?
                .map(drop);
        }
        match errand.tasks(keys)?.iter().find(|task| !task.state().is_at_rest()) {
            Some(task) if matches!(stop, Raced::Interrupted) => Err(stopped_following(task)),
            _ => Ok(late),
        }
    }
}
