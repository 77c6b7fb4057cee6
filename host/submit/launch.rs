//! From a request to a launch: the payload is resolved, the start chosen, and the brief built.

use std::path::{Path, PathBuf};

use super::RunRequest;
use super::payload::Named;
use crate::app::Errand;
use crate::base::error::{Code, Result};
use crate::base::text::one_line;
use crate::brief::{self, Audience};
use crate::config::ProjectFile;
use crate::disk::hidden::Hidden;
use crate::disk::home;
use crate::git::{self, Git};
use crate::model::{Authority, Brief, Failing, Launch, PluginRef, Snapshot, Start, State};
use crate::plugin::{
    BriefRequest, Built, Loaded, MAX_TITLE_CHARS, Plan as BriefPlan, Plugin, Resolved, TaskSpec,
};
use crate::workspace::usual;

pub struct BuiltLaunch {
    pub launch: Launch,
    /// What the plugin logged, for its author.
    pub log: String,
}

impl Errand {
    /// The launch that a request would have if it started now, with the notes that its run would add.
    pub async fn preview(&self, mut request: RunRequest) -> Result<BuiltLaunch> {
        self.pin_task_names(&mut request)?;
        let mut notes = Vec::new();
        if self.tasks(&request.after)?.iter().any(|task| task.state() != State::Completed) {
            request.after.clear();
            notes.push(
                "its real brief is built when the tasks that it waits for have completed".into(),
            );
        }
        let mut preview = self.build_launch(&request).await?;
        let launch = &mut preview.launch;
        if matches!(launch.start, Start::Head(_))
            && has_uncommitted_changes(&launch.project).await?
        {
            notes.push(Launch::CHANGES_LEFT_OUT.into());
        }
        launch.notes.extend(notes);
        Ok(preview)
    }

    /// All of a launch that the request and its definition give. Its brief is still to be built.
    /// It reads nothing of the project, so it also stands for a task whose folder is missing.
    pub(super) fn outline_launch(&self, request: &RunRequest) -> Result<Launch> {
        let (definition, payload) = self.validate(request)?;
        let spec = definition.spec;
        let options = request.options.clone();
        let project = git::project_root(&request.dir)
            .unwrap_or_else(|_| std::path::absolute(&request.dir).unwrap_or_default());
        let grants = self.config.project(&project);
        Ok(Launch {
            setup_hosts: grants.setup_hosts,
            lend: grants.lend,
            definition: spec.id.clone(),
            plugin: PluginRef {
                name: definition.plugin.manifest().name.clone(),
                builtin: matches!(definition.plugin, Plugin::Builtin { .. }),
                reads: spec.reads.clone(),
                ..PluginRef::default()
            },
            title: one_line(request.text.as_ref().unwrap_or(&spec.label), MAX_TITLE_CHARS),
            icon: spec.icon.clone(),
            payload,
            text: request.text.clone(),
            brief: Brief::Pending(request.kept_files.clone()),
            authority: options.authority.unwrap_or(spec.authority),
            network: options.network.clone().unwrap_or(spec.network.clone()),
            result_schema: spec.result.clone(),
            links: request.also_from.iter().map(|id| format!("task:{id}")).collect(),
            typed_in: place_in(&project, &request.dir),
            also_from: request.also_from.clone(),
            budget_id: request.budget_id.clone(),
            project,
            options,
            ..Launch::default()
        })
    }

    pub(super) async fn build_launch(&self, request: &RunRequest) -> Result<BuiltLaunch> {
        let mut launch = self.outline_launch(request)?;
        let definition = self.catalog.definition(&request.definition)?;
        let spec = &TaskSpec { authority: launch.authority, ..definition.spec.clone() };
        let project = git::project_root(&request.dir)?;
        self.check_pin(&project, definition.plugin)?;
        let project_file = ProjectFile::read(&project)?;

        launch.hide.clone_from(&project_file.hide);

        let Named { mut resolved, from } = match request.foreign_brief {
            Some(_) => Named::default(),
            None => {
                self.resolve(&spec.input, &launch.payload, &project, &request.kept_files).await?
            }
        };
        launch.links.extend(resolved.links.iter().cloned());
        let named_base =
            launch.payload["base"].as_str().and_then(|base| resolved.revisions.get(base));
        launch.instructions_from =
            resolved.default_branch.as_ref().map(|default| named_base.unwrap_or(default).clone());
        launch.named_files.clone_from(&resolved.project_files);
        take_named_commands(&mut launch, spec, &resolved);
        self.start_from_earlier_work(&mut launch, &mut resolved, from, request).await?;
        let named_commit = resolved.head.clone();
        if let Some(then) = &request.head
            && head_of(&project).await? != *then
        {
            // The user has moved on, and what they have now is nothing to this task.
            resolved.head.get_or_insert_with(|| then.commit.clone());
        }

        let plugin = self.load_from_catalog(definition.plugin).await?;
        launch.plugin.digest.clone_from(&plugin.digest);
        // Git answers while the plugin works.
        let may_need_head = launch.authority > Authority::Research && named_commit.is_none();
        let head = async {
            match &request.head {
                _ if !may_need_head => None,
                Some(then) => Some(Ok(then.clone())),
                None => Some(head_of(&project).await),
            }
        };
        let (head, built) = tokio::join!(biased;
            head,
            self.build_body(&plugin.loaded, request, spec, &launch, resolved),
        );
        let Built { body, plan, files_read, log } = built?;
        launch.title = plan.title;
        launch.steps = plan.steps;
        launch.workdir = plan.workdir;
        launch.vars = plan.vars;
        launch.files_read = files_read;
        // The plugin may have waived some, so all that depends on the authority comes after this.
        launch.authority = plan.authority;

        let audience = if self.goes_to_remote(request.agent.as_deref()) {
            Audience::Remote
        } else {
            Audience::Local
        };
        let changes_files = audience == Audience::Local && launch.authority > Authority::Research;
        if let Start::WorkingTree(_) = launch.start {
            let head = if changes_files { head.transpose()? } else { None };
            launch.start = usual_start(launch.authority, audience, named_commit, head)?;
        }
        add_project_scripts(
            &mut launch,
            if changes_files { project_file } else { ProjectFile::default() },
        );
        launch.brief =
            Brief::Built(brief::compose(&body, plan.done_when.as_deref(), &launch, audience));
        Ok(BuiltLaunch { launch, log })
    }

