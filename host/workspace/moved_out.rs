//! Without mounts, a checkout's files lie in `/var/tmp` for as long as commands run in them.
//!
//! errand's state is in the user's home. There, a tool that searches the folders above the project
//! stops at a file that it may not read, some refuse a path with a dot folder, and a Unix socket's
//! path gets too long. `/var/tmp` outlasts a restart, as the agent's work must.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use super::key_of;
use crate::base::error::{IoContext, Result};
use crate::base::logging::OrLog;
use crate::disk::{home, private};

const NAME: &str = "project";

/// The files go back when this is dropped.
pub struct MovedOut {
    usual: PathBuf,
    pub path: PathBuf,
    /// systemd-tmpfiles removes no old file from a folder that is locked.
    _lock: File,
}

impl MovedOut {
    /// `None` if the files have to stay at `usual`, as when `/var/tmp` is another file system.
    pub fn from(usual: &Path) -> Option<Self> {
        let holder = holder_for(usual);
        let move_out = || -> io::Result<Self> {
            DirBuilder::new().mode(0o700).create(&holder)?;
            let lock = File::open(&holder)?;
            lock.lock()?;
            let moved = Self { usual: usual.into(), path: holder.join(NAME), _lock: lock };
            fs::rename(usual, &moved.path)?;
            Ok(moved)
        };
        move_out().or_log("move the checkout to /var/tmp")
    }
}

impl Drop for MovedOut {
    fn drop(&mut self) {
        bring_back(&self.usual).or_log("move the checkout back");
    }
}

/// Where the files that belong at `usual` are now.
pub fn locate(usual: PathBuf) -> PathBuf {
    let holder = holder_for(&usual);
    if !usual.exists() && is_ours(&holder) { holder.join(NAME) } else { usual }
}

/// Also for a process that died before it could do this.
pub fn bring_back(usual: &Path) -> Result<()> {
    let holder = holder_for(usual);
    if !is_ours(&holder) {
        return Ok(());
    }
    let moved = holder.join(NAME);
    if moved.exists() && usual.parent().is_some_and(Path::exists) {
        fs::rename(&moved, usual).cannot_at("move back", &moved)?;
    }
    private::remove_tree(&holder)
}

/// It is the same for each run of a task, since the files that a run leaves hold this path.
fn holder_for(usual: &Path) -> PathBuf {
    format!("/var/tmp/errand-{}", key_of(home::resolve(usual).as_os_str().as_encoded_bytes()))
        .into()
}

fn is_ours(holder: &Path) -> bool {
    let user = rustix::process::geteuid().as_raw();
    holder.symlink_metadata().is_ok_and(|found| found.is_dir() && found.uid() == user)
}
