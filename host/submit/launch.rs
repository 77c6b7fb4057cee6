//! From a definition and a payload to a launch. Nothing is stored or started.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::payload::PayloadInput;
use crate::a2a::wire::Outgoing;
use crate::app::Errand;
use crate::base::error::{Code, Result};
use crate::config::ProjectFile;
use crate::disk::hidden::Hidden;
use crate::disk::home;
use crate::git::{self, Git};
use crate::model::{Authority, Failing, Launch, Part, PluginRef, RunOptions};
use crate::plugin::{BriefRequest, Built, Definition, Plan, Plugin, Resolved, TaskSpec};
use crate::remote::Dispatch;
use crate::run::brief::{self, Audience};
use crate::workspace::usual;

/// In a text part's metadata: this is a finished brief, not words to build one from.
pub const BRIEF_MARK: &str = "errand/brief";

#[derive(Clone)]
pub struct RunRequest {
    pub definition: String,
    pub text: Option<String>,
    /// A brief's body that was built elsewhere. The definition's builder is then not called.
    pub body: Option<String>,
    pub payload: PayloadInput,
    pub dir: PathBuf,
    pub agent: Option<String>,
    pub options: RunOptions,
}

pub struct Prepared {
    pub launch: Launch,
    /// What the plugin logged, for its author.
    pub log: String,
    /// The agent that it was built for, if that is remote.
    pub remote: Option<String>,
}

impl Errand {
    /// Everything about a request that can be checked without its project.
    pub(crate) fn validate(&self, request: &RunRequest) -> Result<(Definition<'_>, Value)> {
        let definition = self.catalog.definition(&request.definition)?;
        let (task, options) = (definition.spec, &request.options);
        let payload = request.payload.check(&task.input).map_err(|error| {
            let hint = format!("`errand run {} --help` describes its fields", task.id);
            error.about(format_args!("the payload of {}", task.id)).hint(hint)
        })?;
        if options.authority.is_some_and(|asked| asked > task.authority) {
            return Err(Code::Denied.error(format!(
                "--authority can only lower it, and {} has {}",
                task.id, task.authority
            )));
        } else if options.network.as_ref().is_some_and(|asked| !task.network.covers(asked)) {
            return Err(Code::Denied
                .error(format!("--network can only lower it, and {} has {}", task.id, task.network))
                .hint("to grant a host, add it to the agent's `hosts` in config.toml"));
        }
        Ok((definition, payload))
    }

