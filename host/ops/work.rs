//! A task's saved changes: showing them, and applying them at the user's word.

use serde_json::{Value, json};

use super::Errand;
use crate::error::{Code, Result};
use crate::model::{Artifact, Authority, Change, EventType, State, Task, TaskKey, Update};
use crate::run::work::{Delivery, Saved};
use crate::store::{Content, Survives};

impl Errand {
    pub(crate) fn patch_of(&self, task: &Task) -> Result<Content> {
        let store = self.store()?;
        let patch = store
            .artifact(task.key, Artifact::PATCH)?
            .filter(|_| task.is_remote() || task.details.work.result_commit.is_some());
        store.content(
            &patch
                .and_then(|patch| patch.parts.into_iter().next())
                .ok_or_else(|| no_changes(task))?
                .body,
        )
    }

    /// Does what the task's completion would have done, or with `worktree`, merges its changes there.
    /// Work that was never finished is not pushed.
    pub async fn apply(&self, key: TaskKey, worktree: bool) -> Result<Task> {
        let store = self.store()?;
        let task = store.task(key)?;
        if !task.state.is_at_rest() {
            return Err(Code::NotApplicable
                .error(format!("task {} is still {}", task.id, task.state))
                .hint("wait for it, or cancel it"));
        }
        let (work, saved) =
            (&task.details.work, Saved::of(&task.details.work).ok_or_else(|| no_changes(&task))?);
        let launch = self.launch_of(&task)?;
        let was_held = task.is_held();
        let authority = match work.saved_ref {
            _ if worktree => Authority::Edit,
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
        let delivered = Delivery { launch: &launch, task_id: &task.id, work, saved: &saved }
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
            error.hint(format!("nothing is lost: `errand task diff {}` shows the changes", task.id))
        })?;
        store.task(key)
    }
}

fn no_changes(task: &Task) -> crate::error::Error {
    Code::NotApplicable.error(format!("task {} has no saved changes", task.id))
}
