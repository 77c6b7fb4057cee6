use rusqlite::{Row, params};
use serde_json::value::RawValue;
use strum::IntoEnumIterator;

use super::sql::{Conditions, Named, Time};
use super::{Store, Subject, Writer};
use crate::base::error::Result;
use crate::model::{Entries, Event, EventFilter, EventType, TaskKey};

/// A follower reads this much at a time, so that its memory stays flat.
const BATCH_BYTES: usize = 1 << 20;

impl Store {
    /// The newest `count` events, oldest first.
    pub fn latest_events(&self, filter: &EventFilter, count: Option<usize>) -> Result<Vec<Event>> {
        let mut events = Vec::new();
        let count = count.unwrap_or(usize::MAX);
        self.scan_events(filter, None, "DESC", |row| {
            events.extend(row.into_iter().rev());
            events.len() < count
        })?;
        events.truncate(count);
        events.reverse();
        Ok(events)
    }

    /// The next batch of events after the one numbered `after`. It is empty only at the end.
    pub fn events_after(&self, filter: &EventFilter, after: i64) -> Result<Vec<Event>> {
        let mut events = Vec::new();
        let mut bytes = 0;
        self.scan_events(filter, Some(after), "ASC", |row| {
            bytes += row.iter().map(|event| event.payload.get().len()).sum::<usize>();
            events.extend(row.into_iter().filter(|event| event.sequence > after));
            bytes < BATCH_BYTES
        })?;
        Ok(events)
    }

    /// The tasks that have an event after the one numbered `seen`, which becomes the last event's number.
    /// `None` if some of those events have been removed with their tasks, so that any task may be gone.
    pub fn tasks_changed_since(&self, seen: &mut i64) -> Result<Option<Vec<TaskKey>>> {
        let sql = "SELECT task, count FROM events NOT INDEXED WHERE sequence > ?";
        self.read(|| {
            let rows = self.rows(sql, [*seen], |row| {
                Ok((row.get::<_, Option<i64>>(0)?, row.get::<_, i64>(1)?))
            })?;
            let before = std::mem::replace(seen, self.last_sequence()?);
            let is_whole = rows.iter().map(|(_, count)| count).sum::<i64>() == *seen - before;
            Ok(is_whole.then(|| rows.iter().filter_map(|(task, _)| task.map(TaskKey)).collect()))
        })
    }

    pub fn last_sequence(&self) -> Result<i64> {
        let sql = "SELECT seq FROM sqlite_sequence WHERE name = 'events'";
        Ok(self.row(sql, [], |row| row.get(0))?.unwrap_or(0))
    }

    /// Gives `take` the events of each row, for as long as it returns true.
    fn scan_events(
        &self,
        filter: &EventFilter,
        after: Option<i64>,
        order: &str,
        mut take: impl FnMut(Vec<Event>) -> bool,
    ) -> Result<()> {
        let mut conditions = Conditions::default();
        conditions.add("sequence > ?", after);
        conditions.add("type <> ?", filter.without.map(|kind| kind.to_string()));
        // A `+` keeps SQLite off an index that narrows the search less than one before it.
        let mut unindexed = "";
        for (column, value) in [
            ("task", filter.task.map(|task| rusqlite::types::Value::from(task.0))),
            ("events.context_id", filter.context.clone().map(Into::into)),
            ("events.agent", filter.agent.clone().map(Into::into)),
        ] {
            if value.is_some() {
                conditions.add(&format!("{unindexed}{column} = ?"), value);
                unindexed = "+";
            }
        }
        let select = format!(
            "SELECT sequence, count, type, events.created_at, events.agent, id, events.context_id, file, payloads
             FROM events LEFT JOIN tasks ON tasks.key = events.task WHERE {}",
            conditions.sql()
        );
        // Each type is read in order from the index and merged, so nothing is sorted.
        let selects: Vec<_> = match &filter.type_prefix {
            None => vec![select],
            Some(prefix) => {
                let types =
                    EventType::iter().map(<&str>::from).filter(|name| name.starts_with(prefix));
                types.map(|name| format!("{select} AND {unindexed}type = '{name}'")).collect()
            }
        };
        if selects.is_empty() {
            return Ok(());
        }
        let sql = format!("{} ORDER BY sequence {order}", selects.join(" UNION ALL "));
        let mut statement = self.db.prepare_cached(&sql)?;
        let mut rows = statement.query(conditions.params())?;
        while let Some(row) = rows.next()? {
            if !take(self.events_in(row)?) {
                break;
            }
        }
        Ok(())
    }

    fn events_in(&self, row: &Row) -> rusqlite::Result<Vec<Event>> {
        let last: i64 = row.get(0)?;
        let count: i64 = row.get(1)?;
        let first = Event {
            sequence: last - count + 1,
            kind: row.get::<_, Named<_>>(2)?.0,
            created_at: row.get::<_, Time>(3)?.0,
            agent: row.get(4)?,
            task_id: row.get(5)?,
            context_id: row.get(6)?,
            payload: Box::default(),
        };
        let payloads = self.document(row, 7)?.unwrap_or_default();
        if count == 1 {
            return Ok(vec![Event {
                payload: RawValue::from_string(payloads).unwrap_or_default(),
                ..first
            }]);
        }
        let mut lines =
            payloads.split('\n').map(|line| serde_json::from_str(line).unwrap_or_default());
        let event = |sequence| Event {
            sequence,
            payload: lines.next().unwrap_or_default(),
            ..first.clone()
        };
        Ok((first.sequence..=last).map(event).collect())
    }
}

impl Writer<'_> {
    /// Appends to the journal. A change to a task goes through [`Writer::apply`] instead.
    pub fn journal(&mut self, subject: Subject, entries: &Entries) -> Result<()> {
        let (file, payloads) = self.bodies.spill(self.store, &entries.lines)?;
        let sequence = self.store.last_sequence()? + entries.count;
        let kind = <&str>::from(entries.event);
        let task = subject.task.map(|task| task.0);
        self.store.execute(
            "INSERT INTO events (sequence, count, type, created_at, task, agent, context_id, file, payloads)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![sequence, entries.count, kind, self.now.as_microsecond(), task, subject.agent, subject.context, file, payloads],
        )
    }
}