    /// The plugin's part of the brief.
    async fn build_body(
        &self,
        plugin: &Loaded,
        request: &RunRequest,
        spec: &TaskSpec,
        launch: &Launch,
        resolved: Resolved,
    ) -> Result<Built> {
        if let Some(foreign) = &request.foreign_brief {
            let body = brief::body_of(foreign).into();
            let plan = BriefPlan::declared_by(spec)?;
            return Ok(Built { body, plan, files_read: Vec::new(), log: String::new() });
        }

        let brief_request = BriefRequest {
            task: spec,
            payload: &launch.payload,
            text: launch.text.as_deref(),
            project: &launch.project,
            state_folders: &self.home.folders(),
            hidden: Hidden::new(&launch.hide)?,
            resolved,
        };
        plugin.build(brief_request).await
    }
}

/// The check is `--check`, or else the first command that the payload names.
fn take_named_commands(launch: &mut Launch, spec: &TaskSpec, resolved: &Resolved) {
    launch.setup.clone_from(&launch.options.setup);
    launch.check.clone_from(&launch.options.check);
    for (name, field) in spec.input.0.iter().filter(|(_, field)| field["format"] == "command") {
        let command = launch.payload[name].as_str().unwrap_or_default();
        if command.trim().is_empty() {
            continue;
        }
        launch.check.get_or_insert_with(|| command.into());
        if field["failing"] == true {
            let has_other_evidence = !resolved.files.is_empty();
            launch.failing = Some(Failing { command: command.into(), has_other_evidence });
        }
        return;
    }
}

/// The project's own set-up and check apply where the user gave none. An empty one turns them off.
fn add_project_scripts(launch: &mut Launch, defaults: ProjectFile) {
    let is_something = |script: &String| !script.trim().is_empty();
    launch.is_check_the_projects = launch.check.is_none();
    launch.setup = launch.setup.take().or(defaults.setup).filter(is_something);
    launch.check = launch.check.take().or(defaults.check).filter(is_something);
}

/// The start of a task that builds on no other. `named_commit` is that of a pull request or a `--head`.
fn usual_start(
    authority: Authority,
    audience: Audience,
    named_commit: Option<String>,
    head: Option<Snapshot>,
) -> Result<Start> {
    match (named_commit, head) {
        (Some(_), _) if authority == Authority::Edit && audience == Audience::Local => {
            Err(Code::NotApplicable.error("edit authority works on your working tree, not on a pull request or another commit"))
        }
        (Some(commit), _) => Ok(Start::Commit(Snapshot::at(commit, None))),
        (None, Some(head)) if authority > Authority::Edit => Ok(Start::Head(head)),
        (None, _) => Ok(Start::WorkingTree(None)),
    }
}

pub(super) async fn head_of(project: &Path) -> Result<Snapshot> {
    let git = Git::at(project).map_err(|error| error.about("changing files needs git"))?;
    let (commit, branch) = git.head().await?;
    Ok(Snapshot::at(commit, branch))
}

async fn has_uncommitted_changes(project: &Path) -> Result<bool> {
    let is_always_ignored = usual::always_ignored(project);
    let status = Git::at(project)?.status().await?;
    Ok(!status.changed.is_empty() || status.untracked.iter().any(|path| !is_always_ignored(path)))
}

/// Where `dir` lies in `project`. It is empty for the root, and for a folder outside.
fn place_in(project: &Path, dir: &Path) -> PathBuf {
    home::resolve(dir).strip_prefix(project).unwrap_or(Path::new("")).into()
}
