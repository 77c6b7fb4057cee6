//! Adding, finding and listing tasks.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use rusqlite::{Row, params};

use super::phases::{PHASE_COLUMNS, task_is_gone, task_phase};
use super::sql::{Conditions, Json, Named, Time, limit};
use super::{Store, Writer};
use crate::base::error::{Code, Result};
use crate::base::text::shell_word;
use crate::model::{Launch, State, SyncState, Task, TaskFilter, TaskKey};

const COLUMNS: &str = "key, id, agent, context_id, title, created_at, updated_at, project, details";

/// A task that a remote agent has named.
#[derive(Default)]
pub struct RemoteTask<'a> {
    pub id: &'a str,
    pub agent: &'a str,
    pub launch: Option<&'a Launch>,
    pub title: Option<&'a str>,
    /// For a task that existed before errand heard of it.
    pub created_at: Option<Timestamp>,
}

impl Store {
    pub fn task(&self, key: TaskKey) -> Result<Task> {
        self.read(|| {
            let sql = format!("SELECT {COLUMNS}, {PHASE_COLUMNS} FROM tasks WHERE key = ?");
            let task = self.row(&sql, [key.0], task_from)?;
            self.complete(task.ok_or_else(task_is_gone)?, true)
        })
    }

    fn complete(&self, task: Task, with_tails: bool) -> Result<Task> {
        let links =
            self.rows("SELECT link FROM links WHERE task = ?", [task.key.0], |row| row.get(0))?;
        Ok(Task { runs: self.runs(task.key, with_tails)?, links, ..task })
    }

    pub fn task_key(&self, agent: &str, id: &str) -> Result<Option<TaskKey>> {
        let sql = "SELECT key FROM tasks WHERE id = ? AND agent = ?";
        self.row(sql, [id, agent], |row| row.get(0).map(TaskKey))
    }

    pub fn state(&self, key: TaskKey) -> Result<State> {
        let state = self.row("SELECT state FROM tasks WHERE key = ?", [key.0], |row| row.get(0))?;
        state.map(|Named(state)| state).ok_or_else(task_is_gone)
    }

    /// Newest first.
    pub fn tasks(&self, filter: &TaskFilter) -> Result<Vec<Task>> {
        let mut conditions = Conditions::default();
        // `likely` steers SQLite to the index that narrows the search most.
        conditions.add("likely(agent = ?)", filter.agent.clone());
        conditions.add("unlikely(context_id = ?)", filter.context.clone());
        conditions.add("state = ?", filter.state.map(|state| state.to_string()));
        conditions.add("project = ?", filter.project.as_deref().map(path_text));
        conditions.add("key IN (SELECT task FROM links WHERE link = ?)", filter.link.clone());
        let open =
            "? AND state IN ('submitted', 'working', 'input-required', 'auth-required', 'unknown')";
        conditions.add(open, filter.unfinished.then_some(true));
        let sql = format!(
            "SELECT {COLUMNS}, {PHASE_COLUMNS} FROM tasks WHERE {}
             ORDER BY created_at DESC, key DESC LIMIT {}",
            conditions.sql(),
            limit(filter.limit)
        );
        self.read(|| {
            let tasks = self.rows(&sql, conditions.params(), task_from)?;
            tasks.into_iter().map(|task| self.complete(task, false)).collect()
        })
    }

    /// Finds a task by its id, or by a prefix that only it has.
    pub fn find_task(&self, reference: &str, agent: Option<&str>) -> Result<TaskKey> {
        let matching = |clause: &str| {
            let mut conditions = Conditions::default();
            conditions.add(clause, Some(reference.to_owned()));
            conditions.add("likely(agent = ?)", agent.map(String::from));
            let sql = format!(
                "SELECT key, id, agent FROM tasks WHERE {} ORDER BY id LIMIT 5",
                conditions.sql()
            );
            self.rows(&sql, conditions.params(), |row| {
                let id = row.get::<_, String>(1)?;
                let name = format!("{} of {}", shell_word(&id), row.get::<_, String>(2)?);
                Ok((TaskKey(row.get(0)?), name))
            })
        };
        let mut found = matching("id = ?")?;
        if found.is_empty() && !reference.is_empty() {
            found = matching("id > ? AND id < ? || char(1114111)")?;
        }
        match &found[..] {
            [(key, _)] => Ok(*key),
            [] => Err(Code::NotFound
                .error(format!("no task has the id {reference:?}"))
                .hint("`errand task list` shows the stored tasks")),
            several => {
                let names: Vec<_> = several.iter().map(|(_, name)| name.as_str()).collect();
                Err(Code::Ambiguous
                    .error(format!("{reference:?} matches several tasks: {}", names.join(", ")))
                    .hint("give more of the id, or pass --agent"))
            }
        }
    }

