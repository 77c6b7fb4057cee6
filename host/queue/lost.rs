//! Finds the runs whose supervisor or waiter has died, and starts a process to settle them.
//!
//! Whoever notices only starts that process. Saving and pushing can take minutes.

use super::{Role, start_background};
use crate::base::error::Result;
use crate::disk::private;
use crate::disk::process_lock::ProcessLock;
use crate::store::{RunFolder, Store, Survives, WaiterFolder};

/// A process that some unsettled run depends on.
pub struct Owner {
    pub lock: ProcessLock,
    /// What takes its place if it dies.
    successor: Role,
    id: String,
}

pub fn owners(store: &Store) -> Result<Vec<Owner>> {
    let mut owners = Vec::new();
    for id in store.admitted_runs()? {
        owners.push(Owner { lock: RunFolder::of(store, &id).lock(), successor: Role::Recover, id });
    }
    for id in store.waiters()? {
        let lock = WaiterFolder::of(store, &id).lock();
        owners.push(Owner { lock, successor: Role::RecoverQueue, id });
    }
    Ok(owners)
}

/// Returns the locks of the processes that it started.
pub fn start_recoveries(store: &Store) -> Result<Vec<ProcessLock>> {
    if owners(store)?.iter().all(|owner| owner.lock.is_held()) {
        return Ok(Vec::new());
    }
    // Within a transaction no run changes hands, and no other command is doing the same.
    store.write(Survives::Kill, |_| {
        let mut started = Vec::new();
        for Owner { lock, successor, id } in owners(store)? {
            if lock.is_held() {
                continue;
            }
            tracing::info!(id, "its process has died, so it is recovered");
            if successor == Role::RecoverQueue {
                remove_unless_folder(&WaiterFolder::of(store, &id))?;
            }
            let file = lock.take()?;
            start_background(successor, store, &id, None, |command| {
                command.stderr(file);
                Ok(())
            })?;
            started.push(lock);
        }
        Ok(started)
    })
}

/// A store of format 1 has a file there.
fn remove_unless_folder(folder: &WaiterFolder) -> Result<()> {
    if folder.path().is_dir() { Ok(()) } else { private::remove_tree(folder.path()) }
}
