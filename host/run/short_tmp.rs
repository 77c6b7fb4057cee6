//! A temporary folder in the machine's `/tmp`, for a sandbox that cannot have one mounted there.
//!
//! A Unix socket's whole path must fit in 107 bytes, and the path of a task's folder takes most of them.

use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use crate::base::logging::OrLog;
use crate::disk::private;

/// It is removed when this is dropped.
pub struct ShortTmp(PathBuf);

impl ShortTmp {
    /// `None` if `/tmp` cannot be written to, or somebody has taken the name.
    pub fn create(run_id: &str) -> Option<Self> {
        let path = Self::path_for(run_id);
        std::fs::DirBuilder::new().mode(0o700).create(&path).or_log("make a folder in /tmp")?;
        Some(Self(path))
    }

    /// For a run whose supervisor died.
    pub fn remove_left_over(run_id: &str) {
        drop(Self(Self::path_for(run_id)));
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    fn path_for(run_id: &str) -> PathBuf {
        format!("/tmp/errand-{run_id}").into()
    }
}

impl Drop for ShortTmp {
    fn drop(&mut self) {
        private::remove_tree(&self.0).or_log("remove a temporary folder");
    }
}
