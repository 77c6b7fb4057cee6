//! Saves an agent's work, and stores where it now is.

use std::path::PathBuf;

use super::{TaskFolder, credentials, outputs};
use crate::base::error::{Code, Result};
use crate::base::logging::OrLog;
use crate::base::secrets::Secrets;
use crate::base::text::printable;
use crate::disk::private;
use crate::git::Git;
use crate::model::{self, Change, EventType, Launch, Saved, Task, WorkChange};
use crate::store::{NewBodies, Store, Survives};
use crate::workspace::{Found, Saving, Workspace};

/// Saves the work, and gives the checkout back. `summary` is the agent's, if it said that it was done.
/// Only the run's own supervisor has its `secrets`, and so can find that a credential is gone.
pub async fn save(
    store: &Store,
    task: &Task,
    launch: &Launch,
    mut workspace: Workspace,
    summary: Option<&str>,
    secrets: Option<&Secrets>,
) -> Result<Found> {
    let work = task.work();
    let title = task.title.as_deref().unwrap_or_default();
    let body = summary.unwrap_or("Unfinished work, as the agent left it.").trim();
    let saving = Saving {
        task_id: &task.id,
        authority: launch.authority,
        base: work
            .base_commit
            .as_deref()
            .ok_or_else(|| Code::Internal.error("the task has a workspace, but no base commit"))?,
        message: printable(&format!("{title}\n\n{body}\n\nErrand-Task: {}\n", task.id)).into(),
        named: &launch.named_files,
    };
    let (found, changes) = workspace.save(&saving).await?;

    let holds_credential = match &found.result {
        Some(_) if secrets.is_none() && work.holds_credential => true,
        Some(result) => {
            let secrets = secrets.cloned().unwrap_or_else(Secrets::from_environment);
            credentials::are_in_history(&secrets, &launch.project, saving.base, result).await?
        }
        None => false,
    };
    let mut kept_refs = work.kept_refs.clone();
    kept_refs.retain(|name| !found.dropped_refs.contains(name) && !found.kept_refs.contains(name));
    kept_refs.extend(found.kept_refs.iter().cloned());
    let saved = WorkChange::Saved {
        result: found.result.clone(),
        saved_ref: Saved::ref_name(&task.id),
        kept_refs,
        unfinished: found.unfinished.is_some(),
        undoes_the_start: found.undoes_the_start,
        holds_credential,
    };
    let run = task.runs.last().map(|run| run.id.as_str());
    store.write(Survives::PowerLoss, |writer| {
        writer.record(task.key, run, EventType::RunSaved, vec![Change::Work(saved)])
    })?;

    for dropped in &found.dropped_refs {
        if let Ok((git, _, name)) = Saved::locate(&launch.project, dropped) {
            git.forget_ref(name);
        }
    }
    if let Some(withdrawn) = &work.saved_ref
        && found.result.is_none()
    {
        Git::at(&launch.project)?.forget_ref(withdrawn);
    }
    // The work is safe. If this fails, a later run starts from the saved commit.
    workspace.park(changes).or_log("park the workspace");
    Ok(found)
}

/// Writes a task's changes to a file in its folder, if it has any.
pub(super) async fn write_patch(
    store: &Store,
    task: &Task,
    secrets: Option<&Secrets>,
) -> Result<Option<PathBuf>> {
    let Some(project) = &task.project else { return Ok(None) };
    if !task.work().has_patch() || (secrets.is_none() && task.work().holds_credential) {
        return Ok(None);
    }
    let folder = TaskFolder::of(store, &task.id);
    private::create_dir(folder.path())?;
    let path = folder.path().join("changes.patch");
    // The store may share an earlier run's file, so that is replaced and not written over.
    private::remove_tree(&path)?;
    let mut file = private::open(&path)?;
    Saved::write_patch(project, task.work(), &file).await?;
    if let Some(base) = &task.work().base_commit {
        let secrets = &secrets.cloned().unwrap_or_else(Secrets::from_environment);
        credentials::hide_in_file(
            &credentials::added_in(&mut file, secrets, project, base).await?,
            &path,
        )?;
    }
    Ok(file.metadata().is_ok_and(|patch| patch.len() > 0).then_some(path))
}

/// Gives a task its `patch` artifact, for work that was saved only after its run had settled.
pub async fn store_patch(store: &Store, task: &Task) -> Result<()> {
    let mut bodies = NewBodies::new(store, &model::new_id());
    let mut changes = Vec::new();
    if let Some(path) = write_patch(store, task, None).await? {
        changes.push(Change::Artifact(outputs::patch_artifact(&mut bodies, &path)?));
    }
    store.write(Survives::Kill, |writer| {
        writer.record(task.key, None, EventType::TaskSaved, changes)
    })?;
    bodies.keep();
    Ok(())
}
