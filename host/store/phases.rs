//! Moves a task on: reads its phases, asks the state machine, and stores the answer with its event.

use rusqlite::types::FromSqlError;
use rusqlite::{Row, params};

use super::sql::{Json, Named, to_json};
use super::{Store, Writer};
use crate::base::error::{Code, Error, Result};
use crate::model::lifecycle::{self, Phases, Refusal, Transition};
use crate::model::{Change, Entries, NewRun, RunPhase, TaskKey, TaskPhase, Trigger, Work};

/// The columns of `tasks` that [`task_phase`] reads.
pub(super) const PHASE_COLUMNS: &str = "phase, state, summary";

/// What became of a trigger: the task's phase after it, or why it changed nothing.
pub type Advanced = Result<TaskPhase, Refusal>;

impl Store {
    pub fn phase(&self, task: TaskKey) -> Result<TaskPhase> {
        let sql = format!("SELECT {PHASE_COLUMNS} FROM tasks WHERE key = ?");
        self.row(&sql, [task.0], |row| task_phase(row, 0))?.ok_or_else(task_is_gone)
    }

    fn phases(&self, task: TaskKey, trigger: &Trigger) -> Result<Phases> {
        let phase = self.phase(task)?;
        let sql = "SELECT id, phase FROM runs WHERE task = ? ORDER BY key DESC LIMIT 1";
        let run = self.row(sql, [task.0], |row| Ok((row.get(0)?, row.get::<_, Json<_>>(1)?.0)))?;
        let may_clash = matches!(trigger, Trigger::Reply(_) | Trigger::Cancel);
        let is_being_applied = may_clash && self.is_being_applied(task)?;
        Ok(Phases { task: phase, run, is_being_applied })
    }
}

impl Writer<'_> {
    /// Stores what `trigger` leads to, along with `changes`. If it is refused, nothing is stored.
    pub fn advance(
        &mut self,
        task: TaskKey,
        trigger: Trigger,
        changes: &[Change],
    ) -> Result<Advanced> {
        let phases = self.store.phases(task, &trigger)?;
        let transition = match lifecycle::decide(&phases, trigger, self.now) {
            Ok(transition) => transition,
            Err(refusal) => {
                tracing::debug!(task = task.0, phase = <&str>::from(&phases.task), ?refusal);
                return Ok(Err(refusal));
            }
        };
        // They belong to the run that is ending, so they come before the next one exists.
        for change in changes {
            self.change(task, change)?;
        }
        let run = phases.run.as_ref().map(|(id, _)| id.as_str());
        self.store_transition(task, run, &transition)?;
        if let Some(event) = transition.event {
            let run = if transition.run.is_some() { run } else { None };
            self.journal_for(task, &Entries::describing(event, run, &transition, changes))?;
        }
        Ok(Ok(transition.task.unwrap_or(phases.task)))
    }

    fn store_transition(
        &mut self,
        task: TaskKey,
        run: Option<&str>,
        transition: &Transition,
    ) -> Result<()> {
        if let Some(phase) = &transition.task {
            let name = <&str>::from(phase);
            tracing::info!(task = task.0, phase = name, "the task moves on");
            let sql = "UPDATE tasks SET phase = ?, state = ?, summary = ? WHERE key = ?";
            let state = <&str>::from(phase.state());
            self.store.execute(sql, params![name, state, phase.summary(), task.0])?;
        }
        if let Some((run, phase)) = run.zip(transition.run.as_ref()) {
            self.put_run_phase(task, run, phase)?;
        }
        if let Some(run) = &transition.next_run {
            self.add_run(task, run)?;
        }
        Ok(())
    }

    fn put_run_phase(&self, task: TaskKey, run: &str, phase: &RunPhase) -> Result<()> {
        let name = <&str>::from(phase);
        tracing::info!(run, phase = name, "the run moves on");
        let sql = "UPDATE runs SET phase_name = ?, waiter = ?, phase = ? WHERE id = ?";
        self.store.execute(sql, params![name, phase.waiter(), to_json(phase)?, run])?;
        match phase {
            RunPhase::Running { .. } => {
                let sql = "UPDATE runs SET started_at = ? WHERE id = ?";
                self.store.execute(sql, params![self.now.as_microsecond(), run])
            }
            RunPhase::Settled(_) => {
                self.store.execute("UPDATE dependencies SET met = TRUE WHERE task = ?", [task.0])
            }
            _ => Ok(()),
        }
    }

    fn add_run(&mut self, task: TaskKey, run: &NewRun) -> Result<()> {
        let work = match self.store.latest_work(task)? {
            Some(work) => work,
            None => self.inherited_work(task)?,
        };
        let phase = run.phase();
        self.store.execute(
            "INSERT INTO runs (id, task, started_at, phase_name, waiter, work, phase, spec)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                run.id,
                task.0,
                self.now.as_microsecond(),
                <&str>::from(&phase),
                run.waiter,
                to_json(&work)?,
                to_json(&phase)?,
                to_json(&run.spec)?
            ],
        )?;
        match &run.message {
            Some(message) => self.put_message(task, message),
            None => Ok(()),
        }
    }

    fn inherited_work(&self, task: TaskKey) -> Result<Work> {
        Ok(self.store.launch(task)?.map(|launch| launch.inherited_work).unwrap_or_default())
    }
}

/// Reads [`PHASE_COLUMNS`], of which the first is at `column`.
pub(super) fn task_phase(row: &Row, column: usize) -> rusqlite::Result<TaskPhase> {
    let summary: Option<String> = row.get(column + 2)?;
    Ok(match row.get_ref(column)?.as_str()? {
        "submitted" => TaskPhase::Submitted,
        "working" => TaskPhase::Working,
        "blocked" => TaskPhase::Blocked { question: summary.unwrap_or_default() },
        "held" => TaskPhase::Held { reason: summary.unwrap_or_default() },
        "completed" => TaskPhase::Completed { summary: summary.unwrap_or_default() },
        "failed" => TaskPhase::Failed { reason: summary.unwrap_or_default() },
        "cancelled" => TaskPhase::Cancelled { summary: summary.unwrap_or_default() },
        "remote" => TaskPhase::Remote { state: row.get::<_, Named<_>>(column + 1)?.0, summary },
        "given_up" => TaskPhase::GivenUp,
        _ => return Err(FromSqlError::InvalidType.into()),
    })
}

pub(super) fn task_is_gone() -> Error {
    Code::NotFound
        .error("the task is no longer in the store")
        .hint("`errand project clean` removes finished tasks")
}

#[cfg(test)]
mod tests {
    use strum::IntoEnumIterator;

    use super::*;
    use crate::store::Survives;

    #[test]
    fn every_task_phase_is_read_as_it_was_written() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path()).unwrap();
        let add = |writer: &mut Writer| writer.add_local_task("id", "agent", "context");
        let task = store.write(Survives::Kill, add).unwrap();
        for phase in TaskPhase::iter() {
            let transition = Transition { task: Some(phase.clone()), ..Transition::default() };
            store
                .write(Survives::Kill, |writer| writer.store_transition(task, None, &transition))
                .unwrap();
            assert_eq!(store.phase(task).unwrap(), phase);
        }
    }
}
