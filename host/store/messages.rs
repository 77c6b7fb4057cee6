use rusqlite::params;
use serde_json::value::RawValue;

use super::sql::limit;
use super::{Store, Subject, Writer};
use crate::base::error::Result;
use crate::model::{Message, TaskKey};

impl Store {
    /// The last `count` messages of a task, oldest first.
    pub fn history(&self, task: TaskKey, count: Option<usize>) -> Result<Vec<Message>> {
        let sql = "SELECT id, role, text, file, raw FROM messages WHERE task = ? ORDER BY key DESC LIMIT ?";
        let mut messages = self.rows(sql, [task.0, limit(count)], |row| {
            let raw = self.document(row, 3)?.and_then(|raw| RawValue::from_string(raw).ok());
            Ok(Message { id: row.get(0)?, role: row.get(1)?, text: row.get(2)?, raw })
        })?;
        messages.reverse();
        Ok(messages)
    }
}

impl Writer<'_> {
    /// Stores a message once. One that was sent before its task had an id now joins that task.
    pub(super) fn put_message(&mut self, task: TaskKey, message: &Message) -> Result<()> {
        let agent: String = self
            .store
            .row("SELECT agent FROM tasks WHERE key = ?", [task.0], |row| row.get(0))?
            .unwrap_or_default();
        let sql = "UPDATE messages SET task = ? WHERE task IS NULL AND id = ? AND agent = ?";
        self.store.execute(sql, params![task.0, message.id, agent])?;
        let sql = "SELECT 1 FROM messages WHERE task = ? AND id = ?";
        if self.store.exists(sql, params![task.0, message.id])? {
            return Ok(());
        }
        self.add_message(Subject { task: Some(task), agent: &agent, context: None }, message)
    }

    pub fn add_message(&mut self, subject: Subject, message: &Message) -> Result<()> {
        let raw = message.raw.as_ref().map(|raw| self.bodies.spill(self.store, raw.get()));
        let (file, raw) = raw.transpose()?.unwrap_or_default();
        let task = subject.task.map(|task| task.0);
        self.store.execute(
            "INSERT INTO messages (task, agent, id, role, created_at, text, file, raw)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                task,
                subject.agent,
                message.id,
                message.role,
                self.now.as_microsecond(),
                message.text,
                file,
                raw
            ],
        )
    }
}
