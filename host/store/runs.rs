use std::time::Duration;

use jiff::Timestamp;
use rusqlite::params;

use super::sql::{Json, Named, Time, optional_json, to_json};
use super::{Store, Writer};
use crate::base::error::Result;
use crate::model::{Ending, LineRule, Run, RunSpec, Settled, State, Task, TaskKey};

/// A run that has not settled.
pub struct LiveRun {
    pub task: TaskKey,
    pub spec: RunSpec,
    pub ending: Option<Ending>,
    /// Its work is saved and has passed, and all that is left is to deliver it.
    pub is_checked: bool,
}

impl Store {
    pub(super) fn runs(&self, task: TaskKey, with_tails: bool) -> Result<Vec<Run>> {
        let sql = "SELECT id, started_at, supervisor_pid, settled, iif(?2, tail, NULL), waiter IS NOT NULL
                   FROM runs WHERE task = ?1 ORDER BY key";
        self.rows(sql, params![task.0, with_tails], |row| {
            let tail = row.get(4)?;
            Ok(Run {
                id: row.get(0)?,
                started_at: row.get::<_, Time>(1)?.0,
                supervisor_pid: row.get(2)?,
                is_queued: row.get(5)?,
                settled: optional_json(row, 3)?.map(|settled| Settled { tail, ..settled }),
            })
        })
    }

    pub fn live_run(&self, id: &str) -> Result<Option<LiveRun>> {
        let sql = "SELECT task, spec, ending, checked FROM runs WHERE id = ? AND settled IS NULL";
        self.row(sql, [id], |row| {
            let (task, Json(spec)) = (TaskKey(row.get(0)?), row.get(1)?);
            Ok(LiveRun { task, spec, ending: optional_json(row, 2)?, is_checked: row.get(3)? })
        })
    }

    /// How to read the run's output.
    pub fn line_rules(&self, run: &str) -> Result<Vec<LineRule>> {
        let rules =
            self.row("SELECT spec -> '$.recipe.lines' FROM runs WHERE id = ?", [run], |row| {
                optional_json(row, 0)
            })?;
        Ok(rules.flatten().unwrap_or_default())
    }

    /// Whether a run can still take a report or an ending.
    pub(super) fn is_open(&self, run: &str) -> Result<bool> {
        self.exists("SELECT 1 FROM runs WHERE id = ? AND settled IS NULL AND ending IS NULL", [run])
    }

    pub(super) fn is_live(&self, run: &str) -> Result<bool> {
        self.exists("SELECT 1 FROM runs WHERE id = ? AND settled IS NULL", [run])
    }

    /// The runs that hold a slot.
    pub fn admitted_runs(&self) -> Result<Vec<String>> {
        self.rows(
            "SELECT id FROM runs INDEXED BY admitted_runs WHERE settled IS NULL AND waiter IS NULL",
            [],
            |row| row.get(0),
        )
    }

    pub fn waiters(&self) -> Result<Vec<String>> {
        self.rows("SELECT DISTINCT waiter FROM runs WHERE waiter IS NOT NULL", [], |row| row.get(0))
    }

    pub fn queued_runs(&self, waiter: &str) -> Result<Vec<String>> {
        self.rows("SELECT id FROM runs WHERE waiter = ?", [waiter], |row| row.get(0))
    }

    pub fn has_queued_runs(&self, waiter: &str) -> Result<bool> {
        self.exists("SELECT 1 FROM runs WHERE waiter = ? LIMIT 1", [waiter])
    }

