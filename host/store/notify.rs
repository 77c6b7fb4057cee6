//! Wakes the processes that wait on the store.
//!
//! Each has a FIFO in one folder, and a writer sends every FIFO a byte. Closing an inotify
//! instance would cost more than a whole short run.

use std::path::{Path, PathBuf};

use rustix::io::Errno;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;

use crate::base::error::{IoContext, Result};
use crate::disk::private;
use crate::model;
use crate::sys::fifo;

const FOLDER: &str = "listeners";

pub struct Notifications {
    fifo: pipe::Receiver,
    path: PathBuf,
}

impl Notifications {
    pub(super) fn new(store_dir: &Path) -> Result<Self> {
        let folder = store_dir.join(FOLDER);
        let name = model::new_id();
        private::create_dir(&folder)?;
        // It gets its real name only once it is open, or a writer would take it for abandoned.
        let draft = folder.join(format!(".{name}"));
        let path = folder.join(name);
        let fifo = fifo::listen(&draft)?;
        std::fs::rename(&draft, &path).cannot_at("create", &path)?;
        Ok(Self { fifo, path })
    }

    /// Returns once something was committed since the last call.
    pub async fn next(&mut self) -> Result<()> {
        self.fifo.read(&mut [0; 4096]).await.map(drop).cannot_at("read", &self.path)
    }
}

impl Drop for Notifications {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.path);
    }
}

/// Never blocks and never fails: a listener with a full FIFO is already due to wake.
pub(super) fn notify_all(store_dir: &Path) {
    let Ok(listeners) = std::fs::read_dir(store_dir.join(FOLDER)) else { return };
    for listener in listeners.flatten() {
        if listener.file_name().as_encoded_bytes().starts_with(b".") {
            continue;
        }
        if fifo::knock(&listener.path()) == Err(Errno::NXIO) {
            let _ = std::fs::remove_file(listener.path());
        }
    }
}
