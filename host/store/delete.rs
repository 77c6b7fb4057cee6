//! Removes old tasks with their files. This is all that ever leaves the journal.

use jiff::Timestamp;

use super::Writer;
use crate::base::error::Result;
use crate::model::TaskKey;

impl Writer<'_> {
    pub fn delete_task(&mut self, task: TaskKey) -> Result<()> {
        self.delete_with_files(
            "parts",
            "artifact IN (SELECT key FROM artifacts WHERE task = ?)",
            task.0,
        )?;
        for table in ["events", "messages", "remote_tasks"] {
            self.delete_with_files(table, "task = ?", task.0)?;
        }
        self.store.execute("DELETE FROM dependencies WHERE ?1 IN (task, awaited)", [task.0])?;
        for table in ["artifacts", "runs", "launches", "links"] {
            self.store.execute(&format!("DELETE FROM {table} WHERE task = ?"), [task.0])?;
        }
        self.store.execute("DELETE FROM tasks WHERE key = ?", [task.0])
    }

    /// Messages that never got a task, and their events.
    pub fn delete_taskless(&mut self, before: Timestamp) -> Result<()> {
        let condition = "task IS NULL AND created_at <= ?";
        for table in ["events", "messages"] {
            self.delete_with_files(table, condition, before.as_microsecond())?;
        }
        Ok(())
    }

    pub(super) fn delete_with_files(
        &mut self,
        table: &str,
        condition: &str,
        value: i64,
    ) -> Result<()> {
        let sql = format!("DELETE FROM {table} WHERE {condition} RETURNING file");
        let files = self.store.rows(&sql, [value], |row| row.get::<_, Option<String>>(0))?;
        for name in files.iter().flatten() {
            self.bodies.drop_later(self.store.body_path(name));
        }
        Ok(())
    }
}
