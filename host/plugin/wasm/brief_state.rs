//! One call of a brief builder: what goes in, what the host keeps meanwhile, and what comes out.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::base::error::Result;
use crate::disk::hidden::Hidden;
use crate::plugin::access::grants::Grants;
use crate::plugin::access::project_reader::ProjectReader;
use crate::plugin::access::repository::Repository;
use crate::plugin::access::resolved::Resolved;
use crate::plugin::declared::path::PluginPath;
use crate::plugin::declared::plan::Plan;
use crate::plugin::declared::task_spec::TaskSpec;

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

pub struct Built {
    pub body: String,
    pub plan: Plan,
    pub files_read: Vec<String>,
    pub log: String,
}

/// The host's side of one `build` call.
pub struct BriefState {
    pub task_id: String,
    pub payload: String,
    pub text: Option<String>,
    pub template: Option<String>,
    pub resolved: Resolved,
    pub project: ProjectReader,
    pub plan: Plan,
}

impl BriefState {
    pub fn new(request: BriefRequest, template: Option<String>) -> Result<Self> {
        let task = request.task;
        let grants =
            Grants::new(&task.reads, request.project, request.state_folders, request.hidden);
        let mut state = Self {
            task_id: task.id.clone(),
            payload: request.payload.to_string(),
            text: request.text.map(String::from),
            template,
            resolved: request.resolved,
            project: ProjectReader::new(request.project, grants)?,
            plan: Plan::declared_by(task)?,
        };
        if let Some(dir) = &task.workdir {
            state.set_workdir(dir).map_err(|error| error.about("the task's workdir"))?;
        }
        Ok(state)
    }

    pub fn set_workdir(&mut self, dir: &str) -> Result<()> {
        self.project.check_folder(&PluginPath::new(dir)?)?;
        self.plan.workdir = Some(dir.into());
        Ok(())
    }

    pub fn repository(&self) -> Repository<'_> {
        Repository {
            root: &self.project.root,
            grants: &self.project.grants,
            resolved: &self.resolved,
        }
    }

    pub fn finish(self, body: String, log: String) -> Built {
        let files_read = self.project.files_read.into_iter().collect();
        Built { body, plan: self.plan, files_read, log }
    }
}
