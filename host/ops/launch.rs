//! From a definition and a payload to a running task.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::json;

use super::Errand;
use super::payload::PayloadInput;
use super::remote::Dispatch;
use crate::a2a::wire::Outgoing;
use crate::error::{Code, Result};
use crate::model::{Authority, Launch, Part, PluginRef, Recipe, TaskKey};
use crate::plugin::{BriefRequest, Built};
use crate::run::brief::Audience;
use crate::{git, home, run};

/// In a text part's metadata: this is a finished brief, not words to build one from.
pub const BRIEF_MARK: &str = "errand/brief";

pub struct RunRequest {
    pub definition: String,
    pub text: Option<String>,
    pub payload: PayloadInput,
    pub dir: PathBuf,
    pub agent: Option<String>,
    pub model: Option<String>,
    pub timeout: Duration,
}

pub struct Prepared {
    pub launch: Launch,
    /// What the plugin logged, for its author.
    pub log: String,
    /// The agent that it was built for, if that is remote.
    pub remote: Option<String>,
}

impl Errand {
    /// Checks the payload and builds the brief. Nothing is stored or started.
    pub async fn prepare(&self, request: RunRequest) -> Result<Prepared> {
        let definition = self.catalog.definition(&request.definition)?;
        let task = definition.spec;
        let payload = request.payload.check(&task.input).map_err(|error| {
            let hint = format!("`errand run {} --help` describes its fields", task.id);
            error.about(format_args!("the payload of {}", task.id)).hint(hint)
        })?;
        let project = git::project_root(&request.dir)?;
        self.check_pin(&project, definition.plugin)?;
        let resolved = self.resolve(&task.input, &payload, &project).await?;
        let (links, commit) = (resolved.links.clone(), resolved.head.clone());

        let package = self.catalog.package(definition.plugin)?;
        let brief_request = BriefRequest {
            task,
            payload: &payload,
            text: request.text.as_deref(),
            project: &project,
            state_folders: &self.home.folders(),
            resolved,
        };
        let Built { body, plan, files_read, log } =
            self.load(&package).await?.build(brief_request).await?;
        let agent = request.agent.as_ref().or(self.config.default_agent.as_ref());
        let audience = if agent.is_some_and(|agent| self.is_remote(agent)) {
            Audience::Remote
        } else {
            Audience::Local
        };
        let launch = Launch {
            definition: task.id.clone(),
            plugin: PluginRef {
                name: package.manifest.name,
                digest: package.digest,
                reads: task.reads.clone(),
            },
            brief: run::brief::compose(&body, &plan, task.result.as_ref(), audience),
            title: plan.title,
            icon: task.icon.clone(),
            payload,
            text: request.text,
            files_read,
            links,
            commit,
            authority: plan.authority,
            steps: plan.steps,
            result_schema: task.result.clone(),
            project,
            workdir: plan.workdir,
            vars: plan.vars,
            model: request.model,
            timeout: request.timeout,
        };
        Ok(Prepared {
            launch,
            log,
            remote: agent.filter(|_| audience == Audience::Remote).cloned(),
        })
    }

    /// The message that gives a prepared task to a remote agent.
    pub fn dispatch_for(
        &self,
        launch: Launch,
        agent: &str,
        context: Option<String>,
    ) -> Result<Dispatch> {
        if launch.model.is_some() {
            return Err(Code::Usage
                .error(format!("{agent} is remote, and picks its own model"))
                .hint("leave out --model"));
        }
        let mut payload = launch.payload.clone();
        // No local path goes to a remote agent.
        for (name, field) in &self.catalog.definition(&launch.definition)?.spec.input.0 {
            if let (true, Some(path)) = (field["format"] == "file", payload[name].as_str()) {
                payload[name] =
                    Path::new(path).file_name().unwrap_or_default().to_string_lossy().into();
            }
        }
        let brief = Part { metadata: Some(json!({BRIEF_MARK: true})), ..Part::text(&launch.brief) };
        let parts =
            vec![brief, Part::data(&json!({"definition": launch.definition, "payload": payload}))];
        let mut dispatch = Dispatch::new(
            agent,
            Outgoing { parts, context_id: context, ..Outgoing::default() },
            false,
        );
        dispatch.launch = Some(launch);
        Ok(dispatch)
    }

    /// Starts a prepared task. It goes on without this process.
    pub fn start(&self, launch: &Launch, agent: Recipe, context: Option<&str>) -> Result<TaskKey> {
        if launch.authority > Authority::Research {
            return Err(Code::Denied
                .error(format!(
                    "{} needs {} authority, which errand cannot enforce; it runs only research tasks",
                    launch.definition, launch.authority
                ))
                .hint("--dry-run still shows its brief"));
        }
        if launch.model.is_some() && !agent.has_model {
            return Err(Code::Usage
                .error(format!("the agent {} has no model", agent.name))
                .hint("leave out --model"));
        }
        self.check_state_is_outside(&launch.project)?;
        run::start(self.store()?, launch, agent, context)
    }

    /// An agent reads its whole project, which must not give it the output of every other run.
    fn check_state_is_outside(&self, project: &Path) -> Result<()> {
        let mut folders = self.home.folders();
        folders.push(home::resolve(&self.home.store_dir()));
        let Some(inside) = folders.iter().find(|folder| folder.starts_with(project)) else {
            return Ok(());
        };
        Err(Code::Config
            .error(format!(
                "errand's state, {}, lies inside the project {}",
                inside.display(),
                project.display()
            ))
            .hint("run in a project's own folder, or set ERRAND_HOME to a folder outside this one"))
    }
}
