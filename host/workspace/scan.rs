//! Finds what has changed in a checkout, by the one time of a file that no command can set.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use bstr::BString;
use rayon::prelude::*;

use super::checkout::folders_for;
use crate::error::{IoContext, Result};
use crate::files;
use crate::git::Mode;
use crate::git::index::{Entry, Stat, stat_of};

#[derive(Clone, Default)]
pub struct Changes {
    /// Tracked files that were written to, though perhaps with what they held.
    pub(super) touched: Vec<(BString, Stat)>,
    /// Tracked paths that have no file any more.
    pub(super) missing: Vec<BString>,
    /// The topmost files and folders that are not tracked.
    pub(super) added: Vec<BString>,
}

impl Changes {
    /// Without what was already so at `earlier`.
    #[must_use]
    pub fn since(mut self, earlier: &Self) -> Self {
        let touched: HashSet<_> = earlier.touched.iter().collect();
        self.touched.retain(|file| !touched.contains(file));
        let missing: HashSet<_> = earlier.missing.iter().collect();
        self.missing.retain(|path| !missing.contains(path));
        let added: HashSet<_> = earlier.added.iter().collect();
        self.added.retain(|path| !added.contains(path));
        self
    }

    /// The tracked paths that may differ.
    pub(super) fn tracked(&self) -> Vec<BString> {
        self.touched.iter().map(|(path, _)| path).chain(&self.missing).cloned().collect()
    }

    fn merge(mut self, mut other: Self) -> Self {
        self.touched.append(&mut other.touched);
        self.added.append(&mut other.added);
        self
    }
}

struct Scan<'a> {
    root: &'a Path,
    entries: &'a [Entry],
    folders: BTreeSet<&'a [u8]>,
    seen: Vec<AtomicBool>,
}

pub fn scan(root: &Path, entries: &[Entry]) -> Result<Changes> {
    let seen = entries.iter().map(|_| AtomicBool::new(false)).collect();
    let scan = Scan { root, entries, folders: folders_for(entries), seen };
    let mut changes = scan.folder(b"")?;
    let unseen = entries
        .iter()
        .zip(scan.seen)
        .filter(|(entry, seen)| !entry.is_omitted && !seen.load(Ordering::Relaxed));
    changes.missing = unseen.map(|(entry, _)| entry.path.clone()).collect();
    changes.touched.sort();
    changes.added.sort();
    Ok(changes)
}

impl Scan<'_> {
    fn folder(&self, folder: &[u8]) -> Result<Changes> {
        let on_disk = files::at(self.root, folder);
        let mut changes = Changes::default();
        let mut below = Vec::new();
        let mut read = || {
            // The next task to use this checkout must not inherit what this one did to its folders.
            if on_disk.symlink_metadata()?.mode() & 0o7777 != 0o755 {
                fs::set_permissions(&on_disk, PermissionsExt::from_mode(0o755))?;
            }
            for found in fs::read_dir(&on_disk)? {
                let found = found?;
                let path = files::join(folder, found.file_name().as_encoded_bytes());
                let kind = found.file_type()?;
                let position = self.entries.binary_search_by(|entry| entry.path.cmp(&path)).ok();
                let position = position.filter(|&position| {
                    let entry = &self.entries[position];
                    let is_submodule = entry.object.mode == Mode::Submodule;
                    !entry.is_omitted
                        && if is_submodule {
                            kind.is_dir()
                        } else {
                            kind.is_file() || kind.is_symlink()
                        }
                });
                if let Some(position) = position {
                    self.seen[position].store(true, Ordering::Relaxed);
                }
                if kind.is_dir() && self.folders.contains(&path[..]) {
                    below.push(path);
                } else if let Some(position) = position {
                    let stat = stat_of(&found.metadata()?);
                    if stat != self.entries[position].stat {
                        changes.touched.push((path, stat));
                    }
                } else {
                    changes.added.push(path);
                }
            }
            std::io::Result::Ok(())
        };
        read().cannot_at("read", &on_disk)?;
        let below = below.par_iter().map(|folder| self.folder(folder));
        Ok(changes.merge(below.try_reduce(Changes::default, |a, b| Ok(a.merge(b)))?))
    }
}
