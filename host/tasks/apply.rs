//! Delivering a task's saved changes at the user's word.

use crate::app::Errand;
use crate::base::error::{Code, Error, Result};
use crate::git::Git;
use crate::model::{Authority, Change, Launch, Saved, Task, TaskKey, Trigger};
use crate::run::{self, TaskFolder, saving};
use crate::store::Survives;
use crate::workspace::Delivery;

#[derive(Clone, Copy, PartialEq)]
pub enum ApplyTo {
    /// Where the task's completion would have put them. Work that was never finished is not pushed.
    ItsOwnPlace,
    WorkingTree,
    /// Where lines conflict, it gets both sides between markers.
    WorkingTreeWithMarkers,
}

impl Errand {
    pub async fn apply(&self, key: TaskKey, to: ApplyTo) -> Result<Task> {
        let store = self.store()?;
        let task = store.task(key)?;
        if task.is_remote() {
            return Err(no_changes(&task));
        }
        // From here on the task takes no reply or cancel. One that came first is seen just below.
        let _lease = store.try_lease_to_apply(key)?.ok_or_else(|| being_applied(&task))?;
        if store.advance(Survives::Kill, key, Trigger::BeginApply, &[])?.is_err() {
            return Err(Code::NotApplicable
                .error(format!("task {} is still {}", task.id, store.state(key)?))
                .hint("wait for it, or cancel it"));
        }
        let launch = self.launch_in_place(&task)?;
        if store.task(key)?.work().unsaved {
            self.save_again(key, &launch).await?;
        }
        self.deliver_saved(&store.task(key)?, &launch, to).await?;
        if store.state(key)?.is_terminal() {
            run::tidy_task(store, key);
        }
        store.task(key)
    }

    async fn deliver_saved(&self, task: &Task, launch: &Launch, to: ApplyTo) -> Result<()> {
        let to_working_tree = to != ApplyTo::ItsOwnPlace;
        let store = self.store()?;
        let git = Git::at(&launch.project)?;
        let saved = if to_working_tree && launch.authority > Authority::Edit {
            // The working tree lacks what the task follows up as well.
            Saved::whole_in_one(&git, task.work()).await?
        } else {
            task.work().to_deliver(launch.authority)
        };
        let saved = saved.ok_or_else(|| no_changes(task))?;
        if !git.has_object(&saved.result).await {
            return Err(Code::NotFound
                .error(format!("the repository no longer has the commits of task {}", task.id))
                .hint(format!("its patch is kept: errand task diff {} | git apply", task.id)));
        }
        let authority =
            if to_working_tree { Authority::Edit } else { authority_to_apply(task, launch)? };
        let delivery = Delivery {
            launch,
            task_id: &task.id,
            work: task.work(),
            saved: &saved,
            folder: &TaskFolder::of(store, &task.id).workspace(),
            store: store.dir(),
            marks_conflicts: to == ApplyTo::WorkingTreeWithMarkers,
            is_cancelled: &|| false,
        };
        let mut done = Vec::new();
        let delivered = delivery.deliver(authority, &mut done).await;
        if !done.is_empty() {
            let completed = delivered.is_ok().then(|| self.last_words(task.key)).transpose()?;
            let changes: Vec<_> = done.into_iter().map(Change::Work).collect();
            let advanced = store.advance(
                Survives::PowerLoss,
                task.key,
                Trigger::Applied { completed },
                &changes,
            )?;
            advanced.map_err(|_| Code::Internal.error("the task moved on while it was applied"))?;
        }
        delivered.map_err(|error| {
            let advice =
                error.hint.as_ref().map(|advice| format!("{advice}\n")).unwrap_or_default();
            error.hint(format!(
                "{advice}nothing is lost: `errand task diff {}` shows the changes",
                task.id
            ))
        })
    }

    /// For work that its run could not save.
    async fn save_again(&self, key: TaskKey, launch: &Launch) -> Result<()> {
        let store = self.store()?;
        let task = store.task(key)?;
        let folder = TaskFolder::of(store, &task.id);
        let project = run::workspace_project(store, &task, launch)?;
        let summary = task.is_held().then(|| self.last_words(key)).transpose()?;
        let save = async {
            let workspace = folder.reopen(&project, task.work()).await?;
            let workspace = workspace.ok_or_else(|| no_changes(&task))?;
            saving::save(store, &task, launch, workspace, summary.as_deref(), None).await
        };
        save.await.map_err(|error| {
            let place = format!("it is still in {}", folder.unsaved_work().display());
            error.about("its work could not be saved").hint(place)
        })?;
        saving::store_patch(store, &store.task(key)?).await
    }

    /// The summary that the agent of a held task gave.
    fn last_words(&self, task: TaskKey) -> Result<String> {
        Ok(self.history(task, Some(1))?.pop().map(|said| said.text).unwrap_or_default())
    }
}

fn authority_to_apply(task: &Task, launch: &Launch) -> Result<Authority> {
    let id = &task.id;
    match task.work().saved_ref {
        Some(_) if task.is_held() => Ok(launch.authority),
        Some(_) => Ok(launch.authority.min(Authority::Commit)),
        // It is to undo work that the agent took back.
        None if task.work().result_commit.is_none() => Ok(launch.authority.min(Authority::Commit)),
        None if task.work().applied => {
            Err(Code::NotApplicable.error(format!("the changes of task {id} were already applied")))
        }
        None => Err(Code::NotApplicable
            .error(format!("the changes of task {id} are already on a branch"))
            .hint("--worktree merges them into your working tree as well")),
    }
}

pub fn being_applied(task: &Task) -> Error {
    Code::NotApplicable
        .error(format!("another command is applying task {}", task.id))
        .hint("wait for that command, or stop it")
}

pub(super) fn no_changes(task: &Task) -> Error {
    let error = Code::NotApplicable.error(format!("task {} has no saved changes", task.id));
    match &task.work().kept_refs[..] {
        _ if task.work().unsaved => {
            error.hint(format!("`errand task apply {}` tries again to save its work", task.id))
        }
        [] => error,
        refs => error.hint(format!(
            "its other work is on {}, for `git merge` or `git stash apply`",
            refs.join(", ")
        )),
    }
}
