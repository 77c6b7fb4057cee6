//! All that a supervisor knows about its run.

use super::TaskFolder;
use crate::base::cancel;
use crate::base::error::Result;
use crate::base::logging::OrLog;
use crate::confine;
use crate::disk::hidden::Hidden;
use crate::model::{
    Change, Details, Ending, EventType, Launch, Recipe, RunPhase, RunSpec, RunTrigger, Task,
    TaskKey, Trigger,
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

/// What the workspace of a task's agent is made from.
pub fn workspace_project(store: &Store, task: &Task, launch: &Launch) -> Result<Project> {
    let spec = task.runs.last().map(|run| store.run_spec(&run.id)).transpose()?.unwrap_or_default();
    project_hiding(store, launch, &hidden_from(&spec.recipe, launch))
}

/// The patterns of the files that the agent does not get.
pub fn hidden_from(agent: &Recipe, launch: &Launch) -> Vec<String> {
    [launch.hide.clone(), hidden_for_the_cli(agent, launch)].concat()
}

/// Those that its CLI would load, and must not.
pub fn hidden_for_the_cli(agent: &Recipe, launch: &Launch) -> Vec<String> {
    let of_pull_request =
        if launch.instructions_from.is_some() { &agent.hide_of_pull_requests[..] } else { &[] };
    [&agent.hide, of_pull_request].concat()
}

fn project_hiding(store: &Store, launch: &Launch, hidden: &[String]) -> Result<Project> {
    Ok(Project {
        root: launch.project.clone(),
        hidden: Hidden::new(hidden)?,
        can_mount: confine::namespaces().is_ok(),
        is_confined: !launch.options.unconfined,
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
        project_hiding(self.store, &self.launch, &hidden_from(&self.spec.recipe, &self.launch))
    }

    /// A check has the files that are hidden only for its agent's sake.
    pub fn project_for_a_check(&self) -> Result<Project> {
        project_hiding(self.store, &self.launch, &self.launch.hide)
    }

    /// Whether its agent goes on with a conversation of its own, and so is given only the new message.
    pub fn resumes(&self, details: &Details) -> bool {
        self.spec.message.is_some()
            && details.session.is_some()
            && !self.spec.recipe.resume_args.is_empty()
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