    pub async fn prepare(&self, request: RunRequest) -> Result<Prepared> {
        let (definition, payload) = self.validate(&request)?;
        let RunRequest { text, body, dir, agent, options, .. } = request;
        let task = &TaskSpec {
            authority: options.authority.unwrap_or(definition.spec.authority),
            ..definition.spec.clone()
        };
        let project = git::project_root(&dir)?;
        self.check_pin(&project, definition.plugin)?;
        let resolved = if body.is_some() {
            Resolved::default()
        } else {
            self.resolve(&task.input, &payload, &project).await?
        };
        let (links, commit) = (resolved.links.clone(), resolved.head.clone());
        let named_files = resolved.project_files.clone();
        let has_a_log = !resolved.files.is_empty();
        let project_file = ProjectFile::read(&project)?;

        let (loaded, digest) = self.load_from_catalog(definition.plugin).await?;
        let state_folders = &self.home.folders();
        let brief_request = BriefRequest {
            task,
            payload: &payload,
            text: text.as_deref(),
            project: &project,
            state_folders,
            hidden: Hidden::new(&project_file.hide)?,
            resolved,
        };
        // Git answers while the plugin works.
        let head = async {
            let is_needed = task.authority > Authority::Research && commit.is_none();
            if is_needed { Some(head_of(&project).await) } else { None }
        };
        let build = async {
            match body {
                None => loaded.build(brief_request).await,
                Some(body) => Plan::declared_by(task).map(|plan| Built {
                    body,
                    plan,
                    files_read: Vec::new(),
                    log: String::new(),
                }),
            }
        };
        let (head, built) = tokio::join!(biased; head, build);
        let Built { body, plan, files_read, log } = built?;

        let remote =
            agent.or(self.config.default_agent.clone()).filter(|agent| self.is_remote(agent));
        let commands = task.input.0.iter().filter(|(_, field)| field["format"] == "command");
        let named_check = commands
            .filter_map(|(name, field)| Some((payload[name].as_str()?, field)))
            .find(|(command, _)| !command.trim().is_empty());
        let failing = named_check
            .filter(|(_, field)| field["failing"] == true)
            .map(|(command, _)| Failing { command: command.into(), has_other_evidence: has_a_log });
        let typed_in = place_in(&project, &dir);
        let builtin = matches!(definition.plugin, Plugin::Builtin { .. });
        let grants = self.config.project(&project);
        let mut launch = Launch {
            definition: task.id.clone(),
            plugin: PluginRef {
                name: definition.plugin.manifest().name.clone(),
                digest,
                builtin,
                reads: task.reads.clone(),
            },
            title: plan.title.clone(),
            icon: task.icon.clone(),
            authority: plan.authority,
            network: options.network.clone().unwrap_or(task.network.clone()),
            steps: plan.steps.clone(),
            result_schema: task.result.clone(),
            workdir: plan.workdir.clone(),
            vars: plan.vars.clone(),
            setup: options.setup.clone(),
            check: options.check.clone().or(named_check.map(|(command, _)| command.into())),
            failing,
            typed_in,
            named_files,
            hide: project_file.hide,
            setup_hosts: grants.setup_hosts,
            lend: grants.lend,
            payload,
            text,
            files_read,
            links,
            project,
            commit,
            options,
            ..Launch::default()
        };
        if remote.is_none() && launch.authority > Authority::Research {
            prepare_for_changes(&mut launch, head)?;
            launch.is_check_the_projects = launch.check.is_none();
            launch.setup = launch.setup.or(project_file.setup);
            launch.check = launch.check.or(project_file.check);
        }
        // An empty command on the command line turns the project's own off.
        [&mut launch.setup, &mut launch.check]
            .into_iter()
            .for_each(|script| _ = script.take_if(|script| script.trim().is_empty()));
        let audience = if remote.is_some() { Audience::Remote } else { Audience::Local };
        launch.brief = brief::compose(&body, plan.done_when.as_deref(), &launch, audience);
        Ok(Prepared { launch, log, remote })
    }

    /// The same, with the notes that its run would add. A run learns them as it makes its workspace.
    pub async fn preview(&self, request: RunRequest) -> Result<Prepared> {
        let mut prepared = self.prepare(request).await?;
        if prepared.launch.starts_from_head {
            let is_always_ignored = usual::always_ignored(&prepared.launch.project);
            let status = Git::at(&prepared.launch.project)?.status().await?;
            if !status.changed.is_empty()
                || status.untracked.iter().any(|path| !is_always_ignored(path))
            {
                prepared.launch.notes.push(Launch::CHANGES_LEFT_OUT.into());
            }
        }
        Ok(prepared)
    }

    /// The message that gives a prepared task to a remote agent.
    pub fn dispatch_for(
        &self,
        launch: Launch,
        agent: &str,
        context: Option<String>,
    ) -> Result<Dispatch> {
        let RunOptions { model, network, unconfined, setup, check, retries, .. } = &launch.options;
        if model.is_some()
            || network.is_some()
            || *unconfined
            || setup.is_some()
            || check.is_some()
            || *retries > 0
        {
            return Err(Code::Usage
                .error(format!("{agent} is remote, so errand does not control how it runs"))
                .hint(
                    "leave out --model, --network, --unconfined, --setup, --check and --retries",
                ));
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
}

/// Where `dir` lies in `project`. It is empty for the root, and for a folder outside.
pub(crate) fn place_in(project: &Path, dir: &Path) -> PathBuf {
    home::resolve(dir).strip_prefix(project).unwrap_or(Path::new("")).into()
}

/// A commit, and the branch that it is the tip of.
type Head = (String, Option<String>);

async fn head_of(project: &Path) -> Result<Head> {
    Git::at(project).map_err(|error| error.about("changing files needs git"))?.head().await
}

/// Fixes, at submission, the commit that a task which changes files starts from.
/// A pull request has its own, and no `head`.
fn prepare_for_changes(launch: &mut Launch, head: Option<Result<Head>>) -> Result<()> {
    if let Some((commit, branch)) = head.transpose()? {
        launch.commit = Some(commit);
        launch.branch = branch;
        launch.starts_from_head = launch.authority > Authority::Edit;
    } else if launch.authority == Authority::Edit {
        return Err(Code::NotApplicable
            .error("edit authority works on your working tree, not on a pull request"));
    }
    Ok(())
}
