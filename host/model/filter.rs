//! Which tasks or events a caller wants.

use std::path::PathBuf;

use jiff::Timestamp;

use super::{EventType, State, TaskKey};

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

/// Among the tasks that outside callers started in one project.
pub struct ServedFilter {
    pub context: Option<String>,
    pub state: Option<State>,
    pub since: Option<Timestamp>,
    /// The place of the last task of the page before.
    pub before: Option<(i64, i64)>,
}

#[derive(Clone, Default)]
pub struct EventFilter {
    pub type_prefix: Option<String>,
    pub without: Option<EventType>,
    pub task: Option<TaskKey>,
    pub agent: Option<String>,
    pub context: Option<String>,
}

impl EventFilter {
    pub fn of_task(task: TaskKey) -> Self {
        Self { task: Some(task), ..Self::default() }
    }
}
