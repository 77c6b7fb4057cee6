//! Stays with a task until it is at rest, then prints its result and exits as it did.

use std::cell::RefCell;
use std::collections::HashSet;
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
use crate::base::logging::OrLog;
use crate::base::text::shell_word;
use crate::model::{State, Task, TaskKey, TaskResult};
use crate::remote::Reply;
use crate::submit::{Caller, Order, Started, Submission};
use crate::tasks::{Follower, Waiting, verdict};
use crate::view;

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
        let updates = Updates::new(output, style);
        let interrupts = Interrupts::catch()?;
        Ok(Self { errand, output, kind, updates, interrupts, timeout, owns_task: false })
    }

    pub async fn submit(mut self, order: Order, detach: bool) -> Result<()> {
        let submission = Submission::new(Caller::User, order);
        match self.interrupts.race(self.timeout, self.errand.submit(&submission)).await? {
            Raced::Done(Started::Task(follower)) => self.follow(follower, detach).await,
            Raced::Done(Started::Reply(reply)) => self.print_reply(&reply),
            Raced::TimedOut => Err(submission.unanswered("timed out")),
            Raced::Interrupted => {
                Err(submission.unanswered("interrupted").with_code(Code::Interrupted))
            }
        }
    }

    pub async fn follow(mut self, mut follower: Follower<'_>, detach: bool) -> Result<()> {
        let errand = self.errand;
        let key = follower.task;
        if detach {
            errand.wait_for_launch(key).await?;
            let result = errand.result_of(key)?;
            return self.output.result(self.kind, &view::json::result(&result), |page| {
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
        let timeout = self.timeout;
        self.print_result(&result, follower.event_count)?;
        verdict(&result.task)
            .map_err(|error| if timed_out { timed_out_error(&result.task, timeout) } else { error })
    }

    /// The same for several tasks, with a progress bar and then a table.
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
                    errand.cancel(&late, false),
                    errand.wait_each(&local, Waiting::default(), &ended)
                );
                cancelled.or_log("cancel a task that timed out");
                waited
            };
            stop = self.interrupts.race(None, rest).await?;
        }
        if self.owns_task && matches!(stop, Raced::Interrupted) {
            // A second Ctrl-C stops waiting for this.
            stop = self.interrupts.race(None, errand.cancel(keys, false)).await?.map(drop);
        }
        match errand.tasks(keys)?.iter().find(|task| !task.state().is_at_rest()) {
            Some(task) if matches!(stop, Raced::Interrupted) => Err(stopped_following(task)),
            _ => Ok(late),
        }
    }

    fn print_result(self, result: &TaskResult, event_count: usize) -> Result<()> {
        #[derive(Serialize)]
        struct Summary<'a> {
            #[serde(flatten)]
            result: view::json::TaskResult<'a>,
            event_count: usize,
        }
        let printed_parts = self.updates.finish()?;
        self.output.result(
            self.kind,
            &Summary { result: view::json::result(result), event_count },
            |page| render::task::result(page, result, !printed_parts),
        )
    }

    fn print_reply(self, reply: &Reply) -> Result<()> {
        self.updates.print_documents(&reply.events)?;
        let event_count = reply.events.len();
        let data =
            json!({"task": null, "artifacts": [], "message": reply, "event_count": event_count});
        self.output.result(self.kind, &data, |page| render::task::parts(page, &reply.parts))
    }
}

fn timed_out_error(task: &Task, timeout: Option<Duration>) -> Error {
    Code::TaskFailed.error(format!(
        "task {} timed out after {}, and its agent was asked to cancel it",
        shell_word(&task.id),
        duration::show(timeout.unwrap_or_default())
    ))
}

pub fn stopped_following(task: &Task) -> Error {
    let id = shell_word(&task.id);
    Code::Interrupted
        .error(format!("stopped following task {id}, which goes on"))
        .hint(format!("errand task watch {id}\nerrand task cancel {id}"))
}
