use std::path::{Path, PathBuf};

use jiff::Timestamp;
use rusqlite::{Row, params};

use super::sql::{Conditions, Json, Named, Time, limit, to_json};
use super::{Store, Writer};
use crate::base::error::{Code, Error, Result};
use crate::base::text::shell_word;
use crate::model::{Details, Launch, State, SyncState, Task, TaskKey};

const COLUMNS: &str =
    "key, id, agent, context_id, state, title, summary, created_at, updated_at, project, details";

#[derive(Default)]
pub struct TaskFilter {
    pub agent: Option<String>,
    pub context: Option<String>,
    pub state: Option<State>,
    pub project: Option<PathBuf>,
    pub link: Option<String>,
    pub unfinished: bool,
    pub limit: Option<usize>,
}

#[derive(Default)]
pub struct NewTask<'a> {
    pub id: &'a str,
    pub agent: &'a str,
    pub context_id: Option<&'a str>,
    pub launch: Option<&'a Launch>,
    pub title: Option<&'a str>,
    /// For a task that existed before errand heard of it.
    pub created_at: Option<Timestamp>,
}

impl Store {
    pub fn task(&self, key: TaskKey) -> Result<Task> {
        self.read(|| {
            let sql = format!("SELECT {COLUMNS} FROM tasks WHERE key = ?");
            let task = self.row(&sql, [key.0], task_from)?;
            let task =
                task.ok_or_else(|| Code::NotFound.error("the task is no longer in the store"))?;
            self.complete(task, true)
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
        Ok(state.map_or(State::Unknown, |Named(state)| state))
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
        let (conditions_sql, limit) = (conditions.sql(), limit(filter.limit));
        let sql = format!(
            "SELECT {COLUMNS} FROM tasks WHERE {conditions_sql} ORDER BY created_at DESC, key DESC LIMIT {limit}"
        );
        self.read(|| {
            let tasks = self.rows(&sql, conditions.params(), task_from)?;
            tasks.into_iter().map(|task| self.complete(task, false)).collect()
        })
    }

    /// Finds a task by its id, by a prefix that only it has, or as `last`.
    pub fn find_task(&self, reference: &str, agent: Option<&str>) -> Result<TaskKey> {
        let matching = |clause: &str, rest: &str| {
            let mut conditions = Conditions::default();
            conditions.add(clause, Some(reference.to_owned()));
            conditions.add("likely(agent = ?)", agent.map(String::from));
            let sql = format!("SELECT key, id, agent FROM tasks WHERE {} {rest}", conditions.sql());
            self.rows(&sql, conditions.params(), |row| {
                Ok((TaskKey(row.get(0)?), row.get::<_, String>(1)?, row.get::<_, String>(2)?))
            })
        };
        let mut found = match reference {
            "last" => matching("? = 'last'", "ORDER BY created_at DESC, key DESC LIMIT 1")?,
            _ => matching("id = ?", "LIMIT 5")?,
        };
        if found.is_empty() && !reference.is_empty() {
            found = matching("id > ? AND id < ? || char(1114111)", "ORDER BY id LIMIT 5")?;
        }
        match &found[..] {
            [(key, ..)] => Ok(*key),
            [] => Err(unknown_task(reference)),
            several => {
                let names =
                    several.iter().map(|(_, id, agent)| format!("{} of {agent}", shell_word(id)));
                let names = names.collect::<Vec<_>>().join(", ");
                Err(Code::Ambiguous
                    .error(format!("{reference:?} matches several tasks: {names}"))
                    .hint("give more of the id, or pass --agent"))
            }
        }
    }

    pub fn launch(&self, task: TaskKey) -> Result<Option<Launch>> {
        let sql = "SELECT launch FROM launches WHERE task = ?";
        self.row(sql, [task.0], |row| Ok(row.get::<_, Json<_>>(0)?.0))
    }
}

impl Writer<'_> {
    pub fn find_or_add_remote_task(&mut self, task: &NewTask) -> Result<TaskKey> {
        if let Some(key) = self.store.task_key(task.agent, task.id)? {
            return Ok(key);
        }
        let key = self.add_task(task)?;
        self.put_sync_state(key, &SyncState::default())?;
        self.edit_details(key, |details| {
            details.authority_enforced = details.authority.map(|_| false)
        })?;
        Ok(key)
    }

    /// Adds a task in the state `submitted`.
    pub fn add_task(&mut self, task: &NewTask) -> Result<TaskKey> {
        let details = task.launch.map_or_else(Details::default, |launch| Details {
            definition: Some(launch.definition.clone()),
            authority: Some(launch.authority),
            icon: launch.icon.clone(),
            steps: launch.steps.clone(),
            notes: launch.notes.clone(),
            ..Details::default()
        });
        let title = task.launch.map(|launch| launch.title.as_str()).or(task.title);
        let created_at =
            task.created_at.map_or(self.now, |time| time.as_microsecond().min(self.now));
        let project = task.launch.map(|launch| path_text(&launch.project));
        self.store.execute(
            "INSERT INTO tasks (id, agent, context_id, state, project, created_at, updated_at, title, details)
             VALUES (?1, ?2, ?3, 'submitted', ?4, ?5, ?5, ?6, ?7)",
            params![task.id, task.agent, task.context_id, project, created_at, title, to_json(&details)?],
        )?;
        let key = self.store.db.last_insert_rowid();
        if let Some(launch) = task.launch {
            let sql = "INSERT INTO launches (task, launch) VALUES (?, ?)";
            self.store.execute(sql, params![key, to_json(launch)?])?;
            launch.links.iter().try_for_each(|link| self.link(TaskKey(key), link))?;
        }
        Ok(TaskKey(key))
    }

    pub(super) fn link(&self, task: TaskKey, link: &str) -> Result<()> {
        self.store.execute("INSERT OR IGNORE INTO links VALUES (?, ?)", params![task.0, link])
    }

    pub(super) fn edit_details(
        &self,
        task: TaskKey,
        edit: impl FnOnce(&mut Details),
    ) -> Result<()> {
        let stored =
            self.store
                .row("SELECT details FROM tasks WHERE key = ?", [task.0], |row| row.get(0))?;
        let mut details = stored.map_or_else(Details::default, |Json(details)| details);
        edit(&mut details);
        self.store.execute(
            "UPDATE tasks SET details = ? WHERE key = ?",
            params![to_json(&details)?, task.0],
        )?;
        Ok(())
    }
}

fn unknown_task(reference: &str) -> Error {
    let message = match reference {
        "last" => "there is no task yet".into(),
        _ => format!("no task has the id {reference:?}"),
    };
    Code::NotFound.error(message).hint("`errand task list` shows the stored tasks")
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
        state: row.get::<_, Named<_>>(4)?.0,
        title: row.get(5)?,
        summary: row.get(6)?,
        created_at: row.get::<_, Time>(7)?.0,
        updated_at: row.get::<_, Time>(8)?.0,
        project: row.get::<_, Option<String>>(9)?.map(PathBuf::from),
        details: row.get::<_, Json<_>>(10)?.0,
        links: Vec::new(),
        runs: Vec::new(),
    })
}