    /// The newest task that is `project`'s or has no project.
    pub fn last_task(&self, project: &Path, agent: Option<&str>) -> Result<Option<TaskKey>> {
        // A project's own are taken in the order stored, which no clock can upset.
        let sql = "SELECT key FROM (
                       SELECT * FROM (SELECT key, created_at FROM tasks INDEXED BY tasks_of_project
                           WHERE project = ?1 AND (?2 IS NULL OR agent = ?2) ORDER BY key DESC LIMIT 1)
                       UNION ALL
                       SELECT * FROM (SELECT key, created_at FROM tasks INDEXED BY tasks_without_project
                           WHERE project IS NULL AND (?2 IS NULL OR agent = ?2)
                           ORDER BY created_at DESC, key DESC LIMIT 1)
                   ) ORDER BY created_at DESC, key DESC LIMIT 1";
        self.row(sql, params![path_text(project), agent], |row| row.get(0).map(TaskKey))
    }

    pub fn launch(&self, task: TaskKey) -> Result<Option<Launch>> {
        let sql = "SELECT launch FROM launches WHERE task = ?";
        self.row(sql, [task.0], |row| Ok(row.get::<_, Json<_>>(0)?.0))
    }

    /// The launch of a task that must be local.
    pub fn local_launch(&self, task: &Task) -> Result<Launch> {
        self.launch(task.key)?.ok_or_else(|| {
            Code::NotApplicable.error(format!("task {} was not started by `errand run`", task.id))
        })
    }
}

impl Writer<'_> {
    /// The same transaction must then give it a launch and a run, with `Trigger::Submit`.
    pub fn add_local_task(&mut self, id: &str, agent: &str, context: &str) -> Result<TaskKey> {
        self.store.execute(
            "INSERT INTO tasks (id, agent, context_id, phase, state, created_at, updated_at, details)
             VALUES (?1, ?2, ?3, 'submitted', 'submitted', ?4, ?4, '{}')",
            params![id, agent, context, self.now.as_microsecond()],
        )?;
        Ok(TaskKey(self.store.db.last_insert_rowid()))
    }

    pub fn find_or_add_remote_task(&mut self, task: &RemoteTask) -> Result<TaskKey> {
        if let Some(key) = self.store.task_key(task.agent, task.id)? {
            return Ok(key);
        }
        let created_at = task.created_at.map_or(self.now, |time| time.min(self.now));
        self.store.execute(
            "INSERT INTO tasks (id, agent, title, phase, state, created_at, updated_at, details)
             VALUES (?1, ?2, ?3, 'remote', 'submitted', ?4, ?4, '{}')",
            params![task.id, task.agent, task.title, created_at.as_microsecond()],
        )?;
        let key = TaskKey(self.store.db.last_insert_rowid());
        self.put_sync_state(key, &SyncState::default())?;
        if let Some(launch) = task.launch {
            self.put_launch(key, launch)?;
            self.edit_details(key, |details| details.authority_enforced = Some(false))?;
        }
        Ok(key)
    }
}

fn path_text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

fn task_from(row: &Row) -> rusqlite::Result<Task> {
    Ok(Task {
        key: TaskKey(row.get(0)?),
        id: row.get(1)?,
        agent: row.get(2)?,
        context_id: row.get(3)?,
        title: row.get(4)?,
        created_at: row.get::<_, Time>(5)?.0,
        updated_at: row.get::<_, Time>(6)?.0,
        project: row.get::<_, Option<String>>(7)?.map(PathBuf::from),
        details: row.get::<_, Json<_>>(8)?.0,
        phase: task_phase(row, 9)?,
        links: Vec::new(),
        runs: Vec::new(),
    })
}
