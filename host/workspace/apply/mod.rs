//! Merges saved work into the user's working tree: wholly, or not at all.
//!
//! Every new file is written beside the tree first. Only renames then change the tree, and a journal
//! lets the next command take them back if they were cut short.

mod content;
mod journal;
mod merge;
mod plan;

use std::ffi::OsString;
use std::fs::File;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use journal::Journal;

use super::{Delivery, key_of};
use crate::base::error::Result;
use crate::base::logging::OrLog;
use crate::disk::{files, private};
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
    match (applied, undone) {
        (Err(error), Err(stuck)) => {
            Err(error
                .hint(format!("the next errand command takes back what was done so far: {stuck}")))
        }
        (applied, undone) => {
            undone.or_log("remove the journal");
            applied
        }
    }
}

/// Takes back each change to a working tree that a crash cut short.
pub fn undo_interrupted(store: &Path) {
    for reminder in files::entries_in(&reminders(store)) {
        undo_one(&reminder.path()).or_log("take back an interrupted change");
    }
}

fn undo_one(reminder: &Path) -> Result<()> {
    // Another command may have just removed it, and the user may have removed the project.
    let Ok(project) = std::fs::read(reminder) else { return Ok(()) };
    let project = PathBuf::from(OsString::from_vec(project));
    let Ok(turn) = File::open(&project) else { return Ok(()) };
    // While the lock is held, it is not interrupted but under way.
    if turn.try_lock().is_ok() {
        Journal::of(&project).undo()?;
        private::remove_tree(reminder)?;
    }
    Ok(())
}

/// Each file there names a project that may have a journal.
fn reminders(store: &Path) -> PathBuf {
    store.join("applying")
}
