//! Ending and tidying up after a project's tasks.

use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use crate::app::Errand;
use crate::base::error::Result;
use crate::disk::private;
use crate::model::{Task, TaskFilter};
use crate::run::TaskFolder;
use crate::store::{RunFolder, Store, Survives};
use crate::workspace::Pool;

/// Short transactions let runs report meanwhile.
const DELETIONS_AT_ONCE: usize = 500;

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
        let project = Some(project.into());
        let open =
            self.list_tasks(&TaskFilter { project, unfinished: true, ..TaskFilter::default() })?;
        self.cancel(
            &open.iter().map(|task| task.key).collect::<Vec<_>>(),
            super::RemoteCancel::AskAgent,
        )
        .await
    }

    /// Removes finished checkouts, and tasks older than `age`. No project means every task.
    /// No git ref is ever removed.
    pub fn clean(&self, project: Option<&Path>, age: Duration, dry_run: bool) -> Result<Cleaned> {
        let store = self.store()?;
        let cutoff = Timestamp::now().saturating_sub(age).unwrap_or(Timestamp::MIN);
        let filter = TaskFilter { project: project.map(Into::into), ..TaskFilter::default() };
        let mut cleaned = Cleaned::default();
        let mut old = Vec::new();
        for task in store.tasks(&filter)? {
            let is_old = task.updated_at <= cutoff;
            if let Some(folder) = removable_folder(store, &task, is_old) {
                cleaned.checkouts.push(folder);
            }
            match reason_to_keep(store, &task, is_old)? {
                Some(reason) => cleaned.kept.push(Kept { task: task.id, reason }),
                None if is_old && task.state().is_terminal() => old.push(task),
                None => {}
            }
        }
        let pool = Pool::in_store(store.dir());
        let spares = pool.of(project);
        if !dry_run {
            spares.iter().try_for_each(|spare| pool.remove(spare))?;
            cleaned.checkouts.iter().try_for_each(|folder| private::remove_tree(folder))?;
            old = delete(store, old)?;
            if project.is_none() {
                // errand 0.1.0 kept package caches.
                private::remove_tree(&store.dir().join("caches"))?;
                private::remove_tree(&store.dir().join("started-checks"))?;
                store.write(Survives::Kill, |writer| writer.delete_taskless(cutoff))?;
            }
        }
        cleaned.checkouts.extend(spares);
        cleaned.tasks = old.into_iter().map(|task| task.id).collect();
        Ok(cleaned)
    }
}

fn reason_to_keep(store: &Store, task: &Task, is_old: bool) -> Result<Option<&'static str>> {
    let work = task.work();
    Ok(if task.state().needs_input() {
        Some("it awaits a reply")
    } else if work.unsaved {
        Some("its work is only in its checkout")
    } else if !is_old || !task.state().is_terminal() {
        None
    } else if work.saved_ref.is_some() || !work.kept_refs.is_empty() {
        Some("its saved work was never applied")
    } else if store.is_needed(task)? {
        Some("a queued task needs it")
    } else {
        None
    })
}

fn removable_folder(store: &Store, task: &Task, is_old: bool) -> Option<PathBuf> {
    // A remote agent chose its task's id, so that is never made into a path.
    if task.is_remote() || !task.state().is_terminal() || task.work().unsaved {
        return None;
    }
    let folder = TaskFolder::of(store, &task.id);
    let is_removable = folder.path().exists() && (is_old || !folder.has_lasting_files());
    is_removable.then(|| folder.path().into())
}

/// Returns those that were deleted. One that a task has just begun to wait for stays.
fn delete(store: &Store, tasks: Vec<Task>) -> Result<Vec<Task>> {
    let mut deleted = Vec::new();
    for some in tasks.chunks(DELETIONS_AT_ONCE) {
        let before = deleted.len();
        store.write(Survives::Kill, |writer| {
            for task in some {
                if !store.is_needed(task)? {
                    writer.delete_task(task.key)?;
                    deleted.push(task.clone());
                }
            }
            Ok(())
        })?;
        for task in deleted[before..].iter().filter(|task| !task.is_remote()) {
            private::remove_tree(&store.kept_files(&task.id))?;
            for run in &task.runs {
                private::remove_tree(RunFolder::of(store, &run.id).path())?;
            }
        }
    }
    Ok(deleted)
}
