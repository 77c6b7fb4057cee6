//! Ending and tidying up after a project's tasks.

use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use crate::app::Errand;
use crate::base::error::Result;
use crate::disk::private;
use crate::model::{Task, TaskKey};
use crate::run::{RunFolder, TaskFolder};
use crate::store::{Survives, TaskFilter};
use crate::workspace::Pool;

#[derive(Default, Serialize)]
pub struct Cleaned {
    pub checkouts: Vec<PathBuf>,
    /// The ids of the tasks removed.
    pub tasks: Vec<String>,
    pub kept: Vec<Kept>,
}

#[derive(Serialize)]
pub struct Kept {
    pub task: String,
    pub reason: &'static str,
}

impl Errand {
    /// Cancels every task of a project that has not ended, and returns them.
    pub async fn close_project(&self, project: &Path) -> Result<Vec<Task>> {
        let open = self.store()?.tasks(&TaskFilter {
            project: Some(project.into()),
            unfinished: true,
            ..TaskFilter::default()
        })?;
        self.cancel(&open.iter().map(|task| task.key).collect::<Vec<_>>(), false).await
    }

    /// Removes finished checkouts, and tasks older than `age`. No project means every task.
    /// No git ref is ever removed.
    pub fn clean(&self, project: Option<&Path>, age: Duration, dry_run: bool) -> Result<Cleaned> {
        let (store, mut cleaned) = (self.store()?, Cleaned::default());
        let cutoff = Timestamp::now().saturating_sub(age).unwrap_or(Timestamp::MIN);
        let (mut old, mut folders) = (Vec::<TaskKey>::new(), Vec::new());
        for task in store
            .tasks(&TaskFilter { project: project.map(Into::into), ..TaskFilter::default() })?
        {
            let (work, is_old) = (&task.details.work, task.updated_at <= cutoff);
            let mut keep = |reason| cleaned.kept.push(Kept { task: task.id.clone(), reason });
            if task.state.needs_input() {
                keep("it awaits a reply");
                continue;
            } else if work.unsaved {
                keep("its work is only in its checkout");
                continue;
            } else if !task.state.is_terminal() {
                continue;
            }
            // A remote agent chose its task's id, so that is never made into a path.
            let folder = (!task.is_remote())
                .then(|| TaskFolder::of(store, &task.id))
                .filter(|folder| folder.path().exists())
                .filter(|folder| is_old || !folder.ignored_files().exists());
            if is_old && (work.saved_ref.is_some() || !work.kept_refs.is_empty()) {
                keep("its saved work was never applied");
            } else if is_old && store.is_awaited(task.key)? {
                keep("a queued task waits for it");
            } else if is_old {
                old.push(task.key);
                cleaned.tasks.push(task.id.clone());
                folders.extend(
                    task.runs.iter().map(|run| RunFolder::of(store, &run.id).path().to_owned()),
                );
            }
            cleaned.checkouts.extend(folder.as_ref().map(|folder| folder.path().to_owned()));
            folders.extend(folder.map(|folder| folder.path().to_owned()));
        }
        let pool = Pool::in_store(store.dir());
        let spares = pool.of(project);
        cleaned.checkouts.extend(spares.iter().cloned());
        if project.is_none() {
            // errand 0.1.0 kept package caches.
            folders.extend(["caches", "started-checks"].map(|name| store.dir().join(name)));
        }
        if !dry_run {
            spares.iter().try_for_each(|spare| pool.remove(spare))?;
            folders.iter().try_for_each(|folder| private::remove_tree(folder))?;
            // In short transactions, so that runs can report meanwhile.
            for some in old.chunks(500) {
                store.write(Survives::Kill, |writer| {
                    some.iter().try_for_each(|&task| writer.delete_task(task))
                })?;
            }
            if project.is_none() {
                store.write(Survives::Kill, |writer| writer.delete_taskless(cutoff))?;
            }
        }
        Ok(cleaned)
    }
}
