//! All that a supervisor knows about its run.

use super::TaskFolder;
use crate::base::cancel;
use crate::base::error::Result;
use crate::base::logging::OrLog;
use crate::confine;
use crate::disk::hidden::Hidden;
use crate::model::{
    Change, Ending, EventType, Launch, RunPhase, RunSpec, RunTrigger, Task, TaskKey, Trigger,
};
use crate::store::{RunFolder, Store, Survives};
use crate::workspace::{Pool, Project};

pub struct RunContext<'a> {
    pub store: &'a Store,
    pub id: String,
    pub task_key: TaskKey,
    pub task_id: String,
    pub launch: Launch,
    pub spec: RunSpec,
    pub folder: RunFolder,
    pub task_folder: TaskFolder,
}

pub fn workspace_project(store: &Store, launch: &Launch) -> Result<Project> {
    Ok(Project {
        root: launch.project.clone(),
        hidden: Hidden::new(&launch.hide)?,
        can_mount: confine::namespaces().is_ok(),
        pool: Pool::in_store(store.dir()),
    })
}

impl<'a> RunContext<'a> {
    pub fn load(store: &'a Store, id: &str) -> Result<Self> {
        let task = store.task(store.task_of_run(id)?)?;
        Ok(Self {
            store,
            id: id.into(),
            task_key: task.key,
            launch: store.local_launch(&task)?,
            spec: store.run_spec(id)?,
            folder: RunFolder::of(store, id),
            task_folder: TaskFolder::of(store, &task.id),
            task_id: task.id,
        })
    }

    pub fn workspace_project(&self) -> Result<Project> {
        workspace_project(self.store, &self.launch)
    }

    /// As it is stored now.
    pub fn task(&self) -> Result<Task> {
        self.store.task(self.task_key)
    }

    pub fn phase(&self) -> Result<RunPhase> {
        self.store.run_phase(&self.id)
    }

    /// Returns false, and stores nothing, if the run has moved on.
    pub fn advance(
        &self,
        survives: Survives,
        trigger: RunTrigger,
        changes: &[Change],
    ) -> Result<bool> {
        let trigger = Trigger::Run(self.id.clone(), trigger);
        Ok(self.store.advance(survives, self.task_key, trigger, changes)?.is_ok())
    }

    /// Stores why the run ends, unless it already has an ending.
    pub fn end(&self, ending: Ending) -> Result<()> {
        self.advance(Survives::Kill, RunTrigger::End(ending), &[]).map(drop)
    }

    /// Stores news of the run that leaves its phase as it is.
    pub fn record(&self, event: EventType, changes: Vec<Change>) -> Result<()> {
        self.store.write(Survives::Kill, |writer| {
            writer.record(self.task_key, Some(&self.id), event, changes)
        })
    }

    pub fn is_cancelled(&self) -> bool {
        self.phase()
            .or_log("see whether the run is cancelled")
            .is_some_and(|phase| phase.is_cancelled())
    }

    /// For a step that may be slow and is safe to drop. `None` if the user cancels first.
    pub async fn unless_cancelled<T>(&self, step: impl Future<Output = T>) -> Option<T> {
        cancel::unless(&|| self.is_cancelled(), step).await
    }
}
