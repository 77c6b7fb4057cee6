//! The one way in: every update, local or remote, goes through [`Writer::apply`].

use jiff::Timestamp;
use rusqlite::params;
use serde_json::Value;

use super::Store;
use super::bodies::BodyChanges;
use crate::base::error::Result;
use crate::model::{Change, TaskKey, Update};

/// Whom an update is about, when it may have no task.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub task: Option<TaskKey>,
    pub agent: &'a str,
    pub context: Option<&'a str>,
}

/// An open write transaction.
pub struct Writer<'a> {
    pub(super) store: &'a Store,
    pub(super) bodies: BodyChanges,
    pub(super) now: i64,
}

impl<'a> Writer<'a> {
    pub(super) fn new(store: &'a Store) -> Self {
        Self { store, bodies: BodyChanges::default(), now: Timestamp::now().as_microsecond() }
    }

    /// Reads see what this transaction has written.
    pub fn store(&self) -> &'a Store {
        self.store
    }

    /// Stores an update and its journal entry, or, if it came too late to count, nothing.
    pub fn apply(&mut self, task: TaskKey, update: &Update) -> Result<bool> {
        for change in &update.changes {
            if !self.is_in_time(task, change)? {
                return Ok(false);
            }
        }
        for change in &update.changes {
            self.change(task, change)?;
        }
        let sql = "UPDATE tasks SET updated_at = ? WHERE key = ? RETURNING agent, context_id";
        let names =
            self.store.row(sql, [self.now, task.0], |row| Ok((row.get(0)?, row.get(1)?)))?;
        let (agent, context): (String, Option<String>) = names.unwrap_or_default();
        self.journal(
            Subject { task: Some(task), agent: &agent, context: context.as_deref() },
            &update.entries,
        )?;
        Ok(true)
    }

    fn is_in_time(&self, task: TaskKey, change: &Change) -> Result<bool> {
        match change {
            Change::Status { .. } | Change::Name(_) | Change::Progress(_) => {
                Ok(!self.store.state(task)?.is_terminal() || self.store.sync_state(task)?.given_up)
            }
            Change::RunStarted { run, .. } | Change::RunEnding { run, .. } => {
                self.store.is_open(run)
            }
            Change::RunSettled { run, .. } => self.store.is_live(run),
            _ => Ok(true),
        }
    }

    fn change(&mut self, task: TaskKey, change: &Change) -> Result<()> {
        match change {
            Change::Status { state, summary } => {
                let sql = "UPDATE tasks SET state = ?, summary = ? WHERE key = ?";
                self.store.execute(sql, params![<&str>::from(state), summary, task.0])?;
            }
            Change::Name(naming) => {
                self.store.execute(
                    "UPDATE tasks SET title = ? WHERE key = ?",
                    params![naming.title, task.0],
                )?;
                self.edit_details(task, |details| {
                    details.description.clone_from(&naming.description);
                    details.icon = naming.icon.clone().or(details.icon.take());
                    details.tags.clone_from(&naming.tags);
                })?;
            }
            Change::Progress(progress) => self.edit_details(task, |details| {
                let earlier_step = details.progress.take().and_then(|earlier| earlier.step);
                let progress = details.progress.insert(progress.clone());
                progress.step = progress.step.take().or(earlier_step);
            })?,
            Change::Facts(Value::Null) => {}
            Change::Facts(facts) => {
                let sql = "UPDATE tasks SET details = json_patch(details, ?) WHERE key = ?";
                self.store.execute(sql, params![facts.to_string(), task.0])?;
            }
            Change::Artifact(artifact) => self.put_artifact(task, artifact, false)?,
            Change::Append(artifact) => self.put_artifact(task, artifact, true)?,
            Change::Message(message) => self.put_message(task, message)?,
            Change::Link(link) => self.link(task, link)?,
            Change::Context(context) => {
                self.store.execute(
                    "UPDATE tasks SET context_id = ? WHERE key = ?",
                    params![context, task.0],
                )?;
            }
            Change::Raw(raw) => self.put_raw(task, raw)?,
            Change::SyncState(sync_state) => self.put_sync_state(task, sync_state)?,
            Change::RunQueued { run, spec, waiter, delay } => {
                self.queue_run(task, run, spec, waiter, *delay)?
            }
            Change::RunChecked { run } => self.mark_checked(run)?,
            Change::RunStarted { run, supervisor_pid } => self.start_run(run, *supervisor_pid)?,
            Change::RunEnding { run, ending } => self.end_run(run, ending)?,
            Change::RunSettled { run, settled } => self.settle_run(task, run, settled)?,
        }
        Ok(())
    }
}
