//! Which runs hold a slot, which wait for one, and what they wait for.

use jiff::Timestamp;
use rusqlite::params;

use super::sql::{Json, Named};
use super::{Store, Writer};
use crate::base::error::Result;
use crate::model::{RunPhase, State, Task, TaskKey};

const ADMITTED: &str =
    "runs INDEXED BY admitted_runs WHERE phase_name <> 'settled' AND waiter IS NULL";

/// Each run that waits for its agent's usage limit to reset, as `agent` and `reset`.
const AT_LIMIT: &str = "(SELECT agent, runs.phase ->> '$.backing_off.pause.until_reset' AS reset
    FROM runs INDEXED BY runs_backing_off CROSS JOIN tasks ON tasks.key = runs.task
    WHERE phase_name = 'backing_off' AND reset IS NOT NULL)";

/// A queued run that will never start, since a task that it waits for did not complete.
pub struct Stranded {
    pub run: String,
    pub awaited_id: String,
    pub awaited_state: State,
}

impl Store {
    /// The runs that hold a slot.
    pub fn admitted_runs(&self) -> Result<Vec<String>> {
        self.rows(&format!("SELECT id FROM {ADMITTED}"), [], |row| row.get(0))
    }

    /// The waiters that have a run. The query skips from one to the next, so it reads no other run.
    pub fn waiters(&self) -> Result<Vec<String>> {
        let sql = "WITH RECURSIVE found(id) AS (
                       SELECT min(waiter) FROM runs WHERE waiter IS NOT NULL
                       UNION ALL
                       SELECT (SELECT min(waiter) FROM runs WHERE waiter > found.id)
                       FROM found WHERE id IS NOT NULL)
                   SELECT id FROM found WHERE id IS NOT NULL";
        self.rows(sql, [], |row| row.get(0))
    }

    pub fn runs_of_waiter(&self, waiter: &str) -> Result<Vec<String>> {
        self.rows("SELECT id FROM runs WHERE waiter = ?", [waiter], |row| row.get(0))
    }

    pub fn any_run_of_waiter(&self, waiter: &str) -> Result<Option<String>> {
        self.row("SELECT id FROM runs WHERE waiter = ? LIMIT 1", [waiter], |row| row.get(0))
    }

    pub fn runs_backing_off(&self, waiter: &str) -> Result<Vec<(String, RunPhase)>> {
        let sql = "SELECT id, phase FROM runs WHERE waiter = ? AND phase_name = 'backing_off'";
        self.rows(sql, [waiter], |row| Ok((row.get(0)?, row.get::<_, Json<_>>(1)?.0)))
    }

    /// Free slots go to the oldest runs that are ready, whoever's they are. These are `waiter`'s.
    pub fn runs_to_admit(&self, waiter: &str, max_parallel: u32) -> Result<Vec<String>> {
        let sql = format!(
            "SELECT id FROM (
                 SELECT id, waiter FROM runs INDEXED BY queued_runs
                 WHERE phase_name = 'queued' AND NOT EXISTS (
                     SELECT 1 FROM dependencies JOIN tasks ON tasks.key = awaited
                     WHERE dependencies.task = runs.task AND state <> 'completed')
                     AND (SELECT agent FROM tasks WHERE key = runs.task) NOT IN (SELECT agent FROM {AT_LIMIT})
                 ORDER BY key
                 LIMIT max(0, ?2 - (SELECT count(*) FROM {ADMITTED}))
             ) WHERE waiter = ?1"
        );
        self.rows(&sql, params![waiter, max_parallel], |row| row.get(0))
    }

    /// When the usage limit resets that the task's agent has reached, if a run waits for that.
    pub(super) fn reset_awaited_by(&self, task: TaskKey) -> Result<Option<Timestamp>> {
        let sql = format!(
            "SELECT reset FROM {AT_LIMIT} WHERE agent = (SELECT agent FROM tasks WHERE key = ?)"
        );
        let resets = self.rows(&sql, [task.0], |row| row.get::<_, Named<Timestamp>>(0))?;
        Ok(resets.into_iter().map(|Named(time)| time).max())
    }

    pub fn stranded_runs(&self, waiter: &str) -> Result<Vec<Stranded>> {
        let sql = "SELECT runs.id, tasks.id, state FROM dependencies
                   CROSS JOIN tasks ON tasks.key = awaited
                   CROSS JOIN runs ON runs.task = dependencies.task
                   WHERE NOT met AND +waiter = ? AND state IN ('failed', 'rejected', 'cancelled')";
        self.rows(sql, [waiter], |row| {
            Ok(Stranded {
                run: row.get(0)?,
                awaited_id: row.get(1)?,
                awaited_state: row.get::<_, Named<_>>(2)?.0,
            })
        })
    }

    /// The unfinished remote tasks that `waiter`'s runs wait for.
    pub fn awaited_remote_tasks(&self, waiter: &str) -> Result<Vec<TaskKey>> {
        let sql = "SELECT DISTINCT awaited FROM dependencies
                   CROSS JOIN tasks ON tasks.key = awaited
                   CROSS JOIN runs ON runs.task = dependencies.task
                   WHERE NOT met AND +waiter = ? AND tasks.phase = 'remote' AND state <> 'completed'";
        self.rows(sql, [waiter], |row| row.get(0).map(TaskKey))
    }

    /// Whether a task that has yet to start waits for this one, or builds on it.
    pub fn is_needed(&self, task: &Task) -> Result<bool> {
        let sql = "SELECT 1 FROM dependencies WHERE awaited = ?1 AND NOT met
                   UNION ALL
                   SELECT 1 FROM links CROSS JOIN runs USING (task)
                   WHERE link = 'task:' || ?2 AND phase_name IN ('backing_off', 'queued', 'starting')
                   LIMIT 1";
        self.exists(sql, params![task.key.0, task.id])
    }

    /// The tasks that `task` was told to wait for, in the order given.
    pub fn dependencies(&self, task: TaskKey) -> Result<Vec<Task>> {
        let sql = "SELECT awaited FROM dependencies WHERE task = ? ORDER BY rowid";
        let keys = self.rows(sql, [task.0], |row| row.get(0).map(TaskKey))?;
        keys.into_iter().map(|key| self.task(key)).collect()
    }
}

impl Writer<'_> {
    pub fn add_dependencies(&self, task: TaskKey, awaited: &[TaskKey]) -> Result<()> {
        for &earlier in awaited {
            // It may have been cleaned away since it was named.
            self.store.phase(earlier)?;
            let sql = "INSERT INTO dependencies (task, awaited) VALUES (?, ?)";
            self.store.execute(sql, [task.0, earlier.0])?;
        }
        Ok(())
    }
}
