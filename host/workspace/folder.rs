//! The files that one workspace has in its task's folder.

use std::path::PathBuf;

use super::{Record, checkout, moved_out, read_json};
use crate::base::error::Result;
use crate::disk::private;
use crate::model::Snapshot;

/// Where one workspace keeps its files.
#[derive(Clone)]
pub struct Folder(pub PathBuf);

impl Folder {
    pub(super) fn checkout(&self) -> PathBuf {
        self.0.join("checkout")
    }

    pub(super) fn record(&self) -> PathBuf {
        self.0.join("record.json")
    }

    /// Exists while the checkout may hold work that is nowhere else.
    pub(super) fn in_use_mark(&self) -> PathBuf {
        self.0.join("in-use")
    }

    /// The files that the agent changed, while it has no checkout.
    pub fn parked(&self) -> PathBuf {
        self.0.join("parked")
    }

    pub(super) fn parked_list(&self) -> PathBuf {
        self.0.join("parked.json")
    }

    pub(super) fn originals(&self) -> PathBuf {
        self.0.join("originals.json")
    }

    pub(super) fn scratch(&self) -> PathBuf {
        self.0.join("scratch")
    }

    /// The checkout's files.
    pub fn files(&self) -> PathBuf {
        moved_out::locate(checkout::files_in(&self.checkout()))
    }

    /// Takes them in again, if a process died while it had them elsewhere.
    pub fn bring_files_back(&self) -> Result<()> {
        moved_out::bring_back(&checkout::files_in(&self.checkout()))
    }

    /// What the workspace there was made from.
    pub fn snapshot(&self) -> Option<Snapshot> {
        read_json(&self.record()).ok().map(|record: Record| record.snapshot)
    }

    pub fn mark_unused(&self) -> Result<()> {
        private::remove_tree(&self.in_use_mark())
    }

    pub fn is_in_use(&self) -> bool {
        self.in_use_mark().exists()
    }
}
