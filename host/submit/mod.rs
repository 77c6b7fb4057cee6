//! The one way that work reaches an agent, whoever asks and whichever agent it is.
//!
//! A [`Submission`] is first checked against its [`Caller`], then made into a `Plan`, which stores
//! nothing. A plan for a local agent is then queued, and one for a remote agent sent.

mod batch;
mod caller;
mod contribution;
mod earlier_work;
mod follow_up;
mod launch;
mod left_off;
mod local;
mod message;
mod payload;
mod pending_brief;
mod plan;
mod remote_task;
mod request;
mod retry;

use std::cell::OnceCell;

pub use caller::{Caller, CallerPolicy};
pub use launch::BuiltLaunch;
pub use message::{MessageRequest, PartInput, as_text};
pub use payload::PayloadInput;
use plan::Plan;
pub use remote_task::BRIEF_MARK;
pub use request::RunRequest;

use crate::a2a::wire::Outgoing;
use crate::app::Errand;
use crate::base::error::{Code, Error, Result};
use crate::model::{Message, TaskKey};
use crate::remote::{Dispatch, Reply, Sent};
use crate::store::Survives;
use crate::tasks::Follower;

/// What is asked for.
#[derive(Clone)]
pub enum Order {
    /// A new task, from a definition.
    Run(Box<RunRequest>),
    /// An answer to a local task. One that has finished gets a follow-up: a new task that goes on from it.
    Reply { task: TaskKey, message: Message },
    /// A finished task once more, with the brief that it had. `after` replaces what it waited for.
    Repeat { task: TaskKey, agent: String, after: Vec<TaskKey> },
    /// A message for a remote agent, as it is.
    Send { agent: String, message: Box<Outgoing>, stream: bool },
}

pub struct Submission<'a> {
    caller: Caller<'a>,
    order: Order,
    /// The message that it has become, if its agent is remote.
    dispatch: OnceCell<Dispatch>,
}

impl<'a> Submission<'a> {
    pub fn new(caller: Caller<'a>, order: Order) -> Self {
        Self { caller, order, dispatch: OnceCell::new() }
    }

    /// The error for a submission that was given up, for the reason `why`, before it had a task.
    pub fn unanswered(&self, why: &str) -> Error {
        match self.dispatch.get() {
            Some(dispatch) => dispatch.unanswered(&format!("{why} before the agent named a task")),
            None => Code::Unreachable.error(format!("{why}, and nothing was started")),
        }
    }
}

/// What came of a submission.
pub enum Started<'a> {
    /// A remote agent answered with a message and no task.
    Message(Box<Reply>),
    Task(Follower<'a>),
}

impl Started<'_> {
    /// For work that only a task can stand for.
    pub fn into_task(self) -> Result<TaskKey> {
        match self {
            Self::Task(follower) => Ok(follower.task),
            Self::Message(reply) => Err(Code::Protocol
                .error(format!("the agent made no task, and said: {}", reply.message.text))),
        }
    }
}

impl Errand {
    /// Returns once the task is stored. It goes on without this process.
    pub async fn submit(&self, submission: &Submission<'_>) -> Result<Started<'_>> {
        let caller = &submission.caller;
        if let Some(task) = caller.check_room(self.store()?)? {
            return Ok(Started::Task(self.follow(task)));
        }
        let order = caller.restrict(self, submission.order.clone())?;
        match self.plan(order).await? {
            Plan::Send { dispatch, retry_of } => {
                self.send_planned(submission.dispatch.get_or_init(|| *dispatch), retry_of).await
            }
            Plan::Local(plan) => {
                let after = self.last_event()?;
                let task = self
                    .queue_plans(caller, vec![*plan], local::OnFailure::Refuse)
                    .await?
                    .remove(0);
                Ok(Started::Task(Follower::new(self, task, None, after)))
            }
        }
    }

    async fn send_planned(
        &self,
        dispatch: &Dispatch,
        retry_of: Option<TaskKey>,
    ) -> Result<Started<'_>> {
        match self.send(dispatch).await? {
            Sent::Reply(reply) => Ok(Started::Message(reply)),
            Sent::Task { tracker, after } => {
                if let Some(old) = retry_of {
                    let id = self.task(tracker.task)?.id;
                    self.store()?
                        .write(Survives::Kill, |writer| retry::mark_retried(writer, old, &id))?;
                }
                Ok(Started::Task(Follower::new(self, tracker.task, Some(tracker), after)))
            }
        }
    }
}
