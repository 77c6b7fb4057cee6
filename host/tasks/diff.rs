//! All that a task has changed, also while it runs.

use std::fs::File;
use std::io::Seek;
use std::path::Path;

use super::apply::no_changes;
use crate::app::Errand;
use crate::base::error::{Code, IoContext, Result};
use crate::base::secrets::Secrets;
use crate::git::Git;
use crate::model::{Artifact, Authority, Saved, Task, TaskKey};
use crate::run::{self, TaskFolder};
use crate::workspace;

pub struct Diff {
    pub task: Task,
    pub patch: Vec<u8>,
    /// Where the changes begin. For a follow-up, that is where those of the first task do.
    pub base_commit: Option<String>,
}

impl Errand {
    pub async fn diff(&self, key: TaskKey) -> Result<Diff> {
        let live = self.live_patch(&self.task(key)?).await?;
        // The run may have saved its work meanwhile.
        let task = self.task(key)?;
        let patch = match live {
            Some(patch) => patch,
            None => self.saved_patch(&task).await?,
        };
        if patch.is_empty() && task.live_run().is_none() {
            return Err(no_changes(&task));
        }
        let work = task.work();
        let base_commit =
            work.earlier.first().map(|first| &first.base).or(work.base_commit.as_ref());
        Ok(Diff { base_commit: base_commit.cloned(), patch, task })
    }

    /// The stored artifact outlasts the commits, so it comes first.
    async fn saved_patch(&self, task: &Task) -> Result<Vec<u8>> {
        let store = self.store()?;
        if !task.is_remote() && !task.work().has_patch() {
            return Ok(Vec::new());
        }
        let stored = store.artifact(task.key, None, Artifact::PATCH)?;
        match (stored.and_then(|patch| patch.parts.into_iter().next()), &task.project) {
            (Some(part), _) => store.bytes(&part.body),
            (None, _) if task.work().holds_credential => Err(Code::Denied
                .error("its changes hold one of your credentials, so they are not shown")
                .hint("`git diff` on its ref shows them whole")),
            (None, Some(project)) if !task.is_remote() => {
                let file = scratch_file()?;
                Saved::write_patch(project, task.work(), &file).await?;
                contents(file, project, task.work().base_commit.as_deref().unwrap_or("HEAD")).await
            }
            _ => Ok(Vec::new()),
        }
    }

    /// `None` unless the agent has a checkout now.
    async fn live_patch(&self, task: &Task) -> Result<Option<Vec<u8>>> {
        let store = self.store()?;
        let folder = TaskFolder::of(store, &task.id).workspace();
        if task.live_run().is_none() || task.details.authority == Some(Authority::Research) {
            return Ok(None);
        }
        let Some(base) = task.work().base_commit.clone() else { return Ok(None) };
        let launch = store.local_launch(task)?;
        let file = scratch_file()?;
        let from = write_earlier_changes(&launch.project, task, &file).await?.unwrap_or(base);
        let project = run::workspace_project(store, task, &launch)?;
        let to = file.try_clone().cannot("write the patch")?;
        let is_live = workspace::preview(&project, &folder, &from, &launch.named_files, to).await?;
        if !is_live {
            return Ok(None);
        }
        contents(file, &launch.project, &from).await.map(Some)
    }
}

/// Writes those changes of earlier tasks that do not run on into the task's own. Returns where the rest begin.
async fn write_earlier_changes(project: &Path, task: &Task, file: &File) -> Result<Option<String>> {
    let mut pieces = Saved::whole(&Git::at(project)?, task.work()).await?;
    let last = pieces.pop();
    for piece in pieces {
        piece.write_changes(project, file).await?;
    }
    Ok(last.map(|piece| piece.base))
}

fn scratch_file() -> Result<File> {
    tempfile::tempfile().cannot("make a temporary file")
}

/// Without the credentials that were added since `base`.
async fn contents(mut file: File, project: &Path, base: &str) -> Result<Vec<u8>> {
    let added =
        run::credentials::added_in(&mut file, &Secrets::from_environment(), project, base).await?;
    let mut patch = Vec::new();
    file.rewind().and_then(|()| added.copy_hiding(&file, &mut patch)).cannot("read the patch")?;
    Ok(patch)
}
