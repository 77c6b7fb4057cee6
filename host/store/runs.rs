use rusqlite::params;

use super::sql::{Json, Time, optional_json, to_json};
use super::{Store, Writer};
use crate::error::Result;
use crate::model::{Ending, Recipe, Run, Settled, TaskKey};

/// A run that has not settled.
pub struct LiveRun {
    pub id: String,
    pub task: TaskKey,
    pub recipe: Recipe,
    pub ending: Option<Ending>,
}

impl Store {
    pub(super) fn runs(&self, task: TaskKey, with_tails: bool) -> Result<Vec<Run>> {
        let sql = "SELECT id, started_at, supervisor_pid, settled, iif(?2, tail, NULL)
                   FROM runs WHERE task = ?1 ORDER BY key";
        self.rows(sql, params![task.0, with_tails], |row| {
            let tail = row.get(4)?;
            Ok(Run {
                id: row.get(0)?,
                started_at: row.get::<_, Time>(1)?.0,
                supervisor_pid: row.get(2)?,
                settled: optional_json(row, 3)?.map(|settled| Settled { tail, ..settled }),
            })
        })
    }

    pub fn live_run(&self, id: &str) -> Result<Option<LiveRun>> {
        let sql = "SELECT task, recipe, ending FROM runs WHERE id = ? AND settled IS NULL";
        self.row(sql, [id], |row| {
            let (task, Json(recipe)) = (TaskKey(row.get(0)?), row.get(1)?);
            Ok(LiveRun { id: id.into(), task, recipe, ending: optional_json(row, 2)? })
        })
    }

    pub fn live_run_ids(&self) -> Result<Vec<String>> {
        self.rows("SELECT id FROM runs WHERE settled IS NULL", [], |row| row.get(0))
    }

    /// Whether a run can still take a report or an ending.
    pub(super) fn is_open(&self, run: &str) -> Result<bool> {
        let sql = "SELECT 1 FROM runs WHERE id = ? AND settled IS NULL AND ending IS NULL";
        Ok(self.row(sql, [run], |_| Ok(()))?.is_some())
    }

    pub(super) fn is_live(&self, run: &str) -> Result<bool> {
        let sql = "SELECT 1 FROM runs WHERE id = ? AND settled IS NULL";
        Ok(self.row(sql, [run], |_| Ok(()))?.is_some())
    }
}

impl Writer<'_> {
    pub(super) fn create_run(&self, task: TaskKey, run: &str, recipe: &Recipe) -> Result<()> {
        let sql = "INSERT INTO runs (id, task, started_at, recipe) VALUES (?, ?, ?, ?)";
        self.store.execute(sql, params![run, task.0, self.now, to_json(recipe)?])
    }

    pub(super) fn start_run(&self, run: &str, supervisor_pid: u32) -> Result<()> {
        let sql = "UPDATE runs SET supervisor_pid = ?, started_at = ? WHERE id = ?";
        self.store.execute(sql, params![supervisor_pid, self.now, run])
    }

    pub(super) fn end_run(&self, run: &str, ending: &Ending) -> Result<()> {
        self.store
            .execute("UPDATE runs SET ending = ? WHERE id = ?", params![to_json(ending)?, run])
    }

    pub(super) fn settle_run(&self, run: &str, settled: &Settled) -> Result<()> {
        let sql = "UPDATE runs SET settled = ?, tail = ?, ending = NULL, supervisor_pid = NULL WHERE id = ?";
        let without_tail = to_json(&Settled { tail: None, ..settled.clone() })?;
        self.store.execute(sql, params![without_tail, settled.tail, run])
    }
}
