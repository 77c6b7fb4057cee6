use rusqlite::params;
use strum::IntoEnumIterator;

use super::sql::{Conditions, Json, Named, Time, limit};
use super::{Store, Writer};
use crate::error::Result;
use crate::model::{Event, EventType, TaskKey, Update};

#[derive(Clone, Default)]
pub struct EventFilter {
    pub type_prefix: Option<String>,
    pub task: Option<TaskKey>,
    pub agent: Option<String>,
    pub context: Option<String>,
}

impl Store {
    /// The newest `count` events, oldest first.
    pub fn latest_events(&self, filter: &EventFilter, count: Option<usize>) -> Result<Vec<Event>> {
        let mut events = self.events(filter, None, "DESC", count)?;
        events.reverse();
        Ok(events)
    }

    /// The first `count` events that follow the one numbered `after`.
    pub fn events_after(
        &self,
        filter: &EventFilter,
        after: i64,
        count: usize,
    ) -> Result<Vec<Event>> {
        self.events(filter, Some(after), "ASC", Some(count))
    }

    fn events(
        &self,
        filter: &EventFilter,
        after: Option<i64>,
        order: &str,
        count: Option<usize>,
    ) -> Result<Vec<Event>> {
        let mut conditions = Conditions::default();
        conditions.add("sequence > ?", after);
        conditions.add("unlikely(task = ?)", filter.task.map(|task| task.0));
        conditions.add("likely(agent = ?)", filter.agent.clone());
        conditions.add("unlikely(context_id = ?)", filter.context.clone());
        if let Some(prefix) = &filter.type_prefix {
            // With the types spelled out, the index gives each one's newest events directly.
            let types = EventType::iter().map(<&str>::from).filter(|name| name.starts_with(prefix));
            let types: Vec<_> = types.map(|name| format!("'{name}'")).collect();
            conditions.add_fixed(format!("type IN ({})", types.join(", ")));
        }
        let sql = format!(
            "SELECT sequence, type, events.created_at, agent, id, context_id, payload
             FROM events JOIN tasks ON tasks.key = events.task
             WHERE {} ORDER BY sequence {order} LIMIT {}",
            conditions.sql(),
            limit(count),
        );
        self.rows(&sql, conditions.params(), |row| {
            Ok(Event {
                sequence: row.get(0)?,
                kind: row.get::<_, Named<_>>(1)?.0,
                created_at: row.get::<_, Time>(2)?.0,
                agent: row.get(3)?,
                task_id: row.get(4)?,
                context_id: row.get(5)?,
                payload: row.get::<_, Json<_>>(6)?.0,
            })
        })
    }
}

impl Writer<'_> {
    pub(super) fn journal(&self, task: TaskKey, update: &Update) -> Result<()> {
        let sql = "INSERT INTO events (type, created_at, task, payload) VALUES (?, ?, ?, ?)";
        self.store.execute(
            sql,
            params![<&str>::from(update.event), self.now, task.0, update.payload.get()],
        )
    }
}
