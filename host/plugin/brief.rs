//! Calls a definition's brief builder.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde_json::Value;
use wasmtime::component::Resource;

use super::bindings::{Answer, brief_builder, launch};
use super::failure::over_limit;
use super::grants::Grants;
use super::guest::{Guest, Job};
use super::manifest::{Manifest, TaskSpec};
use super::plan::Plan;
use super::runtime::{Loaded, TimeLimit, fault};
use super::workspace::Workspace;
use crate::base::error::{Code, Result};
use crate::disk::hidden::Hidden;
use crate::model::Authority;
use crate::store::Content;

pub struct BriefRequest<'a> {
    pub task: &'a TaskSpec,
    /// Checked, with defaults filled in.
    pub payload: &'a Value,
    pub text: Option<&'a str>,
    pub project: &'a Path,
    /// errand's own folders, which stay closed.
    pub state_folders: &'a [PathBuf],
    pub hidden: Hidden,
    pub resolved: Resolved,
}

/// What the host found for the payload's fields that have a `format`.
#[derive(Default)]
pub struct Resolved {
    /// By field, as `inputs.resolved` gives them.
    pub facts: HashMap<String, Value>,
    pub files: HashMap<String, Content>,
    /// The commit for each git ref, by the name that the user gave.
    pub revisions: HashMap<String, String>,
    /// A pull request's commit, which stands in for HEAD and the working tree.
    pub head: Option<String>,
    pub links: Vec<String>,
    /// Those of the named files that are in the project, relative to it.
    pub project_files: Vec<String>,
}

pub struct Built {
    pub body: String,
    pub plan: Plan,
    pub files_read: Vec<String>,
    pub log: String,
}

/// The host's side of one `build` call.
pub struct Briefing {
    task_id: String,
    payload: String,
    text: Option<String>,
    template: Option<String>,
    pub resolved: Resolved,
    pub workspace: Workspace,
    pub plan: Plan,
}

impl Loaded {
    pub(super) fn brief_builder(&self) -> Result<brief_builder::GuestIndices> {
        brief_builder::GuestIndices::new(&self.ready).map_err(|error| {
            fault(&error).about("its manifest has tasks, but it has no brief builder")
        })
    }

    /// Finds a syntax error in a task file without rendering it, so nothing is read.
    pub async fn check_template(&self, manifest: &Manifest) -> Result<()> {
        let (Some(_), [task]) = (&self.template, &manifest.tasks[..]) else { return Ok(()) };
        let task = &TaskSpec { reads: Vec::new(), workdir: None, ..task.clone() };
        let request = BriefRequest {
            task,
            payload: &Value::Null,
            text: None,
            project: Path::new("/"),
            state_folders: &[],
            hidden: Hidden::default(),
            resolved: Resolved::default(),
        };
        self.build(request).await.map(drop)
    }

    pub async fn build(&self, request: BriefRequest<'_>) -> Result<Built> {
        let grants = Grants::new(
            &request.task.reads,
            request.project,
            request.state_folders,
            request.hidden,
        );
        let mut briefing = Briefing {
            task_id: request.task.id.clone(),
            payload: request.payload.to_string(),
            text: request.text.map(String::from),
            template: self.template.clone(),
            resolved: request.resolved,
            workspace: Workspace::new(request.project, grants)?,
            plan: Plan::declared_by(request.task)?,
        };
        if let Some(dir) = &request.task.workdir {
            briefing.set_workdir(dir).map_err(|error| error.about("the task's workdir"))?;
        }

        let (builder, limit) = (self.brief_builder()?, self.limits.brief_mib);
        let time = TimeLimit(self.limits.brief_time, "brief_time");
        let call = self.call(Job::Brief(briefing.into()), time, async |store, instance| {
            let (inputs, plan) = (Resource::new_own(0), Resource::new_own(0));
            let built =
                builder.load(&mut *store, &instance)?.call_build(store, inputs, plan).await?;
            if built.as_ref().is_ok_and(|body| body.len() as u64 > limit.bytes()) {
                return Err(over_limit("its brief is too large", limit, "brief_mib").into());
            }
            Ok(built)
        });
        let (body, Job::Brief(briefing), log) = call.await? else {
            unreachable!("a call keeps its job")
        };
        let files_read = briefing.workspace.files_read.into_iter().collect();
        Ok(Built { body, plan: briefing.plan, files_read, log })
    }
}

impl launch::Host for Guest {}

type Handle = Resource<launch::Inputs>;

impl launch::HostInputs for Guest {
    fn task_id(&mut self, _: Handle) -> wasmtime::Result<String> {
        Ok(self.briefing()?.task_id.clone())
    }

    fn payload(&mut self, _: Handle) -> wasmtime::Result<String> {
        Ok(self.briefing()?.payload.clone())
    }

    fn user_text(&mut self, _: Handle) -> wasmtime::Result<Option<String>> {
        Ok(self.briefing()?.text.clone())
    }

    fn authority(&mut self, _: Handle) -> wasmtime::Result<Vec<String>> {
        let authority: Authority = self.briefing()?.plan.authority;
        Ok(authority.permissions().map(|permission| permission.to_string()).collect())
    }

    fn file(&mut self, _: Handle, field: String) -> Answer<Resource<Content>> {
        let file = self.briefing()?.resolved.files.get(&field).cloned();
        self.hand_over(
            file.ok_or_else(|| Code::NotFound.error("the user named no file in that field")),
        )
    }

    fn resolved(&mut self, _: Handle, field: String) -> Answer<String> {
        let facts = self.briefing()?.resolved.facts.get(&field).map(Value::to_string);
        Ok(facts.ok_or_else(|| Code::NotFound.error("the user named nothing in that field").into()))
    }

    fn template(&mut self, _: Handle) -> wasmtime::Result<Option<String>> {
        Ok(self.briefing()?.template.clone())
    }

    fn drop(&mut self, _: Handle) -> wasmtime::Result<()> {
        Ok(())
    }
}
