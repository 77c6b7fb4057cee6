//! An open write transaction, and the changes that it can make to a task besides its phase.

use jiff::Timestamp;
use rusqlite::params;

use super::Store;
use super::bodies::BodyChanges;
use super::phases::task_is_gone;
use super::sql::{Json, to_json};
use crate::base::error::Result;
use crate::model::lifecycle::Transition;
use crate::model::{
    Change, Details, Entries, EventType, Launch, Naming, Progress, TaskKey, Trigger, Update,
};

/// Whom an event is about, when it may have no task.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub task: Option<TaskKey>,
    pub agent: &'a str,
    pub context: Option<&'a str>,
}

pub struct Writer<'a> {
    pub(super) store: &'a Store,
    pub(super) bodies: BodyChanges,
    pub(super) now: Timestamp,
}

impl<'a> Writer<'a> {
    pub(super) fn new(store: &'a Store) -> Self {
        Self { store, bodies: BodyChanges::default(), now: Timestamp::now() }
    }

    /// Reads see what this transaction has written.
    pub fn store(&self) -> &'a Store {
        self.store
    }

    /// Stores `changes`, and an event that describes them. It names `run`, if they are that run's doing.
    pub fn record(
        &mut self,
        task: TaskKey,
        run: Option<&str>,
        event: EventType,
        changes: Vec<Change>,
    ) -> Result<()> {
        let entries = Entries::describing(event, run, &Transition::default(), &changes);
        self.apply(task, &Update { entries, changes })
    }

    /// Stores an update and its journal entries.
    pub fn apply(&mut self, task: TaskKey, update: &Update) -> Result<()> {
        for change in &update.changes {
            self.change(task, change)?;
        }
        self.journal_for(task, &update.entries)
    }

    pub(super) fn journal_for(&mut self, task: TaskKey, entries: &Entries) -> Result<()> {
        let sql = "UPDATE tasks SET updated_at = ? WHERE key = ? RETURNING agent, context_id";
        let names = self.store.row(sql, [self.now.as_microsecond(), task.0], |row| {
            Ok((row.get::<_, String>(0)?, row.get::<_, Option<String>>(1)?))
        })?;
        let (agent, context) = names.ok_or_else(task_is_gone)?;
        let subject = Subject { task: Some(task), agent: &agent, context: context.as_deref() };
        self.journal(subject, entries)
    }

    pub(super) fn change(&mut self, task: TaskKey, change: &Change) -> Result<()> {
        match change {
            Change::Launch(launch) => self.put_launch(task, launch),
            Change::Name(naming) => self.put_naming(task, naming),
            Change::Progress(progress) => self.put_progress(task, progress.clone()),
            Change::Activity { label, .. } => {
                self.put_progress(task, Progress { step: None, note: Some((*label).into()) })
            }
            Change::Confinement { is_enforced, network } => self.edit_details(task, |details| {
                details.authority_enforced = Some(*is_enforced);
                details.network = Some(network.clone());
            }),
            Change::AgentVersion(version) => {
                self.edit_details(task, |details| details.agent_version.clone_from(version))
            }
            Change::Session(session) => {
                self.edit_details(task, |details| details.session.clone_from(session))
            }
            Change::Usage(usage, budget) => self.put_usage(task, *usage, budget.as_deref()),
            Change::ConversationUsage(usage) => {
                self.edit_details(task, |details| details.conversation_usage = *usage)
            }
            Change::Notes(notes) => self.edit_details(task, |details| {
                details.notes.retain(|note| !notes.contains(note));
                details.notes.extend(notes.iter().cloned());
            }),
            Change::RefusedHost(host) => {
                self.edit_details(task, |details| details.refused_hosts.push(host.clone()))
            }
            Change::RetriedBy(id) => {
                self.edit_details(task, |details| details.retried_by = Some(id.clone()))
            }
            Change::Work(change) => self.change_work(task, change.clone()),
            Change::Tail(tail) => self.put_tail(task, tail),
            Change::Artifact(artifact) => self.put_artifact(task, artifact, false),
            Change::Append(artifact) => self.put_artifact(task, artifact, true),
            Change::Message(message) => self.put_message(task, message),
            Change::Link(link) => self.link(task, link),
            Change::Context(context) => {
                let sql = "UPDATE tasks SET context_id = ? WHERE key = ?";
                self.store.execute(sql, params![context, task.0])
            }
            Change::RemoteStatus { state, summary } => {
                let trigger = Trigger::RemoteStatus { state: *state, summary: summary.clone() };
                self.advance(task, trigger, &[]).map(drop)
            }
            Change::Raw(raw) => self.put_raw(task, raw),
            Change::SyncState(state) => self.put_sync_state(task, state),
        }
    }

    pub(super) fn put_launch(&self, task: TaskKey, launch: &Launch) -> Result<()> {
        let sql = "REPLACE INTO launches (task, launch) VALUES (?, ?)";
        self.store.execute(sql, params![task.0, to_json(launch)?])?;
        let sql = "UPDATE tasks SET title = ?, project = ? WHERE key = ?";
        self.store.execute(sql, params![launch.title, launch.project.to_string_lossy(), task.0])?;
        for link in &launch.links {
            self.link(task, link)?;
        }
        self.edit_details(task, |details| {
            details.definition = Some(launch.definition.clone());
            details.authority = Some(launch.authority);
            details.icon.clone_from(&launch.icon);
            details.steps.clone_from(&launch.steps);
            details.notes.clone_from(&launch.notes);
            let conversation = launch.conversation.as_ref();
            details.session = conversation.map(|earlier| earlier.session.clone());
            details.conversation_usage =
                conversation.map(|earlier| earlier.usage).unwrap_or_default();
        })
    }

    fn put_naming(&self, task: TaskKey, naming: &Naming) -> Result<()> {
        let sql = "UPDATE tasks SET title = ? WHERE key = ?";
        self.store.execute(sql, params![naming.title, task.0])?;
        self.edit_details(task, |details| {
            details.description.clone_from(&naming.description);
            details.icon = naming.icon.clone().or(details.icon.take());
            details.tags.clone_from(&naming.tags);
        })
    }

    /// A note alone leaves the step as it was.
    fn put_progress(&self, task: TaskKey, progress: Progress) -> Result<()> {
        self.edit_details(task, |details| {
            let earlier_step = details.progress.take().and_then(|earlier| earlier.step);
            details.progress = Some(Progress { step: progress.step.or(earlier_step), ..progress });
        })
    }

    fn link(&self, task: TaskKey, link: &str) -> Result<()> {
        self.store.execute("INSERT OR IGNORE INTO links VALUES (?, ?)", params![task.0, link])
    }

    pub(super) fn edit_details(
        &self,
        task: TaskKey,
        edit: impl FnOnce(&mut Details),
    ) -> Result<()> {
        let sql = "SELECT details FROM tasks WHERE key = ?";
        let stored = self.store.row(sql, [task.0], |row| row.get(0))?;
        let Json(mut details) = stored.ok_or_else(task_is_gone)?;
        edit(&mut details);
        let sql = "UPDATE tasks SET details = ? WHERE key = ?";
        self.store.execute(sql, params![to_json(&details)?, task.0])
    }
}
