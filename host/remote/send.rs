//! Sends a message, once.

use std::cell::Cell;
use std::time::Duration;

use serde::Serialize;
use serde_json::json;

use super::connection::explain;
use super::reconciler::without_secrets;
use super::recorder::{Recorder, event_type};
use super::tracker::Tracker;
use crate::a2a::wire::{self, Frame, Outgoing};
use crate::a2a::{Arrival, Failure, FailureKind, FrameStream, Operation};
use crate::app::Errand;
use crate::app::Remote;
use crate::base::error::{Code, Error, Result};
use crate::base::text::{one_line, shell_word};
use crate::model::{
    Body, Change, Entries, Event, EventFilter, EventType, Launch, Message, Part, PartKind,
};
use crate::plugin::MAX_TITLE_CHARS;
use crate::store::{RemoteTask, Subject, Survives};

/// How long a stream that opened with a message may take to name a task after all.
const AFTER_MESSAGE_TIME: Duration = Duration::from_secs(1);

/// One message on its way.
pub struct Dispatch {
    pub agent: String,
    pub message: Outgoing,
    pub stream: bool,
    /// What the message was built from, if a definition built it.
    pub launch: Option<Launch>,
    may_have_left: Cell<bool>,
}

pub enum Sent<'a> {
    /// The agent answered with a message and no task.
    Reply(Box<Reply>),
    /// The task is stored. Its events from this exchange come after the one numbered `after`.
    Task { tracker: Box<Tracker<'a>>, after: i64 },
}

#[derive(Serialize)]
pub struct Reply {
    #[serde(flatten)]
    pub message: Message,
    pub context_id: Option<String>,
    pub parts: Vec<Part>,
    #[serde(skip)]
    pub events: Vec<Event>,
}

impl Dispatch {
    pub fn new(agent: &str, message: Outgoing, stream: bool) -> Self {
        let message = Outgoing { id: uuid::Uuid::new_v4().to_string(), ..message };
        Self { agent: agent.into(), message, stream, launch: None, may_have_left: Cell::new(false) }
    }

    /// The error for a send that stopped, for the reason `why`, before the agent named a task.
    pub fn unanswered(&self, why: &str) -> Error {
        if !self.may_have_left.get() {
            return Code::Unreachable.error(format!("{why}; the message was not sent"));
        }
        let id = &self.message.id;
        let agent = &self.agent;
        let check = match &self.message.task_id {
            Some(task) => format!("errand task get {} --agent {agent} --remote", shell_word(task)),
            None => format!("errand task list --agent {agent} --remote"),
        };
        let error = Code::DeliveryUnknown
            .error(format!("{why}; it is not known whether message {id} was accepted"));
        let hint = format!("sending it again could do the work twice; look first with `{check}`");
        error.hint(hint).with_message_id(id)
    }

    fn title(&self) -> Option<String> {
        self.message.parts.iter().find_map(|part| match (&part.body, part.kind) {
            (Body::Bytes(text), PartKind::Text) => {
                Some(one_line(str::from_utf8(text).ok()?, MAX_TITLE_CHARS))
            }
            _ => None,
        })
    }
}

