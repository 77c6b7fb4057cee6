//! Stores what a remote agent said.

use serde_json::json;

use super::reconciler::Reconciler;
use crate::a2a::Arrival;
use crate::a2a::wire::{Frame, Snapshot, Status};
use crate::app::Remote;
use crate::base::error::Result;
use crate::base::secrets::Secrets;
use crate::base::text::one_line;
use crate::model::{Entries, EventType, TaskKey, Update};
use crate::plugin::MAX_TITLE_CHARS;
use crate::store::{RemoteTask, Store, Survives, Writer};

/// One task's share of an open transaction.
pub struct Recorder<'a, 'w> {
    writer: &'a mut Writer<'w>,
    secrets: &'a Secrets,
    pub reconciler: Reconciler<'a>,
    task: TaskKey,
    task_id: &'a str,
    entries: Option<Entries>,
}

/// What a stream's earlier frames mean for its later ones.
#[derive(Default)]
pub struct StreamMemory {
    /// Chunks may have been missed, and no snapshot has made up for them yet.
    pub gap: bool,
    /// The stream answers this question, and may open by showing it again.
    pub answers: Option<Option<String>>,
    /// It was joined part-way. Such a stream may repeat chunks that its snapshot already held.
    pub joined_late: bool,
    /// Chunks were stored that may be such repeats.
    pub in_doubt: bool,
    pub came_to_rest: bool,
    /// The status that ended the stream, kept back until the artifacts have been fetched.
    pub withheld: Option<Status>,
}

impl<'a, 'w> Recorder<'a, 'w> {
    pub fn new(
        writer: &'a mut Writer<'w>,
        remote: &'a Remote,
        task: TaskKey,
        task_id: &'a str,
        has_lease: bool,
    ) -> Result<Self> {
        let reconciler =
            Reconciler::new(writer.store().remote_state(task)?, remote.secrets(), has_lease);
        Ok(Self { writer, secrets: remote.secrets(), reconciler, task, task_id, entries: None })
    }

    /// A task that was asked for. The journal gets a summary, and only if something changed.
    pub fn fetched(mut self, snapshot: Snapshot, whole: bool) -> Result<()> {
        let artifacts: Vec<_> = snapshot.artifacts.iter().map(|artifact| &artifact.id).collect();
        let mut payload = json!({
            "state": snapshot.status.state,
            "message": snapshot.status.text().map(|text| one_line(text, 2000)),
            "artifacts": artifacts,
            "metadata": snapshot.metadata,
        });
        self.secrets.hide_in_json(&mut payload);
        self.reconciler.snapshot(snapshot, whole, true);
        let changes = self.reconciler.take();
        if !changes.is_empty() {
            self.writer
                .apply(self.task, &Update::new(EventType::TaskUpdated, &payload, changes))?;
        }
        Ok(())
    }

    /// Ends a task on its stream's word alone. A later wait still tries to fetch its artifacts.
    pub fn unconfirmed(mut self, status: Status) -> Result<()> {
        self.entries =
            Some(Entries::one(EventType::TaskUpdated, json!({"state": status.state}).to_string()));
        self.reconciler.known.sync_state.behind = true;
        self.reconciler.status(status);
        self.flush()
    }

    /// Frames of a stream. Every one is journalled, whether or not it changes anything.
    pub fn streamed(mut self, arrivals: Vec<Arrival>, memory: &mut StreamMemory) -> Result<()> {
        for Arrival { frame, json } in arrivals {
            let event = event_type(&frame);
            let line = self.secrets.journal_line(&json);
            match &mut self.entries {
                Some(entries) if entries.event == event && event == EventType::StreamArtifact => {
                    entries.push(&line)
                }
                _ => {
                    self.flush()?;
                    let line = match line {
                        std::borrow::Cow::Owned(line) => line,
                        std::borrow::Cow::Borrowed(_) => json,
                    };
                    self.entries = Some(Entries::one(event, line));
                }
            }
            if frame.task_id().is_none_or(|id| id == self.task_id) {
                self.frame(frame, memory);
            }
        }
        self.flush()
    }

    fn frame(&mut self, frame: Frame, memory: &mut StreamMemory) {
        let question = memory.answers.take();
        if let Some(about) = frame.about() {
            self.reconciler.context(about);
        }
        match frame {
            Frame::Task(snapshot) => {
                let status = &snapshot.status;
                let repeats = |question: Option<String>| {
                    status.text().is_none_or(|text| Some(text) == question.as_deref())
                };
                let is_old_question = status.state.needs_input() && question.is_some_and(repeats);
                let at_rest = status.state.is_at_rest();
                self.reconciler.snapshot(*snapshot, true, !is_old_question);
                memory.gap = false;
                memory.in_doubt = false;
                memory.withheld = None;
                memory.came_to_rest = at_rest && self.reconciler.known.phase.state().is_at_rest();
            }
            Frame::Status { status, .. } => {
                memory.came_to_rest = status.state.is_at_rest();
                if memory.came_to_rest && (memory.gap || memory.in_doubt) {
                    memory.withheld = Some(*status);
                } else {
                    self.reconciler.known.sync_state.behind &= !memory.came_to_rest;
                    self.reconciler.status(*status);
                }
            }
            Frame::Artifact { artifact, append, .. } if !(memory.gap && append) => {
                memory.in_doubt |= append && memory.joined_late;
                self.reconciler.artifact(artifact, append);
            }
            Frame::Message(said) => self.reconciler.message(said.message),
            Frame::Artifact { .. } | Frame::Unknown => {}
        }
    }

    fn flush(&mut self) -> Result<()> {
        if let Some(entries) = self.entries.take() {
            self.writer.apply(self.task, &Update { entries, changes: self.reconciler.take() })?;
        }
        Ok(())
    }
}

pub fn event_type(frame: &Frame) -> EventType {
    match frame {
        Frame::Task(_) => EventType::StreamTask,
        Frame::Message(_) => EventType::StreamMessage,
        Frame::Status { .. } => EventType::StreamStatus,
        Frame::Artifact { .. } => EventType::StreamArtifact,
        Frame::Unknown => EventType::StreamUnknown,
    }
}

/// Stores tasks that were asked for outside any stream, known before or not.
pub fn store_snapshots(
    store: &Store,
    remote: &Remote,
    snapshots: Vec<Snapshot>,
    whole: bool,
) -> Result<Vec<TaskKey>> {
    // Held until the commit, so that no stream starts from what is about to be replaced.
    let mut leases = Vec::new();
    store.write(Survives::Kill, |writer| {
        let mut keys = Vec::new();
        // Oldest first, so that tasks without a time keep the agent's order.
        for snapshot in snapshots.into_iter().rev() {
            let id = snapshot.id().to_owned();
            let request = snapshot.history.iter().find(|message| message.role == "user");
            let title = request
                .map(|message| one_line(&remote.secrets().hide(&message.text), MAX_TITLE_CHARS));
            let key = writer.find_or_add_remote_task(&RemoteTask {
                id: &id,
                agent: &remote.name,
                title: title.as_deref(),
                created_at: snapshot.status.time,
                ..RemoteTask::default()
            })?;
            let lease = if whole && !snapshot.status.state.is_terminal() {
                store.try_lease(&remote.name, &id)?
            } else {
                None
            };
            Recorder::new(writer, remote, key, &id, lease.is_some())?.fetched(snapshot, whole)?;
            leases.extend(lease);
            keys.push(key);
        }
        keys.reverse();
        Ok(keys)
    })
}
