//! A request for a new task, and what can be checked of it without its project.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::Value;

use super::PayloadInput;
use crate::app::Errand;
use crate::base::error::{Code, Result};
use crate::model::{Brief, KeptFile, Launch, RunOptions, Snapshot, Start, Task, TaskKey};
use crate::plugin::Definition;

#[derive(Clone, Default)]
pub struct RunRequest {
    pub definition: String,
    pub text: Option<String>,
    /// A brief that another errand built. The definition's builder is then not called.
    pub foreign_brief: Option<String>,
    pub payload: PayloadInput,
    pub dir: PathBuf,
    pub agent: Option<String>,
    pub options: RunOptions,
    /// The same for all the requests that share the budget in `options`.
    pub budget_id: Option<String>,
    pub context: Option<String>,
    /// The tasks that must complete first.
    pub after: Vec<TaskKey>,
    /// The ids of the tasks to start from, besides the one that the payload names.
    pub also_from: Vec<String>,
    /// The user's HEAD when it was first submitted, if that was earlier.
    pub head: Option<Snapshot>,
    /// Copies of the files that the payload names, by field, if it was first submitted earlier.
    pub kept_files: BTreeMap<String, KeptFile>,
    pub retry_of: Option<TaskKey>,
}

impl RunRequest {
    /// The request that a stored task was made from, less the tasks that it waited for.
    pub(super) fn behind(task: &Task, launch: &Launch) -> Self {
        let document = launch.payload.as_object().cloned().unwrap_or_default();
        let kept_files = match &launch.brief {
            Brief::Pending(files) => files.clone(),
            Brief::Built(_) => BTreeMap::new(),
        };
        let head = match &launch.start {
            Start::Head(head) => Some(head.clone()),
            _ => None,
        };
        Self {
            definition: launch.definition.clone(),
            text: launch.text.clone(),
            payload: PayloadInput { document, settings: Vec::new() },
            dir: launch.project.join(&launch.typed_in),
            agent: Some(task.agent.clone()),
            options: launch.options.clone(),
            budget_id: launch.budget_id.clone(),
            context: task.context_id.clone(),
            also_from: launch.also_from.clone(),
            head,
            kept_files,
            ..Self::default()
        }
    }
}

impl Errand {
    /// Returns the request's definition, and its payload with the defaults filled in.
    pub(super) fn validate(&self, request: &RunRequest) -> Result<(Definition<'_>, Value)> {
        let definition = self.catalog.definition(&request.definition)?;
        let spec = definition.spec;
        let options = &request.options;
        let payload = request.payload.check(&spec.input).map_err(|error| {
            let hint = format!("`errand run {} --help` describes its fields", spec.id);
            error.about(format_args!("the payload of {}", spec.id)).hint(hint)
        })?;
        if options.authority.is_some_and(|asked| asked > spec.authority) {
            return Err(Code::Denied.error(format!(
                "--authority can only lower it, and {} has {}",
                spec.id, spec.authority
            )));
        } else if options.network.as_ref().is_some_and(|asked| !spec.network.covers(asked)) {
            return Err(Code::Denied
                .error(format!("--network can only lower it, and {} has {}", spec.id, spec.network))
                .hint("to grant a host, add it to the agent's `hosts` in config.toml"));
        }
        Ok((definition, payload))
    }

    /// Whether a request that names this agent, or none, goes to a remote one.
    pub fn goes_to_remote(&self, agent: Option<&str>) -> bool {
        agent.or(self.config.default_agent.as_deref()).is_some_and(|agent| self.is_remote(agent))
    }
}
