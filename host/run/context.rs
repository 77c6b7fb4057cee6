//! All that a supervisor knows about its run.

use std::cell::OnceCell;

use serde_json::{Value, json};

use super::{RunFolder, TaskFolder};
use crate::base::error::{Code, Result};
use crate::confine;
use crate::disk::hidden::Hidden;
use crate::model::{Change, Details, EventType, Launch, RunSpec, TaskKey, Update};
use crate::store::{Store, Survives};
use crate::workspace::{Pool, Project};

pub struct RunContext<'a> {
    pub store: &'a Store,
    pub task: TaskKey,
    pub task_id: String,
    pub id: String,
    pub launch: Launch,
    pub spec: RunSpec,
    pub folder: RunFolder,
    pub task_folder: TaskFolder,
    namespaces: OnceCell<Result<(), String>>,
}

pub fn workspace_project(store: &Store, launch: &Launch, can_mount: bool) -> Result<Project> {
    let hidden = Hidden::new(&launch.hide)?;
    Ok(Project {
        root: launch.project.clone(),
        hidden,
        can_mount,
        pool: Pool::in_store(store.dir()),
    })
}

impl<'a> RunContext<'a> {
    /// `None` if the run has settled.
    pub fn load(store: &'a Store, run: &str) -> Result<Option<Self>> {
        let Some(live) = store.live_run(run)? else { return Ok(None) };
        let launch = store
            .launch(live.task)?
            .ok_or_else(|| Code::Internal.error("the task has no launch"))?;
        let task_id = store.task(live.task)?.id;
        let (folder, task_folder) = (RunFolder::of(store, run), TaskFolder::of(store, &task_id));
        Ok(Some(Self {
            store,
            task: live.task,
            task_id,
            id: run.into(),
            launch,
            spec: live.spec,
            folder,
            task_folder,
            namespaces: OnceCell::new(),
        }))
    }

    /// Whether namespaces can be made, and if not, why.
    pub fn namespaces(&self) -> &Result<(), String> {
        self.namespaces.get_or_init(confine::has_namespaces)
    }

    pub fn workspace_project(&self) -> Result<Project> {
        workspace_project(self.store, &self.launch, self.namespaces().is_ok())
    }

    pub fn details(&self) -> Result<Details> {
        Ok(self.store.task(self.task)?.details)
    }

    /// Journals something about the run, and adds `facts` to the task's details.
    pub fn note(&self, event: EventType, payload: Value, facts: Value) -> Result<()> {
        let mut payload = payload;
        payload["run_id"] = json!(self.id);
        self.store
            .apply(
                self.task,
                &Update::new(event, &payload, vec![Change::Facts(facts)]),
                Survives::Kill,
            )
            .map(drop)
    }
}
