//! Spare checkouts, so that starting a task costs only what has changed since the last one.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use super::checkout::Checkout;
use super::{Project, key_of};
use crate::base::error::{IoContext, Result};
use crate::base::logging::OrLog;
use crate::disk::{files, private};
use crate::model;
use crate::sys::boot;

/// For how many projects a checkout stays once no task is running.
const MAX_PROJECTS: usize = 8;
const WEEK_SECONDS: i64 = 7 * 24 * 3600;

/// It stays the same for a process, so that an old checkout is not given back as a new one.
static WEEK: LazyLock<i64> = LazyLock::new(|| jiff::Timestamp::now().as_second() / WEEK_SECONDS);

/// A checkout is taken and given back by renaming it, so no two runs ever have the same one.
#[derive(Clone)]
pub struct Pool(PathBuf);

impl Pool {
    pub fn in_store(store: &Path) -> Self {
        Self(store.join("checkouts"))
    }

    /// Moves a spare checkout of `project` to `to`, or makes an empty one there.
    pub(super) fn take(&self, project: &Project, to: &Path) -> Result<Checkout> {
        let start = name_start(project);
        for (name, spare) in self.spares() {
            if name.starts_with(&start) && fs::rename(spare, to).is_ok() {
                match Checkout::open_spare(to).or_log("use a spare checkout") {
                    Some(checkout) => return Ok(checkout),
                    None => private::remove_tree(to)?,
                }
            }
        }
        Checkout::create(to)
    }

    pub(super) fn give_back(&self, project: &Project, checkout: &Path) -> Result<()> {
        private::create_dir(&self.0)?;
        let spare = self.0.join(name_start(project) + &model::new_id());
        fs::rename(checkout, spare).cannot_at("put away", checkout)
    }

    /// Removes all but the newest checkout of each recent project, and `extra` more for running tasks.
    pub fn trim(&self, mut extra: usize) {
        let mut projects = HashSet::new();
        for (name, spare) in self.spares() {
            let project = name.split('-').next().unwrap_or_default().to_owned();
            if projects.len() < MAX_PROJECTS && projects.insert(project) {
                continue;
            } else if extra > 0 {
                extra -= 1;
            } else {
                self.remove(&spare).or_log("remove a spare checkout");
            }
        }
    }

    /// The spare checkouts of one project, or of all, and any whose removal was cut short.
    pub fn of(&self, project: Option<&Path>) -> Vec<PathBuf> {
        let start = project.map(project_key).unwrap_or_default();
        let entries = files::entries_in(&self.0);
        let wanted = entries.filter(|entry| entry.file_name().to_string_lossy().contains(&start));
        wanted.map(|entry| entry.path()).collect()
    }

    /// It is renamed first, so that no run takes half of it.
    pub fn remove(&self, spare: &Path) -> Result<()> {
        let doomed = self.0.join(format!(".{}", spare.file_name().unwrap_or_default().display()));
        if fs::rename(spare, &doomed).is_ok() { private::remove_tree(&doomed) } else { Ok(()) }
    }

    /// Newest first, each with its name.
    fn spares(&self) -> Vec<(String, PathBuf)> {
        let mut entries: Vec<_> = files::entries_in(&self.0).collect();
        entries.sort_by_cached_key(|entry| {
            std::cmp::Reverse(entry.metadata().and_then(|found| found.modified()).ok())
        });
        let named = entries
            .iter()
            .map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry.path()));
        named.filter(|(name, _)| !name.starts_with('.')).collect()
    }
}

fn project_key(project: &Path) -> String {
    key_of(project.as_os_str().as_encoded_bytes())
}

/// A checkout is never synced, so one from before a restart may have lost writes, and is not used.
/// Without mounts, neither is one from an earlier week: after a crash it would lie unguarded in
/// `/var/tmp`, where systems remove files that are a month old.
fn name_start(project: &Project) -> String {
    let week = if project.is_moved_out() { *WEEK } else { 0 };
    format!("{}-{}-{week}-", project_key(&project.root), key_of(&boot::id()))
}
