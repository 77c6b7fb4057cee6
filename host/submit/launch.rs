//! From a request to a launch: the payload is resolved, the start chosen, and the brief built.

use std::path::{Path, PathBuf};

use super::RunRequest;
use super::payload::Named;
use crate::app::Errand;
use crate::base::error::{Code, Result};
use crate::base::text::one_line;
use crate::config::ProjectFile;
use crate::disk::hidden::Hidden;
use crate::disk::home;
use crate::git::{self, Git};
use crate::model::{Authority, Brief, Failing, Launch, PluginRef, Snapshot, Start, State};
use crate::plugin::{
    BriefRequest, Built, Loaded, MAX_TITLE_CHARS, Plan, Plugin, Resolved, TaskSpec,
};
use crate::run::brief::{self, Audience};
use crate::workspace::usual;

pub struct Preview {
    pub launch: Launch,
    /// What the plugin logged, for its author.
    pub log: String,
}

impl Errand {
    /// The launch that a request would have if it started now, with the notes that its run would add.
    pub async fn preview(&self, mut request: RunRequest) -> Result<Preview> {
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
        let task = definition.spec;
        let options = request.options.clone();
        let project = git::project_root(&request.dir)
            .unwrap_or_else(|_| std::path::absolute(&request.dir).unwrap_or_default());
        Ok(Launch {
            definition: task.id.clone(),
            plugin: PluginRef {
                name: definition.plugin.manifest().name.clone(),
                builtin: matches!(definition.plugin, Plugin::Builtin { .. }),
                reads: task.reads.clone(),
                ..PluginRef::default()
            },
            title: one_line(request.text.as_ref().unwrap_or(&task.label), MAX_TITLE_CHARS),
            icon: task.icon.clone(),
            payload,
            text: request.text.clone(),
            brief: Brief::Pending(request.kept_files.clone()),
            authority: options.authority.unwrap_or(task.authority),
            network: options.network.clone().unwrap_or(task.network.clone()),
            result_schema: task.result.clone(),
            typed_in: place_in(&project, &request.dir),
            project,
            options,
            ..Launch::default()
        })
    }

    pub(super) async fn build_launch(&self, request: &RunRequest) -> Result<Preview> {
        let mut launch = self.outline_launch(request)?;
        let definition = self.catalog.definition(&request.definition)?;
        let task = &TaskSpec { authority: launch.authority, ..definition.spec.clone() };
        let project = git::project_root(&request.dir)?;
        self.check_pin(&project, definition.plugin)?;
        let project_file = ProjectFile::read(&project)?;
        let Named { mut resolved, from } = match request.foreign_brief {
            Some(_) => Named::default(),
            None => {
                self.resolve(&task.input, &launch.payload, &project, &request.kept_files).await?
            }
        };
        launch.links.clone_from(&resolved.links);
        launch.named_files.clone_from(&resolved.project_files);
        launch.hide.clone_from(&project_file.hide);
        choose_check(&mut launch, task, &resolved);
        self.start_from_earlier_work(&mut launch, &mut resolved, from, &request.after).await?;
        let named_start = resolved.head.clone();

        // Git answers while the plugin works.
        let is_head_needed = launch.authority > Authority::Research && named_start.is_none();
        let head = async { if is_head_needed { Some(head_of(&project).await) } else { None } };
        let (plugin, digest) = self.load_from_catalog(definition.plugin).await?;
        launch.plugin.digest = digest;
        let build = self.build_body(&plugin, request, task, &launch, resolved);
        let (head, built) = tokio::join!(biased; head, build);
        let Built { body, plan, files_read, log } = built?;
        launch.title = plan.title;
        launch.authority = plan.authority;
        launch.steps = plan.steps;
        launch.workdir = plan.workdir;
        launch.vars = plan.vars;
        launch.files_read = files_read;

        let is_remote = self.goes_to_remote(request.agent.as_deref());
        if let (Start::WorkingTree(_), Some(commit)) = (&launch.start, named_start) {
            start_from_named(&mut launch, commit, is_remote)?;
        }
        if !is_remote && launch.authority > Authority::Research {
            let head = head.transpose()?;
            if launch.authority > Authority::Edit
                && let Some(head) = head
            {
                launch.start = Start::Head(head);
            }
            launch.is_check_the_projects = launch.check.is_none();
            launch.setup = launch.setup.or(project_file.setup);
            launch.check = launch.check.or(project_file.check);
        }
        // An empty command on the command line turns the project's own off.
        launch.setup = launch.setup.filter(|script| !script.trim().is_empty());
        launch.check = launch.check.filter(|script| !script.trim().is_empty());
        let grants = self.config.project(&project);
        launch.setup_hosts = grants.setup_hosts;
        launch.lend = grants.lend;
        let audience = if is_remote { Audience::Remote } else { Audience::Local };
        launch.brief =
            Brief::Built(brief::compose(&body, plan.done_when.as_deref(), &launch, audience));
        Ok(Preview { launch, log })
    }

    /// The plugin's part of the brief.
    async fn build_body(
        &self,
        plugin: &Loaded,
        request: &RunRequest,
        task: &TaskSpec,
        launch: &Launch,
        resolved: Resolved,
    ) -> Result<Built> {
        if let Some(foreign) = &request.foreign_brief {
            let body = brief::body_of(foreign).into();
            let plan = Plan::declared_by(task)?;
            return Ok(Built { body, plan, files_read: Vec::new(), log: String::new() });
        }

        let brief_request = BriefRequest {
            task,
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
fn choose_check(launch: &mut Launch, task: &TaskSpec, resolved: &Resolved) {
    launch.setup.clone_from(&launch.options.setup);
    launch.check.clone_from(&launch.options.check);
    for (name, field) in task.input.0.iter().filter(|(_, field)| field["format"] == "command") {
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

/// For a pull request, or a `--head`.
fn start_from_named(launch: &mut Launch, commit: String, is_remote: bool) -> Result<()> {
    if launch.authority == Authority::Edit && !is_remote {
        return Err(Code::NotApplicable.error(
            "edit authority works on your working tree, not on a pull request or another commit",
        ));
    }
    launch.start = Start::Commit(Snapshot::at(commit, None));
    Ok(())
}

async fn head_of(project: &Path) -> Result<Snapshot> {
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
