//! A folder outside the project that the user lends it, such as a sibling library or a build folder.

use std::path::{Path, PathBuf};

use super::{conceal, key_of, mask};
use crate::base::error::{IoContext, Result};
use crate::confine::Mount;
use crate::disk::files::{self, Moment};
use crate::disk::hidden::Hidden;
use crate::disk::private;

pub struct Neighbour {
    pub folder: PathBuf,
    /// By its own `errand.toml`.
    pub hidden: Hidden,
}

impl Neighbour {
    /// Copy-on-write, and without its secret files. What commands write goes below `writes`.
    pub fn lend(&self, writes: &Path, work: &Path) -> Result<Mount> {
        let key = key_of(self.folder.as_os_str().as_encoded_bytes());
        let mask = work.join(format!("{key}-mask"));
        private::remove_tree(&mask)?;
        private::create_dir(&mask)?;
        let items = conceal::walk(&self.folder, &self.hidden, b"", !self.hidden.is_empty());
        for item in items.filter(|item| item.is_concealed) {
            mask::hide(&mask, &item.path).cannot_at("lend", &self.folder)?;
        }
        Mount::overlay(
            vec![mask, self.folder.clone()],
            writes.join(&key),
            work.join(&key),
            self.folder.clone(),
        )
    }

    pub fn has_changed_since(&self, moment: Moment) -> bool {
        // An editor's `git status` rewrites the index, which no build reads.
        let mut items = conceal::walk(&self.folder, &self.hidden, b"", false)
            .filter(|item| !files::is_within(&item.path, b".git"));
        items.any(|item| item.has_changed_since(moment))
    }
}
