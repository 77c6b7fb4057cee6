//! The tasks that matter now, in the order that they matter, and what can be done to them.

use std::collections::HashSet;
use std::path::PathBuf;

use crate::app::Errand;
use crate::base::error::{Code, Result};
use crate::model::{Task, TaskFilter, TaskKey};
use crate::submit::{Caller, MessageRequest, PartInput, Started, Submission};
use crate::tasks::RemoteCancel;

const RECENT: usize = 50;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Group {
    NeedsAnswer,
    Running,
    Queued,
    Recent,
}

impl Group {
    pub fn of(task: &Task) -> Self {
        match task.state() {
            state if state.needs_input() => Self::NeedsAnswer,
            state if state.is_terminal() => Self::Recent,
            _ if task.is_queued() => Self::Queued,
            _ => Self::Running,
        }
    }
}

#[derive(Default)]
pub struct Board {
    pub project: Option<PathBuf>,
    pub tasks: Vec<Task>,
    selected: usize,
}

impl Board {
    pub fn new(project: Option<PathBuf>) -> Self {
        Self { project, ..Self::default() }
    }

    /// The selection stays with its task, wherever that goes.
    pub fn reload(&mut self, errand: &Errand) -> Result<()> {
        let store = errand.store()?;
        let selected = self.selected().map(|task| task.key);
        let mut tasks = store.read(|| {
            // With the project in the query, SQLite would walk all of that project's tasks.
            let mut tasks =
                store.tasks(&TaskFilter { unfinished: true, ..TaskFilter::default() })?;
            tasks.retain(|task| self.project.is_none() || task.project == self.project);
            let project = self.project.clone();
            let limit = Some(tasks.len() + RECENT);
            let newest = store.tasks(&TaskFilter { project, limit, ..TaskFilter::default() })?;
            tasks.extend(newest.into_iter().filter(|task| task.state().is_terminal()));
            // An old task that has just ended is recent too.
            let found: HashSet<_> = tasks.iter().map(|task| task.key).collect();
            for shown in self.tasks.iter().filter(|task| !found.contains(&task.key)) {
                match store.task(shown.key) {
                    Err(error) if error.code == Code::NotFound => {}
                    task => tasks.push(task?),
                }
            }
            Ok(tasks)
        })?;
        tasks.sort_by_key(|task| match Group::of(task) {
            Group::Recent => (Group::Recent, -task.updated_at.as_microsecond(), -task.key.0),
            group => (group, task.created_at.as_microsecond(), task.key.0),
        });
        let mut recent = 0;
        tasks.retain(|task| {
            recent += usize::from(task.state().is_terminal());
            recent <= RECENT || Some(task.key) == selected
        });
        self.tasks = tasks;
        let moved_to = self.tasks.iter().position(|task| Some(task.key) == selected);
        self.select(moved_to.unwrap_or(self.selected));
        Ok(())
    }

    pub fn selected(&self) -> Option<&Task> {
        self.tasks.get(self.selected)
    }

    pub fn move_selection(&mut self, rows: isize) {
        self.select(self.selected.saturating_add_signed(rows));
    }

    fn select(&mut self, index: usize) {
        self.selected = index.min(self.tasks.len().saturating_sub(1));
    }
}

#[derive(Clone, PartialEq)]
pub enum Action {
    Reply(String),
    Cancel,
    Retry,
}

/// What came of an action.
pub enum Effect {
    /// The task that was acted on, or the new one that the action made.
    Task(Box<Task>),
    /// The agent answered with a message and no task.
    Said(String),
}

impl Errand {
    /// Returns once the action has taken hold, without following the task.
    pub async fn act(&self, key: TaskKey, action: Action) -> Result<Effect> {
        let store = self.store()?;
        let key = match action {
            Action::Cancel => self.cancel_one(key, RemoteCancel::AskAgent).await?.key,
            Action::Retry => self.retry(&[key], None).await?[0],
            Action::Reply(text) => {
                let Task { id, agent, .. } = store.task(key)?;
                let parts = vec![PartInput::Text(text)];
                let request = MessageRequest { parts, task: Some(id), ..MessageRequest::default() };
                let order = self.compose(&agent, request, false).await?;
                match self.submit(&Submission::new(Caller::User, order)).await? {
                    Started::Task(follower) => follower.task,
                    Started::Message(reply) => return Ok(Effect::Said(reply.message.text)),
                }
            }
        };
        self.wait_for_launch(key).await?;
        Ok(Effect::Task(Box::new(store.task(key)?)))
    }
}
