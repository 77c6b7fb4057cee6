//! Tells when a new name appears in one of some folders.

use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;

use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use tokio::io::unix::AsyncFd;

pub struct Arrivals(AsyncFd<OwnedFd>);

impl Arrivals {
    /// Fails if the kernel has no watch left to give.
    pub fn watch(folders: impl IntoIterator<Item = PathBuf>) -> io::Result<Self> {
        let events = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
        for folder in folders {
            inotify::add_watch(&events, folder, WatchFlags::CREATE | WatchFlags::MOVED_TO)?;
        }
        // SAFETY: it owns the descriptor, which so stays open and the same.
        Ok(Self(unsafe { AsyncFd::register(events) }?))
    }

    /// Waits until something has arrived since the last call.
    pub async fn next(&self) -> io::Result<()> {
        let mut ready = self.0.readable().await?;
        while rustix::io::read(self.0.get_ref(), &mut [0; 4096]).is_ok() {}
        ready.clear_ready();
        Ok(())
    }
}
