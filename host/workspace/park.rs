//! Takes what commands changed out of a checkout, and puts it back for the task's next run.

use std::path::Path;

use bstr::BString;
use serde::{Deserialize, Serialize};

use super::originals::Originals;
use super::transfer::move_all;
use super::{Changes, Folder, Workspace, read_json, write_json};
use crate::base::error::Result;
use crate::disk::{files, private};

#[derive(Serialize, Deserialize)]
pub struct Parked {
    pub moved: Vec<BString>,
    pub missing: Vec<BString>,
}

impl From<Changes> for Parked {
    fn from(changes: Changes) -> Self {
        let touched = changes.touched.into_iter().map(|(path, _)| path);
        Self { moved: touched.chain(changes.added).collect(), missing: changes.missing }
    }
}

impl Workspace {
    /// Gives the checkout back. Any work in it must have been saved, and `changes` be all there are.
    pub fn park(self, changes: Changes) -> Result<()> {
        let folder = &self.folder;
        // The mark goes before any file moves: a preview trusts what it read while that was there.
        for stale in [folder.parked_list(), folder.in_use_mark(), folder.parked()] {
            private::remove_tree(&stale)?;
        }
        private::create_dir(&folder.parked())?;
        let gone = changes.tracked();
        let parked = Parked::from(changes);
        move_all(&parked.moved, &self.checkout.files(), &folder.parked())?;
        write_json(&folder.parked_list(), &parked)?;
        self.project.pool.give_back(&self.project, &self.checkout.close(&gone)?)
    }

    /// Gives the checkout back, and throws away all that commands did.
    pub fn discard(self, changes: Changes) -> Result<()> {
        let folder = self.folder.clone();
        self.park(changes)?;
        private::remove_tree(&folder.0)
    }

    pub(super) fn unpark(&self) -> Result<()> {
        let parked = read_json(&self.folder.parked_list())?;
        private::remove_tree(&self.folder.parked_list())?;
        self.put_back(&parked)
    }

    pub(super) fn put_back(&self, parked: &Parked) -> Result<()> {
        let root = self.checkout.files();
        for path in &parked.missing {
            private::remove_tree(&files::at(&root, path))?;
            files::remove_empty_folders(&root, path);
        }
        move_all(&parked.moved, &self.folder.parked(), &root)?;
        self.write_alternates()?;
        self.mark_in_use()
    }
}

impl Folder {
    /// For a task that has ended: moves the ignored files that its agent made to `to`.
    pub fn keep_ignored(&self, to: &Path) -> Result<bool> {
        let paths = Originals::read(self).worth_keeping;
        if paths.is_empty() {
            return Ok(false);
        }
        private::create_dir(to)?;
        move_all(&paths, &self.parked(), to).map(|()| true)
    }
}
