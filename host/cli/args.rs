//! Arguments that several commands share.

use clap::Args;

use crate::error::{Code, Result};
use crate::model::{Task, TaskKey};
use crate::ops::Errand;
use crate::store::TaskFilter;

#[derive(Args)]
pub struct TaskArg {
    /// A task's id, a prefix that only it has, or `last`
    pub task: String,
    /// The task's agent, needed only if the id alone does not tell
    #[arg(long)]
    pub agent: Option<String>,
}

impl TaskArg {
    pub fn key(&self, errand: &Errand) -> Result<TaskKey> {
        errand.store()?.find_task(&self.task, self.agent.as_deref())
    }

    pub fn load(&self, errand: &Errand) -> Result<Task> {
        errand.store()?.task(self.key(errand)?)
    }
}

/// Tasks named one by one, or all those of a context.
#[derive(Args)]
pub struct TasksArg {
    /// A task's id, a prefix that only it has, or `last`
    #[arg(value_name = "TASK", required_unless_present = "context")]
    pub tasks: Vec<String>,
    /// Every task of this context, in place of TASK
    #[arg(long, value_name = "ID", conflicts_with = "tasks")]
    pub context: Option<String>,
    /// The task's agent, needed only if the id alone does not tell
    #[arg(long)]
    pub agent: Option<String>,
}

impl TasksArg {
    pub fn is_single(&self) -> bool {
        self.tasks.len() == 1
    }

    pub fn keys(&self, errand: &Errand) -> Result<Vec<TaskKey>> {
        let store = errand.store()?;
        let Some(context) = &self.context else {
            return self
                .tasks
                .iter()
                .map(|task| store.find_task(task, self.agent.as_deref()))
                .collect();
        };
        let filter = TaskFilter {
            context: self.context.clone(),
            agent: self.agent.clone(),
            ..TaskFilter::default()
        };
        let keys: Vec<_> = store.tasks(&filter)?.iter().rev().map(|task| task.key).collect();
        if keys.is_empty() {
            return Err(Code::NotFound
                .error(format!("no task has the context {context:?}"))
                .hint("`errand task get TASK` shows a task's context"));
        }
        Ok(keys)
    }
}

pub fn key_value(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(key, value)| (key.into(), value.into()))
        .ok_or("it needs the form NAME=VALUE")
}

/// Fetches one row more than `--limit`, to learn whether there are more. Zero is no limit.
pub fn one_more_than(limit: usize) -> Option<usize> {
    (limit > 0).then(|| limit.saturating_add(1))
}
