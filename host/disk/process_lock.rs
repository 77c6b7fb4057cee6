//! Proof that a background process lives. A process id is none, since it can be reused.

use std::fs::{File, TryLockError};
use std::io::ErrorKind;
use std::path::PathBuf;

use super::private;
use crate::base::error::{IoContext, Result};
use crate::base::text::one_line;

/// A process's standard error, locked from before the process exists until it exits.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct ProcessLock(PathBuf);

impl ProcessLock {
    pub fn at(path: PathBuf) -> Self {
        Self(path)
    }

    /// Takes the lock, to be handed to the process.
    pub fn take(&self) -> Result<File> {
        private::create_dir(self.0.parent().unwrap_or(&self.0))?;
        let lock = private::append(&self.0)?;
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
            Err(error) => !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory),
        }
    }

    /// Calls `then` from another thread once the process has exited. Waiting costs no CPU time.
    pub fn on_release(&self, then: impl FnOnce() + Send + 'static) -> Result<()> {
        const STACK_BYTES: usize = 64 * 1024;
        let path = self.0.clone();
        let wait = move || {
            // If this fails there is nothing to wait for, which the caller then finds out.
            let _ = File::open(path).and_then(|lock| lock.lock_shared());
            then();
        };
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(wait);
        thread.map(drop).cannot("start a thread")
    }

    /// Why the process is gone, as far as can be told.
    pub fn cause_of_loss(&self, who: &str) -> String {
        match one_line(&std::fs::read_to_string(&self.0).unwrap_or_default(), 500) {
            said if said.is_empty() => format!("{who} was killed, or the machine stopped"),
            said => format!("{who} failed: {said}"),
        }
    }
}
