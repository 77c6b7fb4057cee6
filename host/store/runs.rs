//! A task's runs, and their work.

use rusqlite::params;

use super::sql::{Json, Time, to_json};
use super::{Store, Writer};
use crate::base::error::{Code, Result};
use crate::model::{Run, RunPhase, RunSpec, TaskKey, Work, WorkChange};

const LATEST: &str = "key = (SELECT max(key) FROM runs WHERE task = ?1)";

impl Store {
    pub(super) fn runs(&self, task: TaskKey, with_tails: bool) -> Result<Vec<Run>> {
        let sql = "SELECT id, started_at, phase, work, iif(?2, tail, NULL)
                   FROM runs WHERE task = ?1 ORDER BY key";
        let mut runs = self.rows(sql, params![task.0, with_tails], |row| {
            Ok(Run {
                waits_until: None,
                id: row.get(0)?,
                started_at: row.get::<_, Time>(1)?.0,
                phase: row.get::<_, Json<_>>(2)?.0,
                work: row.get::<_, Json<_>>(3)?.0,
                tail: row.get(4)?,
            })
        })?;
        if let Some(run) = runs.last_mut().filter(|run| run.phase.waiter().is_some()) {
            run.waits_until = self.reset_awaited_by(task)?;
        }
        Ok(runs)
    }

    pub fn task_of_run(&self, run: &str) -> Result<TaskKey> {
        self.of_run("task", run).map(TaskKey)
    }

    pub fn run_phase(&self, run: &str) -> Result<RunPhase> {
        self.of_run("phase", run).map(|Json(phase)| phase)
    }

    pub fn run_spec(&self, run: &str) -> Result<RunSpec> {
        self.of_run("spec", run).map(|Json(spec)| spec)
    }

    fn of_run<T: rusqlite::types::FromSql>(&self, column: &str, run: &str) -> Result<T> {
        let sql = format!("SELECT {column} FROM runs WHERE id = ?");
        let value = self.row(&sql, [run], |row| row.get(0))?;
        value.ok_or_else(|| Code::NotFound.error(format!("run {run} is no longer in the store")))
    }

    pub(super) fn latest_work(&self, task: TaskKey) -> Result<Option<Work>> {
        let sql = format!("SELECT work FROM runs WHERE {LATEST}");
        self.row(&sql, [task.0], |row| Ok(row.get::<_, Json<_>>(0)?.0))
    }
}

impl Writer<'_> {
    pub(super) fn change_work(&self, task: TaskKey, change: WorkChange) -> Result<()> {
        let mut work = self.store.latest_work(task)?.unwrap_or_default();
        work.apply(change);
        let sql = format!("UPDATE runs SET work = ?2 WHERE {LATEST}");
        self.store.execute(&sql, params![task.0, to_json(&work)?])
    }

    pub(super) fn put_tail(&self, task: TaskKey, tail: &str) -> Result<()> {
        let sql = format!("UPDATE runs SET tail = ?2 WHERE {LATEST}");
        self.store.execute(&sql, params![task.0, tail])
    }
}
