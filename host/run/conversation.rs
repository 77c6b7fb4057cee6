//! Keeps an agent's own record of its conversation past its task's end, for a follow-up to resume.

use std::path::Path;

use cap_std::fs::Dir;
use walkdir::WalkDir;

use super::TaskFolder;
use crate::base::error::{IoContext, Result};
use crate::disk::private;
use crate::model::{Recipe, Task};
use crate::store::Store;

/// Moves it out of the agent's home, which is about to be removed.
pub fn keep(store: &Store, task: &Task) -> Result<()> {
    let folder = TaskFolder::of(store, &task.id);
    let Some(run) = task.runs.last() else { return Ok(()) };
    if task.details.session.is_none() || !folder.home().exists() {
        return Ok(());
    }
    // The agent can plant links in its home, so nothing there is reached by a plain path.
    let home = open(&folder.home())?;
    for place in store.run_spec(&run.id)?.recipe.conversation {
        if home.symlink_metadata(&place).is_ok_and(|found| found.is_dir()) {
            let kept = folder.conversation().join(&place);
            private::create_dir(&kept)?;
            home.rename(&place, &open(&folder.conversation())?, &place)
                .cannot_at("move to", &kept)?;
        }
    }
    Ok(())
}

/// Copies it to the home of the task `to`. Returns false if there is none that `recipe` could resume.
pub fn pass_conversation_on(store: &Store, from: &Task, to: &str, recipe: &Recipe) -> Result<bool> {
    let kept = TaskFolder::of(store, &from.id).conversation();
    if !recipe.conversation.iter().any(|place| kept.join(place).exists()) {
        return Ok(false);
    }
    let home = TaskFolder::of(store, to).home();
    for entry in WalkDir::new(&kept) {
        let entry = entry.cannot_at("read", &kept)?;
        let copy = home.join(entry.path().strip_prefix(&kept).unwrap_or(entry.path()));
        if entry.file_type().is_dir() {
            private::create_dir(&copy)?;
        } else if entry.file_type().is_file() {
            std::fs::copy(entry.path(), &copy).cannot_at("copy", entry.path())?;
        }
    }
    Ok(true)
}

fn open(path: &Path) -> Result<Dir> {
    Dir::open_ambient_dir(path, cap_std::ambient_authority()).cannot_at("open", path)
}
