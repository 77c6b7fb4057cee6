//! Arguments that several commands share.

use std::time::Duration;

use clap::Args;

use crate::a2a::CallOptions;
use crate::app::Errand;
use crate::base::duration;
use crate::base::error::{Code, Result};
use crate::model::{Task, TaskFilter, TaskKey};

#[derive(Args)]
pub struct TaskArg {
    /// A task's id, a prefix that only it has, or `last` for this project's newest
    pub task: String,
    /// The task's agent, needed only if the id alone does not tell
    #[arg(long)]
    pub agent: Option<String>,
}

impl TaskArg {
    pub fn key(&self, errand: &Errand) -> Result<TaskKey> {
        errand.find_task(&self.task, self.agent.as_deref())
    }

    /// Also finds a task that only its remote agent knows.
    pub async fn find_or_fetch(&self, errand: &Errand) -> Result<TaskKey> {
        Ok(errand.find_or_fetch(&self.task, self.agent.as_deref(), None).await?.0)
    }

    pub fn load(&self, errand: &Errand) -> Result<Task> {
        errand.task(self.key(errand)?)
    }
}

/// Tasks named one by one, or all those of a context.
#[derive(Args)]
pub struct TasksArg {
    /// A task's id, a prefix that only it has, or `last` for this project's newest
    #[arg(value_name = "TASK", required_unless_present = "context")]
    pub tasks: Vec<String>,
    /// Every task of this context that was not retried, in place of TASK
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

    /// Unless `local`, a task that only its remote agent knows is fetched.
    pub async fn keys(&self, errand: &Errand, local: bool) -> Result<Vec<TaskKey>> {
        let agent = self.agent.as_deref();
        if let Some(context) = &self.context {
            return keys_of_context(errand, context, agent);
        }
        let mut keys = Vec::new();
        for task in &self.tasks {
            keys.push(if local {
                errand.find_task(task, agent)?
            } else {
                errand.find_or_fetch(task, agent, None).await?.0
            });
        }
        Ok(keys)
    }
}

/// Oldest first. A task that was retried is passed over, since its retry stands for it.
pub fn keys_of_context(
    errand: &Errand,
    context: &str,
    agent: Option<&str>,
) -> Result<Vec<TaskKey>> {
    let filter = TaskFilter {
        context: Some(context.into()),
        agent: agent.map(String::from),
        ..TaskFilter::default()
    };
    let tasks = errand.list_tasks(&filter)?;
    let current = tasks.iter().rev().filter(|task| task.details.retried_by.is_none());
    let keys: Vec<_> = current.map(|task| task.key).collect();
    if keys.is_empty() {
        return Err(Code::NotFound
            .error(format!("no task has the context {context:?}"))
            .hint("`errand task get TASK` shows a task's context"));
    }
    Ok(keys)
}

#[derive(Args)]
pub struct Timeout {
    /// Stop following after this long; the task goes on
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    pub timeout: Option<Duration>,
}

#[derive(Args)]
#[command(next_help_heading = "Remote agents")]
pub struct CallArgs {
    /// Send an HTTP header
    #[arg(long, value_name = "NAME: VALUE", value_parser = header)]
    header: Vec<(String, String)>,
    /// Send an A2A service parameter
    #[arg(long, value_name = "NAME=VALUE", value_parser = key_value)]
    service_param: Vec<(String, String)>,
    /// Send the bearer token that this variable holds
    #[arg(long, value_name = "VAR")]
    bearer_token_env: Option<String>,
    /// Send the API key that this variable holds
    #[arg(long, value_name = "VAR")]
    api_key_env: Option<String>,
    /// Ask for an A2A extension
    #[arg(long, value_name = "URI")]
    a2a_extension: Vec<String>,
}

impl CallArgs {
    pub fn apply(self, errand: &mut Errand) -> &Errand {
        errand.call_options = CallOptions {
            // Both HTTP bindings carry service parameters as headers.
            headers: [self.header, self.service_param].concat(),
            bearer_token_env: self.bearer_token_env,
            api_key_env: self.api_key_env,
            extensions: self.a2a_extension,
        };
        errand
    }
}

fn header(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once([':', '=']).ok_or("it needs the form NAME: VALUE")?;
    Ok((name.trim().into(), value.trim().into()))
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
