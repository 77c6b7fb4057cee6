//! A task's saved changes: showing them, and applying them at the user's word.

use serde_json::{Value, json};

use crate::app::Errand;
use crate::base::error::{Code, IoContext, Result};
use crate::confine;
use crate::disk::private;
use crate::model::{Artifact, Authority, Change, EventType, State, Task, TaskKey, Update};
use crate::run::{self, TaskFolder, saving};
use crate::store::{Content, Survives};
use crate::workspace::{self, Delivery, Saved};

impl Errand {
    pub(crate) async fn patch_of(&self, task: &Task) -> Result<Content> {
        if let Some(patch) = self.patch_so_far(task).await? {
            return Ok(patch);
        }
        let store = self.store()?;
        let stored = store.artifact(task.key, Artifact::PATCH)?;
        let patch = match stored.filter(|_| task.is_remote() || task.details.work.has_changes()) {
            // A full disk can keep the patch from being stored, though the work is saved.
            None if task.state.is_at_rest() && !task.is_remote() => {
                saving::patch(store, task).await?
            }
            stored => stored,
        };
        let part = patch.and_then(|patch| patch.parts.into_iter().next());
        store.content(&part.ok_or_else(|| no_changes(task))?.body)
    }

    /// What the agent has changed, while it is still at work.
    async fn patch_so_far(&self, task: &Task) -> Result<Option<Content>> {
        let Some(base) = &task.details.work.base_commit else { return Ok(None) };
        if task.state.is_at_rest() {
            return Ok(None);
        }
        let store = self.store()?;
        let launch = self.launch_of(task)?;
        // Nothing is mounted for a preview.
        let project = run::workspace_project(store, &launch, false)?;
        let folder = TaskFolder::of(store, &task.id).workspace();
        let file = tempfile::tempfile().cannot("make a temporary file")?;
        let to = file.try_clone().cannot("make a temporary file")?;
        if !workspace::preview(&project, &folder, base, &launch.named_files, to).await? {
            return Ok(None);
        }
        let size = file.metadata().cannot("read the patch")?.len();
        Ok(Some(Content::of_file(file, size)))
    }

    /// Does what the task's completion would have done, or with `worktree`, merges its changes there.
    /// Work that was never finished is not pushed.
    pub async fn apply(&self, key: TaskKey, worktree: bool, marks_conflicts: bool) -> Result<Task> {
        let store = self.store()?;
        let mut task = store.task(key)?;
        if !task.state.is_at_rest() {
            return Err(Code::NotApplicable
                .error(format!("task {} is still {}", task.id, task.state))
                .hint("wait for it, or cancel it"));
        }
        if task.details.work.unsaved {
            self.save_again(key).await?;
            task = store.task(key)?;
        }
        let (work, saved) =
            (&task.details.work, Saved::of(&task.details.work).ok_or_else(|| no_changes(&task))?);
        let launch = self.launch_of(&task)?;
        let was_held = task.is_held();
        let authority = match work.saved_ref {
            _ if worktree || marks_conflicts => Authority::Edit,
            None if work.applied => {
                return Err(Code::NotApplicable
                    .error(format!("the changes of task {} were already applied", task.id)));
            }
            None => {
                return Err(Code::NotApplicable
                    .error(format!("the changes of task {} are already on a branch", task.id))
                    .hint("--worktree merges them into your working tree as well"));
            }
            Some(_) if was_held => launch.authority,
            Some(_) => launch.authority.min(Authority::Commit),
        };
        let mut facts = Value::Null;
        let delivered = Delivery {
            launch: &launch,
            task_id: &task.id,
            work,
            saved: &saved,
            folder: &TaskFolder::of(store, &task.id).workspace(),
            store: store.dir(),
            marks_conflicts,
        }
        .deliver(authority, &mut facts)
        .await;
        if !facts.is_null() {
            let mut changes = vec![Change::Facts(facts.clone())];
            let summary = store.history(key, Some(1))?.pop().map(|said| said.text);
            changes.extend(
                (was_held && delivered.is_ok())
                    .then_some(Change::Status { state: State::Completed, summary }),
            );
            store.apply(
                key,
                &Update::new(EventType::TaskApplied, &json!(facts), changes),
                Survives::PowerLoss,
            )?;
        }
        delivered.map_err(|error| {
            let advice = error.hint.iter().map(|advice| format!("{advice}\n")).collect::<String>();
            error.hint(format!(
                "{advice}nothing is lost: `errand task diff {}` shows the changes",
                task.id
            ))
        })?;
        if store.state(key)?.is_terminal() {
            // It is applied either way, and `project clean` takes what is left.
            let _ = run::tidy_task(store, key);
        }
        store.task(key)
    }

    /// For work that its run could not save.
    async fn save_again(&self, key: TaskKey) -> Result<()> {
        let store = self.store()?;
        let folder = TaskFolder::of(store, &store.task(key)?.id);
        let _turn = private::lock_dir(folder.path())?;
        let task = store.task(key)?;
        if !task.details.work.unsaved {
            return Ok(());
        }
        let launch = self.launch_of(&task)?;
        let project = run::workspace_project(
            store,
            &launch,
            self.namespaces.get_or_init(confine::has_namespaces).is_ok(),
        )?;
        let summary =
            store.history(key, Some(1))?.pop().filter(|_| task.is_held()).map(|said| said.text);
        let save = async {
            let workspace = folder
                .reopen(&project, &task.details.work)
                .await?
                .ok_or_else(|| no_changes(&task))?;
            saving::save(store, &task, &launch, workspace, summary.as_deref()).await
        };
        save.await.map_err(|error| {
            let place = format!("it is still in {}", folder.unsaved_work().display());
            error.about("its work could not be saved").hint(place)
        })?;
        let changes = saving::patch(store, &store.task(key)?).await?.map(Change::Artifact);
        let update = Update::new(EventType::TaskSaved, &json!({}), changes.into_iter().collect());
        store.apply(key, &update, Survives::Kill).map(drop)
    }
}

fn no_changes(task: &Task) -> crate::base::error::Error {
    let error = Code::NotApplicable.error(format!("task {} has no saved changes", task.id));
    match &task.details.work.kept_refs[..] {
        _ if task.details.work.unsaved => {
            error.hint(format!("`errand task apply {}` tries again to save its work", task.id))
        }
        [] => error,
        refs => error.hint(format!(
            "its other work is on {}, for `git merge` or `git stash apply`",
            refs.join(", ")
        )),
    }
}
