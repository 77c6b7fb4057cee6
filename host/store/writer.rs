//! The one way in: every update, local or remote, goes through [`Writer::apply`].

use jiff::Timestamp;
use rusqlite::params;

use super::Store;
use super::bodies::BodyChanges;
use crate::error::Result;
use crate::model::{Change, TaskKey, Update};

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
        self.store.execute("UPDATE tasks SET updated_at = ? WHERE key = ?", [self.now, task.0])?;
        self.journal(task, update)?;
        Ok(true)
    }

    fn is_in_time(&self, task: TaskKey, change: &Change) -> Result<bool> {
        match change {
            Change::Status { .. } | Change::Name(_) | Change::Progress(_) => {
                Ok(!self.store.state(task)?.is_terminal())
            }
            Change::RunStarted { run, .. } | Change::RunEnding { run, .. } => {
                self.store.is_open(run)
            }
            Change::RunSettled { run, .. } => self.store.is_live(run),
            Change::Url(_) | Change::Artifact(_) | Change::RunCreated { .. } => Ok(true),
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
            Change::Url(url) => {
                self.edit_details(task, |details| details.url = Some(url.clone()))?
            }
            Change::Artifact(artifact) => self.put_artifact(task, artifact)?,
            Change::RunCreated { run, recipe } => self.create_run(task, run, recipe)?,
            Change::RunStarted { run, supervisor_pid } => self.start_run(run, *supervisor_pid)?,
            Change::RunEnding { run, ending } => self.end_run(run, ending)?,
            Change::RunSettled { run, settled } => self.settle_run(run, settled)?,
        }
        Ok(())
    }
}
