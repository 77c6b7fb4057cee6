//! Stays with a task until it is at rest, then prints its result and exits as it did.

mod several;

use std::time::Duration;

use serde::Serialize;
use serde_json::json;

use super::interrupts::{Interrupts, Raced};
use super::output::{Mode, Output};
use super::page::DIM;
use super::render;
use super::updates::Updates;
use super::verdict::verdict;
use crate::app::Errand;
use crate::base::duration;
use crate::base::error::{Code, Error, Result};
use crate::base::text::shell_word;
use crate::model::{Task, TaskResult};
use crate::remote::Reply;
use crate::submit::{Caller, Order, Started, Submission};
use crate::tasks::{Follower, RemoteCancel};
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
    owns_task: bool,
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

    /// For the command that starts the task: Ctrl-C and the timeout then cancel it.
    #[must_use]
    pub fn owning_the_task(self) -> Self {
        Self { owns_task: true, ..self }
    }

    pub async fn submit(mut self, order: Order, detach: bool) -> Result<()> {
        let submission = Submission::new(Caller::User, order);
        match self.interrupts.race(self.timeout, self.errand.submit(&submission)).await? {
            Raced::Done(Started::Task(follower)) => self.follow(follower, detach).await,
            Raced::Done(Started::Message(reply)) => self.print_reply(&reply),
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
            stop = self
                .interrupts
                .race(None, errand.cancel(&[key], RemoteCancel::AskAgent))
                .await?
                .map(drop);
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