impl Errand {
    /// Returns as soon as the agent has named a task, or has answered without one.
    pub(crate) async fn send(&self, dispatch: &Dispatch) -> Result<Sent<'_>> {
        let mut journalled = None;
        let exchange = self.call(&dispatch.agent, async |remote| {
            let operation = if dispatch.stream { Operation::Stream } else { Operation::Send };
            let prepared = remote.client.prepare(operation, &dispatch.message)?;
            if journalled.is_none() {
                let message =
                    without_secrets(wire::message(&prepared.message)?.message, remote.secrets());
                journalled = Some((self.journal_sending(dispatch, remote, &message)?, message));
            }
            dispatch.may_have_left.set(true);
            let mut stream = remote.client.send(prepared).await?;
            first_frames(&mut stream).await.map(|arrivals| (stream, arrivals))
        });
        let ((stream, arrivals), remote) =
            exchange.await.map_err(|failure| match failure.kind {
                FailureKind::Cut => dispatch.unanswered(&failure.error.to_string()),
                FailureKind::Garbled if dispatch.may_have_left.get() => {
                    let mut unknown = dispatch.unanswered(&failure.error.to_string());
                    unknown.hint = failure.error.hint.or(unknown.hint);
                    unknown.with_code(Code::Protocol)
                }
                _ => failure.error,
            })?;
        let (after, sent) =
            journalled.ok_or_else(|| Code::Internal.error("the message was not journalled"))?;
        match arrivals.iter().find_map(names_a_task).map(String::from) {
            Some(id) => {
                let mut tracker = self.accept(dispatch, &remote, &id, sent, arrivals)?;
                if dispatch.stream && tracker.lease.is_some() {
                    tracker.stream = Some(stream);
                }
                Ok(Sent::Task { tracker: tracker.into(), after })
            }
            None => {
                self.store_reply(dispatch, &remote, arrivals).map(|reply| Sent::Reply(reply.into()))
            }
        }
    }

    /// Returns the number of the entry.
    fn journal_sending(
        &self,
        dispatch: &Dispatch,
        remote: &Remote,
        message: &Message,
    ) -> Result<i64> {
        let store = self.store()?;
        let text = one_line(&message.text, 2000);
        let mut payload =
            json!({"message_id": message.id, "text": text, "metadata": dispatch.message.metadata});
        remote.secrets().hide_in_json(&mut payload);
        store.write(Survives::Kill, |writer| {
            let subject = self.subject(dispatch, dispatch.message.context_id.as_deref())?;
            // It joins its task's history only once the agent has accepted it.
            writer.add_message(Subject { task: None, ..subject }, message)?;
            writer.journal(subject, &Entries::one(EventType::MessageSent, payload.to_string()))?;
            store.last_sequence()
        })
    }

    fn subject<'a>(&self, dispatch: &'a Dispatch, context: Option<&'a str>) -> Result<Subject<'a>> {
        let task =
            dispatch.message.task_id.as_ref().map(|id| self.store()?.task_key(&dispatch.agent, id));
        Ok(Subject { task: task.transpose()?.flatten(), agent: &dispatch.agent, context })
    }

    /// Stores the task that the agent named, with the frames that named it.
    fn accept(
        &self,
        dispatch: &Dispatch,
        remote: &Remote,
        id: &str,
        sent: Message,
        mut arrivals: Vec<Arrival>,
    ) -> Result<Tracker<'_>> {
        let store = self.store()?;
        let agent = dispatch.agent.as_str();
        let lease = store.try_lease(agent, id)?;
        let title = dispatch.title().map(|title| remote.secrets().hide(&title).into_owned());
        let new_task = RemoteTask {
            id,
            agent,
            title: title.as_deref(),
            launch: dispatch.launch.as_ref(),
            ..RemoteTask::default()
        };
        store.write(Survives::Kill, |writer| {
            let mut tracker =
                Tracker::new(self, writer.find_or_add_remote_task(&new_task)?, agent, id);
            let mut recorder = Recorder::new(writer, remote, tracker.task, id, lease.is_some())?;
            let known = &recorder.reconciler.known;
            tracker.memory.answers =
                dispatch.message.task_id.as_ref().map(|_| known.phase.summary().map(String::from));
            // Without a snapshot first, what is stored of a running task may lack chunks.
            tracker.memory.gap = lease.is_none()
                || (tracker.memory.answers.is_some()
                    && (known.sync_state.behind || !known.phase.state().is_at_rest()));
            recorder.reconciler.answered();
            recorder.reconciler.message(sent);
            for id in &dispatch.message.reference_task_ids {
                recorder.reconciler.add(Change::Link(format!("task:{id}")));
            }
            match arrivals.pop() {
                Some(Arrival { frame: Frame::Task(snapshot), .. }) if !dispatch.stream => {
                    recorder.fetched(*snapshot, true)?
                }
                last => recorder
                    .streamed(arrivals.into_iter().chain(last).collect(), &mut tracker.memory)?,
            }
            tracker.backoff.answered();
            tracker.fresh = lease.is_some();
            tracker.lease = lease;
            Ok(tracker)
        })
    }

    fn store_reply(
        &self,
        dispatch: &Dispatch,
        remote: &Remote,
        arrivals: Vec<Arrival>,
    ) -> Result<Reply> {
        let store = self.store()?;
        store.write(Survives::Kill, |writer| {
            let before = store.last_sequence()?;
            let mut reply: Option<Reply> = None;
            for Arrival { frame, json } in arrivals {
                let event =
                    if dispatch.stream { event_type(&frame) } else { EventType::MessageReceived };
                let subject = self.subject(
                    dispatch,
                    frame.about().and_then(|about| about.context_id.as_deref()),
                )?;
                writer.journal(
                    subject,
                    &Entries::one(event, remote.secrets().journal_line(&json).into()),
                )?;
                if let Frame::Message(said) = &frame {
                    let message = without_secrets(said.message.clone(), remote.secrets());
                    writer.add_message(subject, &message)?;
                    let earlier_parts = reply.take().map(|reply| reply.parts).unwrap_or_default();
                    let context_id = said.about.context_id.clone();
                    let parts = [earlier_parts, said.parts.clone()].concat();
                    reply = Some(Reply { message, context_id, parts, events: Vec::new() });
                }
            }
            let nothing = || {
                Failure::from(Code::Protocol.error("its answer has neither a task nor a message"))
            };
            let reply = reply.ok_or_else(|| explain(&remote.name, None, nothing()))?;
            Ok(Reply { events: store.events_after(&EventFilter::default(), before)?, ..reply })
        })
    }
}

/// A message may name a task that its agent never keeps, so it does not count.
fn names_a_task(arrival: &Arrival) -> Option<&str> {
    match &arrival.frame {
        Frame::Message(_) => None,
        frame => frame.task_id(),
    }
}

/// Reads until the agent names a task, or has given its whole answer without one.
async fn first_frames(stream: &mut FrameStream) -> Result<Vec<Arrival>, Failure> {
    const MAX_FRAMES_WITHOUT_A_TASK: usize = 1000;
    let mut arrivals: Vec<Arrival> = Vec::new();
    while !arrivals.iter().any(|arrival| names_a_task(arrival).is_some()) {
        let has_message = arrivals.iter().any(|arrival| matches!(arrival.frame, Frame::Message(_)));
        // No idle limit here: giving up before the task has an id would lose it.
        let more = match has_message {
            true => tokio::time::timeout(AFTER_MESSAGE_TIME, stream.next(true))
                .await
                .unwrap_or(Ok(Vec::new()))
                .unwrap_or_default(),
            false => stream.next(true).await?,
        };
        match (more.is_empty(), arrivals.len()) {
            (true, 0) => {
                return Err(Code::Unreachable
                    .error("it closed the stream without an event")
                    .into());
            }
            (true, _) => break,
            (false, MAX_FRAMES_WITHOUT_A_TASK..) => {
                return Err(Code::Protocol.error("its stream names no task").into());
            }
            (false, _) => arrivals.extend(more),
        }
    }
    Ok(arrivals)
}
