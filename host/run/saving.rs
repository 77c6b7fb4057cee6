//! Saves an agent's work, and stores where it now is.

use serde_json::json;

use super::TaskFolder;
use crate::base::error::Result;
use crate::disk::private;
use crate::git::Git;
use crate::model::{Artifact, Change, EventType, Launch, Task, Update};
use crate::store::{Store, Survives};
use crate::workspace::{Found, Saved, Saving, Workspace};

/// Then the checkout is given back. `summary` is the agent's, if it said that it was done.
pub async fn save(
    store: &Store,
    task: &Task,
    launch: &Launch,
    mut workspace: Workspace,
    summary: Option<&str>,
) -> Result<Found> {
    let work = &task.details.work;
    let body = summary.unwrap_or("Unfinished work, as the agent left it.");
    let message = format!(
        "{}\n\n{}\n\nErrand-Task: {}\n",
        task.title.as_deref().unwrap_or_default(),
        body.trim(),
        task.id
    );
    let saving = Saving {
        task_id: &task.id,
        authority: launch.authority,
        base: work.base_commit.as_deref().unwrap_or_default(),
        message: crate::base::text::printable(&message).into(),
        named: &launch.named_files,
    };
    let (found, changes) = workspace.save(&saving).await?;

    let mut kept_refs = work.kept_refs.clone();
    kept_refs.retain(|name| !found.dropped_refs.contains(name) && !found.kept_refs.contains(name));
    kept_refs.extend(found.kept_refs.iter().cloned());
    let saved_ref = found.result.as_ref().map(|_| Saved::ref_name(&task.id));
    let facts = json!({
        "result_commit": found.result,
        "saved_ref": saved_ref,
        "kept_refs": kept_refs,
        "unsaved": null,
        "unfinished": found.unfinished.map(|_| true),
        "checked_commit": null,
        "check": null,
    });
    let payload = json!({"commit": found.result, "kept_refs": kept_refs});
    store.apply(
        task.key,
        &Update::new(EventType::RunSaved, &payload, vec![Change::Facts(facts)]),
        Survives::PowerLoss,
    )?;

    for dropped in &found.dropped_refs {
        if let Ok((git, _, name)) = Saved::locate(&launch.project, dropped) {
            git.forget_ref(name);
        }
    }
    if let Some(withdrawn) = work.saved_ref.as_ref().filter(|_| saved_ref.is_none()) {
        Git::at(&launch.project)?.forget_ref(withdrawn);
    }
    // The work is safe. If this fails, a later run starts from the saved commit.
    let _ = workspace.park(changes);
    Ok(found)
}

/// The artifact that shows a task's saved work, if it has any.
pub async fn patch(store: &Store, task: &Task) -> Result<Option<Artifact>> {
    let work = &task.details.work;
    let Some(project) = task.project.as_ref().filter(|_| work.has_changes()) else {
        return Ok(None);
    };
    let folder = TaskFolder::of(store, &task.id);
    private::create_dir(folder.path())?;
    let path = folder.path().join("changes.patch");
    private::remove_tree(&path)?;
    Saved::write_patch(project, work, private::open(&path)?).await?;
    let is_small = path.metadata().is_ok_and(|file| file.len() <= super::outputs::MEMORY_BUDGET);
    let mut part = super::outputs::part(store, &path, "changes.patch", is_small)?;
    part.media_type = Some("text/x-diff".into());
    Ok(Some(Artifact::single(Artifact::PATCH, part)))
}
