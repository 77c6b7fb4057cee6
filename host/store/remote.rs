//! What the store keeps only for remote agents.

use rusqlite::params;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::sql::{Json, to_json};
use super::{Store, Writer};
use crate::base::error::Result;
use crate::model::{SyncState, TaskKey, TaskPhase};

/// What decides whether an agent's word about a task is news.
pub struct RemoteState {
    pub phase: TaskPhase,
    pub context: Option<String>,
    pub sync_state: SyncState,
}

impl Store {
    pub fn sync_state(&self, task: TaskKey) -> Result<SyncState> {
        let state =
            self.row("SELECT sync_state FROM remote_tasks WHERE task = ?", [task.0], |row| {
                row.get(0)
            })?;
        Ok(state.map(|Json(state)| state).unwrap_or_default())
    }

    /// Whether there is nothing more to hear about a task.
    pub fn is_finished(&self, task: TaskKey) -> Result<bool> {
        self.read(|| Ok(self.state(task)?.is_terminal() && !self.sync_state(task)?.behind))
    }

    pub fn remote_state(&self, task: TaskKey) -> Result<RemoteState> {
        let sql = "SELECT context_id FROM tasks WHERE key = ?";
        let context = self.row(sql, [task.0], |row| row.get(0))?.flatten();
        Ok(RemoteState { phase: self.phase(task)?, context, sync_state: self.sync_state(task)? })
    }

    /// The last whole task that the agent sent.
    pub fn raw_task(&self, task: TaskKey) -> Result<Option<Box<RawValue>>> {
        let raw =
            self.row("SELECT file, raw FROM remote_tasks WHERE task = ?", [task.0], |row| {
                self.document(row, 0)
            })?;
        Ok(raw.flatten().and_then(|raw| RawValue::from_string(raw).ok()))
    }

    /// Remote tasks that have not finished, or whose artifacts have not all been fetched.
    pub fn unfinished_remote_tasks(&self) -> Result<Vec<TaskKey>> {
        let sql = "SELECT task FROM remote_tasks WHERE behind
                   UNION SELECT key FROM tasks JOIN remote_tasks ON task = key
                   WHERE state IN ('submitted', 'working', 'input-required', 'auth-required', 'unknown')";
        self.rows(sql, [], |row| row.get(0).map(TaskKey))
    }

    /// A cached card that no longer reads is as good as none.
    pub fn card<T: DeserializeOwned>(&self, url: &str) -> Result<Option<T>> {
        let card =
            self.row("SELECT card FROM cards WHERE url = ?", [url], |row| row.get::<_, String>(0))?;
        Ok(card.and_then(|card| serde_json::from_str(&card).ok()))
    }
}

impl Writer<'_> {
    pub fn put_card(&self, url: &str, card: Option<&impl Serialize>) -> Result<()> {
        match card {
            Some(card) => {
                self.store.execute("REPLACE INTO cards VALUES (?, ?)", params![url, to_json(card)?])
            }
            None => self.store.execute("DELETE FROM cards WHERE url = ?", [url]),
        }
    }

    pub(super) fn put_sync_state(&self, task: TaskKey, state: &SyncState) -> Result<()> {
        let sql = "INSERT INTO remote_tasks (task, behind, sync_state) VALUES (?, ?, ?)
                   ON CONFLICT DO UPDATE SET behind = excluded.behind, sync_state = excluded.sync_state";
        self.store.execute(sql, params![task.0, state.behind, to_json(state)?])
    }

    pub(super) fn put_raw(&mut self, task: TaskKey, raw: &RawValue) -> Result<()> {
        let sql = "SELECT file FROM remote_tasks WHERE task = ? AND file IS NOT NULL";
        if let Some(earlier) = self.store.row(sql, [task.0], |row| row.get::<_, String>(0))? {
            self.bodies.drop_later(self.store.body_path(&earlier));
        }
        let (file, raw) = self.bodies.spill(self.store, raw.get())?;
        let sql = "INSERT INTO remote_tasks (task, file, raw) VALUES (?, ?, ?)
                   ON CONFLICT DO UPDATE SET file = excluded.file, raw = excluded.raw";
        self.store.execute(sql, params![task.0, file, raw])
    }
}
