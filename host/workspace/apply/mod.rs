//! Merges saved work into the user's working tree: wholly, or not at all.
//!
//! Every new file is written beside the tree first. Only renames then change the tree, and a journal
//! lets the next command take them back if they were cut short.

mod journal;
mod merge;
mod plan;

use std::path::{Path, PathBuf};

use journal::Journal;

use super::{Delivery, key_of};
use crate::base::error::Result;
use crate::disk::private;
use crate::git::Git;

pub async fn to_working_tree(git: &Git, delivery: &Delivery<'_>) -> Result<()> {
    let project = git.root();
    let _turn = private::lock_dir(project)?;
    let journal = Journal::of(project);
    journal.undo()?;
    let name = project.as_os_str().as_encoded_bytes();
    let reminder = reminders(delivery.store).join(key_of(name));
    private::replace(&reminder, name)?;
    let applied = match plan::steps(git, delivery, &journal).await {
        Ok(steps) => journal.run(&steps),
        Err(error) => Err(error),
    };
    // After a success there is nothing to undo, and this only tidies up.
    let undone = journal.undo().and_then(|()| private::remove_tree(&reminder));
    applied.map_err(|error| match undone {
        Ok(()) => error,
        Err(stuck) => {
            error.hint(format!("the next errand command takes back what was done so far: {stuck}"))
        }
    })
}

/// Takes back each change to a working tree that a crash cut short.
pub fn undo_interrupted(store: &Path) {
    for reminder in std::fs::read_dir(reminders(store)).into_iter().flatten().flatten() {
        let Ok(project) = std::fs::read(reminder.path()) else { continue };
        let project = PathBuf::from(
            <std::ffi::OsString as std::os::unix::ffi::OsStringExt>::from_vec(project),
        );
        // While the lock is held, it is not interrupted but under way.
        let turn = std::fs::File::open(&project).ok().filter(|folder| folder.try_lock().is_ok());
        if turn.is_some() && Journal::of(&project).undo().is_ok() {
            let _ = std::fs::remove_file(reminder.path());
        }
    }
}

/// Each file there names a project that may have a journal.
fn reminders(store: &Path) -> PathBuf {
    store.join("applying")
}
