//! Stays with a task until it is at rest, then prints its result and exits as it did.

use std::time::Duration;

use serde::Serialize;
use serde_json::json;

use super::interrupts::{Interrupts, Raced};
use super::output::{Mode, Output};
use super::page::DIM;
use super::updates::Updates;
use super::{live, render};
use crate::app::Errand;
use crate::base::duration;
use crate::base::error::{Code, Error, Result};
use crate::base::text::shell_word;
use crate::model::{State, Task, TaskKey};
use crate::remote::{Dispatch, Reply};
use crate::submit::Started;
use crate::tasks::{Follower, TaskResult, Waiting, verdict};

/// What a person is shown on the way.
#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    /// A live view that gives way to the result.
    Result,
    /// Each update, as it comes.
    Updates,
}

pub struct Following<'a> {
    errand: &'a Errand,
    output: &'a Output,
    kind: &'static str,
    updates: Updates<'a>,
    interrupts: Interrupts,
    timeout: Option<Duration>,
    /// Whether Ctrl-C and the timeout end the task, and not only the following.
    pub owns_task: bool,
}

impl<'a> Following<'a> {
    pub fn new(
        errand: &'a Errand,
        output: &'a Output,
        kind: &'static str,
        style: Style,
        timeout: Option<Duration>,
    ) -> Result<Self> {
        let kind = if output.mode == Mode::Ndjson { "stream_result" } else { kind };
        let (updates, interrupts) = (Updates::new(output, style), Interrupts::catch()?);
        Ok(Self { errand, output, kind, updates, interrupts, timeout, owns_task: false })
    }

    pub async fn deliver(mut self, dispatch: &Dispatch, detach: bool) -> Result<()> {
        match self.interrupts.race(self.timeout, self.errand.deliver(dispatch)).await? {
            Raced::Done(Started::Task(follower)) => self.follow(follower, detach).await,
            Raced::Done(Started::Reply(reply)) => self.print_reply(&reply),
            Raced::TimedOut => Err(dispatch.unanswered("timed out before the agent named a task")),
            Raced::Interrupted => Err(dispatch
                .unanswered("interrupted before the agent named a task")
                .with_code(Code::Interrupted)),
        }
    }

    pub async fn follow(mut self, mut follower: Follower<'_>, detach: bool) -> Result<()> {
        let (errand, key) = (self.errand, follower.task);
        if detach {
            errand.wait_for_launch(key).await?;
            let result = errand.result_of(key)?;
            return self.output.result(self.kind, &result, |page| {
                render::task::headline(page, &result.task);
                page.gap()
                    .styled(DIM, &format!("errand task watch {}", shell_word(&result.task.id)))
                    .line("");
            });
        }
        let live = self.updates.live.clone();
        let mut show = |task: &Task, events: &_| self.updates.show(task, events);
        let following = async {
            tokio::select! {
                outcome = follower.until_at_rest(&mut show) => outcome,
                never = live.show_activity(errand, key) => never,
            }
        };
        let mut stop = self.interrupts.race(self.timeout, following).await?;
        let timed_out = matches!(stop, Raced::TimedOut) && self.owns_task;
        if self.owns_task && !matches!(stop, Raced::Done(())) {
            // A second Ctrl-C stops waiting for this.
            stop = self.interrupts.race(None, errand.cancel(&[key], false)).await?.map(drop);
        }
        follower.catch_up(&mut show)?;
        let result = errand.result_of(key)?;
        if matches!(stop, Raced::Interrupted) {
            return Err(stopped_following(&result.task));
        }
        let (timeout, id) = (self.timeout.unwrap_or_default(), shell_word(&result.task.id));
        self.print_result(&result, follower.event_count)?;
        verdict(&result.task).map_err(|error| match timed_out {
            true => Code::TaskFailed.error(format!(
                "task {id} timed out after {}, and its agent was asked to cancel it",
                duration::show(timeout)
            )),
            false => error,
        })
    }

    /// The same for several tasks, with a progress bar and then a table.
    pub async fn follow_all(
        mut self,
        keys: &[TaskKey],
        context: Option<&str>,
        detach: bool,
    ) -> Result<()> {
        let (errand, store) = (self.errand, self.errand.store()?);
        let mut stop = Raced::Done(());
        if !detach {
            let bar = live::bar(keys.len(), self.output.shows_progress());
            let ended = |key| {
                bar.inc(1);
                self.output.update("task_ended", [json!({"task": store.task(key)?})], |_| {})
            };
            stop = self
                .interrupts
                .race(None, errand.wait_each(keys, Waiting::default(), ended))
                .await?;
            if self.owns_task && matches!(stop, Raced::Interrupted) {
                stop = self.interrupts.race(None, errand.cancel(keys, false)).await?.map(drop);
            }
        }
        let tasks = keys.iter().map(|&key| store.task(key)).collect::<Result<Vec<_>>>()?;
        if let (Raced::Interrupted, Some(task)) =
            (stop, tasks.iter().find(|task| !task.state.is_at_rest()))
        {
            return Err(stopped_following(task));
        }
        self.output.result(self.kind, &json!({"context_id": context, "tasks": tasks}), |page| {
            render::task::outcomes(page, &tasks);
            let has_failed =
                tasks.iter().any(|task| matches!(task.state, State::Failed | State::Rejected));
            if let (Some(context), true) = (context, detach || has_failed) {
                let verb = if detach { "wait" } else { "retry" };
                page.gap()
                    .styled(DIM, &format!("errand task {verb} --context {}", shell_word(context)))
                    .line("");
            }
        })?;
        tasks.iter().filter(|_| !detach).try_for_each(verdict)
    }

    fn print_result(self, result: &TaskResult, event_count: usize) -> Result<()> {
        #[derive(Serialize)]
        struct Summary<'a> {
            #[serde(flatten)]
            result: &'a TaskResult,
            event_count: usize,
        }
        let printed_parts = self.updates.finish()?;
        self.output.result(self.kind, &Summary { result, event_count }, |page| {
            render::task::result(page, result, !printed_parts)
        })
    }

    fn print_reply(self, reply: &Reply) -> Result<()> {
        self.updates.print_documents(&reply.events)?;
        let data = json!({"task": null, "artifacts": [], "message": reply, "event_count": reply.events.len()});
        self.output.result(self.kind, &data, |page| render::task::parts(page, &reply.parts))
    }
}

pub fn stopped_following(task: &Task) -> Error {
    let id = shell_word(&task.id);
    Code::Interrupted
        .error(format!("stopped following task {id}, which goes on"))
        .hint(format!("errand task watch {id}\nerrand task cancel {id}"))
}
