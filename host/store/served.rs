//! The tasks that came through `errand serve`, which are all that its callers may see.

use std::path::Path;

use jiff::Timestamp;
use rusqlite::params;

use super::Store;
use super::sql::Conditions;
use crate::base::error::Result;
use crate::model::{ServedFilter, TaskKey};

pub const SERVED_LINK: &str = "served";

impl Store {
    pub fn served_task(&self, project: &Path, id: &str) -> Result<Option<TaskKey>> {
        let sql = "SELECT key FROM tasks CROSS JOIN links ON task = key WHERE id = ? AND +project = ? AND link = ?";
        self.row(sql, params![id, project.to_string_lossy(), SERVED_LINK], |row| {
            row.get(0).map(TaskKey)
        })
    }

    /// `link` is one that only a server gives.
    pub fn served_task_linked(&self, project: &Path, link: &str) -> Result<Option<TaskKey>> {
        let sql =
            "SELECT key FROM links CROSS JOIN tasks ON task = key WHERE link = ? AND project = ?";
        self.row(sql, params![link, project.to_string_lossy()], |row| row.get(0).map(TaskKey))
    }

    pub fn open_served_tasks(&self) -> Result<usize> {
        let sql = "SELECT count(*) FROM runs CROSS JOIN links USING (task) WHERE phase_name <> 'settled' AND link = ?";
        Ok(self.row(sql, [SERVED_LINK], |row| row.get::<_, i64>(0))?.unwrap_or(0) as usize)
    }

    /// One page, most recently changed first, with each task's time; and how many there are in all.
    pub fn served_tasks(
        &self,
        project: &Path,
        filter: &ServedFilter,
        count: usize,
    ) -> Result<(Vec<(i64, TaskKey)>, i64)> {
        let mut conditions = Conditions::default();
        conditions.add("link = ?", Some(SERVED_LINK.to_owned()));
        conditions.add("project = ?", Some(project.to_string_lossy().into_owned()));
        conditions.add("context_id = ?", filter.context.clone());
        conditions.add("state = ?", filter.state.map(|state| state.to_string()));
        conditions.add("updated_at >= ?", filter.since.map(Timestamp::as_microsecond));
        let from = format!("FROM links JOIN tasks ON task = key WHERE {}", conditions.sql());
        let total = self
            .row(&format!("SELECT count(*) {from}"), conditions.params(), |row| row.get(0))?
            .unwrap_or(0);
        let (time, key) = filter.before.unwrap_or((i64::MAX, 0));
        let sql = format!(
            "SELECT updated_at, key {from} AND (updated_at, key) < ({time}, {key}) ORDER BY 1 DESC, 2 DESC LIMIT {count}"
        );
        Ok((
            self.rows(&sql, conditions.params(), |row| Ok((row.get(0)?, TaskKey(row.get(1)?))))?,
            total,
        ))
    }

    /// Changes whenever anything is written, by any process.
    pub fn version(&self) -> Result<(i64, u64)> {
        Ok((
            self.row("PRAGMA data_version", [], |row| row.get(0))?.unwrap_or(0),
            self.db.total_changes(),
        ))
    }
}
