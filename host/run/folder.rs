//! The files of one run.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};

use crate::error::{IoContext, Result};
use crate::private;
use crate::store::Store;

pub struct RunFolder(PathBuf);

impl RunFolder {
    pub fn of(store: &Store, run: &str) -> Self {
        Self(store.dir().join("runs").join(run))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// The supervisor's standard error. It is locked from before the run is stored until the
    /// supervisor exits, which is what proves that it lives: a process id can be reused.
    pub fn supervisor_log(&self) -> PathBuf {
        self.0.join("supervisor.log")
    }

    pub fn terminal_log(&self) -> PathBuf {
        self.0.join("terminal.log")
    }

    /// A FIFO that tells the supervisor to look for a stored ending.
    pub fn stop(&self) -> PathBuf {
        self.0.join("stop")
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

    /// Makes the folder and takes its lock, to be handed to the supervisor.
    pub fn create(&self) -> Result<File> {
        private::create_dir(&self.0)?;
        let lock = private::open(&self.supervisor_log())?;
        lock.lock().cannot_at("lock", self.supervisor_log())?;
        Ok(lock)
    }

    pub fn is_supervised(&self) -> bool {
        match File::open(self.supervisor_log()) {
            Ok(lock) => matches!(
                lock.try_lock_shared(),
                Err(TryLockError::WouldBlock | TryLockError::Error(_))
            ),
            // Anything but a missing file, such as too many open files, proves nothing.
            Err(error) => error.kind() != std::io::ErrorKind::NotFound,
        }
    }

    /// Blocks until the supervisor has exited.
    pub fn wait_for_supervisor(&self) {
        let _ = File::open(self.supervisor_log()).and_then(|lock| lock.lock_shared());
    }
}