    /// Free slots go to the oldest runs that are ready, whoever's they are. These are `waiter`'s.
    pub fn runs_to_admit(&self, waiter: &str, max_parallel: u32) -> Result<Vec<String>> {
        let sql = "SELECT id FROM (
                       SELECT id, waiter FROM runs INDEXED BY queued_runs
                       WHERE waiter IS NOT NULL AND ending IS NULL AND started_at <= ?3 AND NOT EXISTS (
                           SELECT 1 FROM dependencies JOIN tasks ON tasks.key = awaited
                           WHERE dependencies.task = runs.task AND state <> 'completed')
                       ORDER BY key
                       LIMIT max(0, ?2 - (SELECT count(*) FROM runs INDEXED BY admitted_runs WHERE settled IS NULL AND waiter IS NULL))
                   ) WHERE waiter = ?1";
        self.rows(sql, params![waiter, max_parallel, Timestamp::now().as_microsecond()], |row| {
            row.get(0)
        })
    }

    /// `waiter`'s runs that will never be ready, each with the id and state of the task that it waits for.
    pub fn stranded_runs(&self, waiter: &str) -> Result<Vec<(String, String, State)>> {
        let sql = "SELECT runs.id, tasks.id, state FROM dependencies CROSS JOIN runs ON runs.task = dependencies.task
                   CROSS JOIN tasks ON tasks.key = awaited
                   WHERE NOT met AND waiter = ? AND state IN ('failed', 'rejected', 'cancelled')";
        self.rows(sql, [waiter], |row| Ok((row.get(0)?, row.get(1)?, row.get::<_, Named<_>>(2)?.0)))
    }

    pub fn awaited_tasks(&self, waiter: &str) -> Result<Vec<TaskKey>> {
        self.rows(
            "SELECT awaited FROM dependencies JOIN runs USING (task) WHERE waiter = ?",
            [waiter],
            |row| row.get(0).map(TaskKey),
        )
    }

    pub fn is_awaited(&self, task: TaskKey) -> Result<bool> {
        self.exists("SELECT 1 FROM dependencies WHERE awaited = ? AND NOT met LIMIT 1", [task.0])
    }

    /// The tasks that `task` was told to wait for, in the order given.
    pub fn dependencies(&self, task: TaskKey) -> Result<Vec<Task>> {
        let sql = "SELECT awaited FROM dependencies JOIN tasks ON tasks.key = awaited WHERE task = ? ORDER BY dependencies.rowid";
        self.rows(sql, [task.0], |row| row.get(0).map(TaskKey))?
            .into_iter()
            .map(|key| self.task(key))
            .collect()
    }
}

impl Writer<'_> {
    pub fn add_dependencies(&self, task: TaskKey, awaited: &[TaskKey]) -> Result<()> {
        let sql = "INSERT INTO dependencies (task, awaited) VALUES (?, ?)";
        awaited.iter().try_for_each(|awaited| self.store.execute(sql, [task.0, awaited.0]))
    }

    pub(super) fn queue_run(
        &self,
        task: TaskKey,
        run: &str,
        spec: &RunSpec,
        waiter: &str,
        delay: Duration,
    ) -> Result<()> {
        let sql = "INSERT INTO runs (id, task, started_at, waiter, spec) VALUES (?, ?, ?, ?, ?)";
        self.store.execute(
            sql,
            params![run, task.0, self.now + delay.as_micros() as i64, waiter, to_json(spec)?],
        )
    }

    pub fn admit_run(&self, run: &str) -> Result<()> {
        self.store.execute("UPDATE runs SET waiter = NULL WHERE id = ?", [run])
    }

    pub(super) fn start_run(&self, run: &str, supervisor_pid: u32) -> Result<()> {
        let sql = "UPDATE runs SET supervisor_pid = ?, started_at = ? WHERE id = ?";
        self.store.execute(sql, params![supervisor_pid, self.now, run])
    }

    pub(super) fn end_run(&self, run: &str, ending: &Ending) -> Result<()> {
        self.store
            .execute("UPDATE runs SET ending = ? WHERE id = ?", params![to_json(ending)?, run])
    }

    pub(super) fn mark_checked(&self, run: &str) -> Result<()> {
        self.store.execute("UPDATE runs SET checked = TRUE WHERE id = ?", [run])
    }

    pub(super) fn settle_run(&self, task: TaskKey, run: &str, settled: &Settled) -> Result<()> {
        let sql = "UPDATE runs SET settled = ?, tail = ?, ending = NULL, supervisor_pid = NULL, waiter = NULL WHERE id = ?";
        let without_tail = to_json(&Settled { tail: None, ..settled.clone() })?;
        self.store.execute(sql, params![without_tail, settled.tail, run])?;
        self.store.execute("UPDATE dependencies SET met = TRUE WHERE task = ?", [task.0])
    }
}
