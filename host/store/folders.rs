//! The files that the store keeps for each run and each waiter.

use std::path::{Path, PathBuf};

use super::Store;
use crate::disk::process_lock::ProcessLock;

const DIAGNOSTICS: &str = "errand.log";

pub struct RunFolder(PathBuf);

impl RunFolder {
    pub fn of(store: &Store, run: &str) -> Self {
        Self::in_store(store.dir(), run)
    }

    pub fn in_store(store_dir: &Path, run: &str) -> Self {
        Self(store_dir.join("runs").join(run))
    }

    /// It holds the terminal's log.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Held by the run's supervisor, or by the process that recovers the run.
    pub fn lock(&self) -> ProcessLock {
        ProcessLock::at(self.0.join("supervisor.log"))
    }

    pub fn diagnostics(&self) -> PathBuf {
        self.0.join(DIAGNOSTICS)
    }

    pub fn hook_output(&self) -> PathBuf {
        self.0.join("on_settled.log")
    }

    /// What the agent is given: its brief, its way to report, and `errand` for its `PATH`.
    pub fn channel(&self) -> PathBuf {
        self.0.join("channel")
    }

    pub fn brief(&self) -> PathBuf {
        self.channel().join("brief.md")
    }

    pub fn output(&self) -> PathBuf {
        self.0.join("output")
    }
}

pub struct WaiterFolder(PathBuf);

impl WaiterFolder {
    pub fn of(store: &Store, waiter: &str) -> Self {
        Self(store.dir().join("waiters").join(waiter))
    }

    /// Waiters come and go, so they share one log.
    pub fn diagnostics(store_dir: &Path) -> PathBuf {
        store_dir.join("queue.log")
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn lock(&self) -> ProcessLock {
        ProcessLock::at(self.0.join("lock"))
    }

    /// The FIFO on which it takes runs from commands of its own `kind`.
    pub fn inbox(&self, kind: &str) -> PathBuf {
        self.0.join(kind)
    }
}

impl Store {
    /// Where a task whose brief is built later keeps the files that its payload names.
    pub fn kept_files(&self, task_id: &str) -> PathBuf {
        self.dir.join("named-files").join(task_id)
    }
}
