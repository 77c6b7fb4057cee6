//! Lends a workspace what the user's git ignores: dependencies, build outputs and generated files.
//!
//! What is small is copied. What is large shows through from the user's tree, under an overlay that
//! takes every write. Without mounts, all of it is copied.

use std::os::unix::fs::MetadataExt;

use bstr::{BString, ByteSlice};
use serde::{Deserialize, Serialize};

use super::Project;
use super::checkout::Checkout;
use super::conceal::{Item, is_concealed, walk};
use crate::base::error::Result;
use crate::disk::copy::copy_entries;
use crate::disk::files::{self, Moment};

/// The most that is copied of one file or folder, and of all together.
const EACH: Size = Size { files: 256, bytes: 4 << 20 };
const IN_ALL: Size = Size { files: 10_000, bytes: 128 << 20 };

#[derive(Clone, Copy, Default)]
struct Size {
    files: u64,
    bytes: u64,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Lent {
    copied: Vec<BString>,
    pub overlaid: Vec<BString>,
    pub withheld: Vec<BString>,
}

impl Lent {
    pub fn new<'a>(
        project: &Project,
        checkout: &Checkout,
        lendable: impl Iterator<Item = &'a BString>,
        to_copy: &[BString],
    ) -> Result<Self> {
        let root = checkout.files();
        let mut lent = Self::default();
        let mut used = Size::default();
        for path in lendable {
            let Some(found) = files::look(&project.root, path) else { continue };
            let has_a_folder = files::is_folder(&root, files::split(path).0);
            let is_taken = checkout.entry(path).is_some()
                || (!found.is_dir() && files::look(&root, path).is_some());
            if is_concealed(&project.root, &project.hidden, path, found.is_dir()) {
                lent.withheld.push(path.clone());
            } else if has_a_folder && !is_taken {
                if !project.can_mount
                    || to_copy.contains(path)
                    || is_better_copied(project, path, &mut used)
                {
                    copy(project, checkout, path)?;
                    lent.copied.push(path.clone());
                } else {
                    lent.overlaid.push(path.clone());
                }
            }
        }
        lent.copied.sort();
        lent.overlaid.sort();
        Ok(lent)
    }

    /// For where no overlay can be mounted.
    pub fn copy_overlaid(&mut self, project: &Project, checkout: &Checkout) -> Result<()> {
        for path in &self.overlaid {
            copy(project, checkout, path)?;
        }
        self.copied.append(&mut self.overlaid);
        self.copied.sort();
        Ok(())
    }

    pub fn all(&self) -> impl Iterator<Item = &BString> {
        self.copied.iter().chain(&self.overlaid)
    }

    pub fn covers(&self, path: &[u8]) -> bool {
        is_among(&self.copied, path) || self.overlays(path)
    }

    pub fn overlays(&self, path: &[u8]) -> bool {
        is_among(&self.overlaid, path)
    }

    pub fn changed_since(&self, project: &Project, moment: Moment) -> Vec<BString> {
        let has_changed = |path: &&BString| {
            walk(&project.root, &project.hidden, path, false)
                .any(|item| item.has_changed_since(moment))
        };
        self.overlaid.iter().filter(has_changed).cloned().collect()
    }
}

/// Whether `path` is one of the sorted `paths`, or lies in one.
pub fn is_among(paths: &[BString], path: &[u8]) -> bool {
    let mut candidates = files::folders_of(path).chain([path]);
    candidates
        .any(|candidate| paths.binary_search_by(|known| known.as_bytes().cmp(candidate)).is_ok())
}

/// A folder that holds something overlaid cannot be renamed, so what is small is copied instead.
fn is_better_copied(project: &Project, path: &[u8], used: &mut Size) -> bool {
    let owner = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
    let mut size = Size::default();
    for item in walk(&project.root, &project.hidden, path, true) {
        let Ok(found) = item.entry.metadata() else { continue };
        // An overlay in a user namespace cannot take a write to a file of another owner or group.
        if (found.uid(), found.gid()) != owner {
            return true;
        }
        size.files += 1;
        size.bytes += found.len();
        let is_large = size.files > EACH.files || size.bytes > EACH.bytes;
        if is_large
            || used.files + size.files > IN_ALL.files
            || used.bytes + size.bytes > IN_ALL.bytes
        {
            return false;
        }
    }
    used.files += size.files;
    used.bytes += size.bytes;
    true
}

fn copy(project: &Project, checkout: &Checkout, path: &[u8]) -> Result<()> {
    let root = checkout.files();
    // The agent may have put a link on the way, which could lead anywhere.
    if files::obstacle(&root, path).is_some() {
        return Ok(());
    }
    let is_wanted = |item: &Item| {
        // A tracked file may not have been written yet, and then must still keep its path.
        let mut places = files::folders_of(&item.path).chain([&item.path[..]]);
        let is_tracked =
            places.any(|place| place.len() > path.len() && checkout.entry(place).is_some());
        !item.is_concealed && !is_tracked && (project.can_mount || !is_bound_to_path(&item.path))
    };
    // Only what was in the checkout before can stand in the way, and looking costs a call for each folder.
    let is_new = files::look(&root, path).is_none();
    let items = walk(&project.root, &project.hidden, path, true)
        .filter(|item| is_wanted(item) && (is_new || files::obstacle(&root, &item.path).is_none()));
    copy_entries(items.map(|item| (item.entry, files::at(&root, &item.path))))
}

/// rustc's incremental cache is often most of `target`, and is of no use at another path.
fn is_bound_to_path(path: &[u8]) -> bool {
    path.contains_str("target/debug/incremental/")
}
