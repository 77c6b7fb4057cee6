//! Decides what an agent's word changes in a stored task. Pure: it only makes a list of changes.

use std::borrow::Cow;

use jiff::{SignedDuration, Timestamp};
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use crate::a2a::wire::{About, Snapshot, Status};
use crate::base::secrets::Secrets;
use crate::model::{Artifact, Change, Message, State, SyncState, TaskPhase};
use crate::store::RemoteState;

/// How long an agent may go on showing a question that was answered.
const ANSWER_GRACE: SignedDuration = SignedDuration::from_secs(30);

pub struct Reconciler<'a> {
    pub known: RemoteState,
    stored_sync_state: SyncState,
    secrets: &'a Secrets,
    /// Without the lease, another process is part-way through storing this task's stream.
    has_lease: bool,
    changes: Vec<Change>,
}

impl<'a> Reconciler<'a> {
    pub fn new(known: RemoteState, secrets: &'a Secrets, has_lease: bool) -> Self {
        Self {
            stored_sync_state: known.sync_state.clone(),
            known,
            secrets,
            has_lease,
            changes: Vec::new(),
        }
    }

    /// The changes decided since the last call.
    pub fn take(&mut self) -> Vec<Change> {
        if self.known.sync_state != self.stored_sync_state {
            self.stored_sync_state = self.known.sync_state.clone();
            self.changes.push(Change::SyncState(self.stored_sync_state.clone()));
        }
        std::mem::take(&mut self.changes)
    }

    pub fn add(&mut self, change: Change) {
        self.changes.push(change);
    }

    /// Whether the agent has said that the task is over.
    fn is_closed(&self) -> bool {
        matches!(self.known.phase, TaskPhase::Remote { state, .. } if state.is_terminal())
    }

    pub fn context(&mut self, about: &About) {
        if let (None, Some(context)) = (&self.known.context, &about.context_id) {
            self.known.context = Some(context.clone());
            self.changes.push(Change::Context(context.clone()));
        }
    }

    pub fn message(&mut self, message: Message) {
        self.changes.push(Change::Message(without_secrets(message, self.secrets)));
    }

    /// The user's reply was accepted, so the task is no longer waiting for one.
    pub fn answered(&mut self) {
        if self.known.phase.state().needs_input() {
            self.known.sync_state.answered_at = Some(Timestamp::now());
            self.set_state(State::Working, None);
        }
    }

    pub fn status(&mut self, status: Status) {
        let summary = status.text().map(|text| self.secrets.hide(text).into_owned());
        let sync_state = &mut self.known.sync_state;
        let is_older = status.time.is_some_and(|time| Some(time) < sync_state.status_time);
        let is_late = !self.has_lease && is_older && !status.state.is_terminal();
        if !is_late && !self.is_closed() {
            let sync_state = &mut self.known.sync_state;
            sync_state.status_time = status.time;
            sync_state.status_message = status.message.as_ref().map(|message| message.id.clone());
            sync_state.answered_at = None;
            self.set_state(status.state, summary);
        }
        if let Some(message) = status.message {
            self.message(message);
        }
    }

    fn set_state(&mut self, state: State, summary: Option<String>) {
        let phase = TaskPhase::Remote { state, summary: summary.clone() };
        if phase != self.known.phase {
            self.known.phase = phase;
            self.changes.push(Change::RemoteStatus { state, summary });
        }
    }

    fn shows_the_answered_question(&self, status: &Status) -> bool {
        let sync_state = &self.known.sync_state;
        let same_message = status
            .message
            .as_ref()
            .is_none_or(|message| Some(&message.id) == sync_state.status_message.as_ref());
        status.state.needs_input()
            && sync_state
                .answered_at
                .is_some_and(|at| Timestamp::now().duration_since(at) < ANSWER_GRACE)
            && status.time <= sync_state.status_time
            && same_message
    }

    /// Without `whole`, the snapshot was asked to leave out its artifacts.
    pub fn snapshot(&mut self, snapshot: Snapshot, whole: bool, status_counts: bool) {
        let Snapshot { about, status, artifacts, history, raw, .. } = snapshot;
        let status_counts = status_counts && !self.shows_the_answered_question(&status);
        let digest = hex::encode(Sha256::digest(raw.get()));
        let sync_state = &self.known.sync_state;
        let same_status =
            status.state == self.known.phase.state() && status.time == sync_state.status_time;
        let nothing_new = if whole {
            digest == sync_state.digest && !sync_state.behind
        } else {
            !sync_state.digest.is_empty()
        };
        if (nothing_new && (same_status || !status_counts))
            || (self.is_closed() && status.state != self.known.phase.state())
        {
            return;
        }
        // A finished task's artifacts are final, so they are right whatever a stream has yet to store.
        let takes_artifacts = whole && (self.has_lease || status.state.is_terminal());
        self.known.sync_state.digest = digest;
        self.known.sync_state.behind = !takes_artifacts;
        self.context(&about);
        self.changes.push(Change::Raw(raw_without_secrets(raw, self.secrets)));
        for message in history {
            self.message(message);
        }
        if takes_artifacts {
            self.changes.extend(artifacts.into_iter().map(Change::Artifact));
        }
        if status_counts {
            self.status(status);
        }
    }

    /// Chunks of one artifact that come together are stored as one change.
    pub fn artifact(&mut self, artifact: Artifact, append: bool) {
        if self.is_closed() && !self.known.sync_state.behind {
            return;
        }
        // The stored artifacts are no longer those of the last snapshot.
        self.known.sync_state.digest.clear();
        match self.changes.last_mut() {
            Some(Change::Append(earlier)) if append && earlier.id == artifact.id => {
                earlier.name = artifact.name.or(earlier.name.take());
                earlier.description = artifact.description.or(earlier.description.take());
                earlier.metadata = artifact.metadata.or(earlier.metadata.take());
                earlier.extend(artifact.parts, true);
            }
            _ => self.changes.push(if append {
                Change::Append(artifact)
            } else {
                Change::Artifact(artifact)
            }),
        }
    }
}

pub fn without_secrets(message: Message, secrets: &Secrets) -> Message {
    let raw = message.raw.map(|raw| raw_without_secrets(raw, secrets));
    Message { text: secrets.hide(&message.text).into_owned(), raw, ..message }
}

fn raw_without_secrets(raw: Box<RawValue>, secrets: &Secrets) -> Box<RawValue> {
    match secrets.hide_values_in_json(raw.get()) {
        Cow::Owned(hidden) => RawValue::from_string(hidden).unwrap_or_default(),
        Cow::Borrowed(_) => raw,
    }
}
