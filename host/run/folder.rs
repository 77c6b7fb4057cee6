//! The files of one run, and those that a task's runs share.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};

use crate::error::{IoContext, Result};
use crate::private;
use crate::store::Store;

/// A process's standard error, locked from before the process exists until it exits.
/// That is what proves that it lives: a process id can be reused.
pub struct Lifeline(PathBuf);

impl Lifeline {
    pub fn of_waiter(store: &Store, waiter: &str) -> Self {
        Self(store.dir().join("waiters").join(waiter))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Takes the lock, to be handed to the process.
    pub fn take(&self) -> Result<File> {
        private::create_dir(self.0.parent().unwrap_or(&self.0))?;
        let lock = private::open(&self.0)?;
        lock.lock().cannot_at("lock", &self.0)?;
        Ok(lock)
    }

    pub fn is_held(&self) -> bool {
        match File::open(&self.0) {
            Ok(lock) => matches!(
                lock.try_lock_shared(),
                Err(TryLockError::WouldBlock | TryLockError::Error(_))
            ),
            // Anything but a missing file, such as too many open files, proves nothing.
            Err(error) => error.kind() != std::io::ErrorKind::NotFound,
        }
    }

    /// Blocks until the process has exited.
    pub fn wait(&self) {
        let _ = File::open(&self.0).and_then(|lock| lock.lock_shared());
    }

    /// Why the process is gone, as far as can be told.
    pub fn cause_of_loss(&self, who: &str) -> String {
        match crate::text::one_line(&std::fs::read_to_string(&self.0).unwrap_or_default(), 500) {
            said if said.is_empty() => format!("{who} was killed, or the machine stopped"),
            said => format!("{who} failed: {said}"),
        }
    }
}

pub struct RunFolder(PathBuf);

impl RunFolder {
    pub fn of(store: &Store, run: &str) -> Self {
        Self(store.dir().join("runs").join(run))
    }

    /// It holds the terminal's log.
    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn supervisor(&self) -> Lifeline {
        Lifeline(self.0.join("supervisor.log"))
    }

    pub fn control(&self) -> PathBuf {
        self.0.join("control")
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

    /// For the host's own use while it saves the work.
    pub fn scratch(&self) -> PathBuf {
        self.0.join("scratch")
    }
}

/// The agent can write in each of these, but cannot replace one.
pub struct TaskFolder(PathBuf);

impl TaskFolder {
    pub fn of(store: &Store, task_id: &str) -> Self {
        Self(store.dir().join("tasks").join(task_id))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn home(&self) -> PathBuf {
        self.0.join("home")
    }

    pub fn tmp(&self) -> PathBuf {
        self.0.join("tmp")
    }

    pub fn checkout(&self) -> PathBuf {
        self.0.join("checkout")
    }
}
