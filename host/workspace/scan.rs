//! Finds what has changed in a checkout, by the one time of a file that no command can set.

use std::collections::{BTreeSet, HashSet};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fs, io};

use bstr::BString;
use rayon::prelude::*;

use super::checkout::folders_for;
use crate::base::error::{IoContext, Result};
use crate::disk::files;
use crate::git::Mode;
use crate::git::index::{Entry, Stat, stat_of};
use crate::sys::no_follow::{PinnedFolder, is_gone};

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

    /// Whether the file or submodule at this tracked path is gone.
    pub(super) fn lacks(&self, path: &[u8]) -> bool {
        self.missing.iter().any(|missing| missing == path)
    }

    fn merge(mut self, mut other: Self) -> Self {
        self.touched.append(&mut other.touched);
        self.added.append(&mut other.added);
        self
    }
}

/// The files that are compared with a checkout's entries.
#[derive(Clone, Copy)]
enum Tree<'a> {
    /// The checkout itself, while no command runs in it.
    Idle,
    /// The same while one does. It is only read, and anything in it may change at any moment.
    Live(&'a PinnedFolder),
    Users,
}

struct Scan<'a> {
    root: &'a Path,
    tree: Tree<'a>,
    entries: &'a [Entry],
    folders: BTreeSet<&'a [u8]>,
    seen: Vec<AtomicBool>,
}

/// What has become of a checkout's files.
pub fn scan(root: &Path, entries: &[Entry]) -> Result<Changes> {
    Scan::run(root, entries, Tree::Idle)
}

/// The same while a command runs there. What cannot be read counts as missing.
pub fn scan_live(root: &PinnedFolder, entries: &[Entry]) -> Result<Changes> {
    Scan::run(Path::new(""), entries, Tree::Live(root))
}

/// Where the user's tree has other files than a checkout, going by their sizes and times.
pub fn compare_with_users(project: &Path, entries: &[Entry]) -> Result<Changes> {
    Scan::run(project, entries, Tree::Users)
}

impl Scan<'_> {
    fn run(root: &Path, entries: &[Entry], tree: Tree) -> Result<Changes> {
        let seen = entries.iter().map(|_| AtomicBool::new(false)).collect();
        let scan = Scan { root, tree, entries, folders: folders_for(entries), seen };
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

    fn folder(&self, folder: &[u8]) -> Result<Changes> {
        let mut changes = Changes::default();
        let mut below = Vec::new();
        match self.read(folder, &mut changes, &mut below) {
            Err(error) if self.counts_as_missing(&error) => {}
            read => read.cannot_at("read", files::at(self.root, folder))?,
        }
        // Threads take longer to start than a small project takes to read.
        let inner: Vec<_> = if self.entries.len() < 2000 {
            below.iter().map(|folder| self.folder(folder)).collect::<Result<_>>()?
        } else {
            below.par_iter().map(|folder| self.folder(folder)).collect::<Result<_>>()?
        };
        Ok(inner.into_iter().fold(changes, Changes::merge))
    }

    fn counts_as_missing(&self, error: &io::Error) -> bool {
        match self.tree {
            Tree::Idle => false,
            Tree::Live(_) => is_gone(error) || error.kind() == io::ErrorKind::PermissionDenied,
            Tree::Users => true,
        }
    }

    fn list(&self, folder: &[u8]) -> io::Result<fs::ReadDir> {
        let on_disk = files::at(self.root, folder);
        match self.tree {
            Tree::Idle => {
                // The next task to use this checkout must not inherit what this one did to its folders.
                if on_disk.symlink_metadata()?.mode() & 0o7777 != 0o755 {
                    fs::set_permissions(&on_disk, PermissionsExt::from_mode(0o755))?;
                }
                fs::read_dir(on_disk)
            }
            Tree::Live(root) => fs::read_dir(root.below(folder)?.path()),
            Tree::Users => fs::read_dir(on_disk),
        }
    }

    /// `below` gets the tracked folders in `folder`.
    fn read(
        &self,
        folder: &[u8],
        changes: &mut Changes,
        below: &mut Vec<BString>,
    ) -> io::Result<()> {
        let mut path =
            if folder.is_empty() { BString::default() } else { files::join(folder, b"") };
        let first = self.entries.partition_point(|entry| entry.path < path);
        let count = self.entries[first..].partition_point(|entry| entry.path.starts_with(&path));
        let inside = &self.entries[first..first + count];
        let name_start = path.len();
        for found in self.list(folder)? {
            let found = found?;
            let kind = found.file_type()?;
            path.truncate(name_start);
            path.extend(found.file_name().as_encoded_bytes());
            let position = inside.binary_search_by(|entry| entry.path.cmp(&path)).ok();
            let position = position.filter(|&position| can_be(&inside[position], kind));
            if kind.is_dir() && self.folders.contains(&path[..]) {
                below.push(path.clone());
            } else if let Some(position) = position {
                let stat = match found.metadata() {
                    Err(error) if self.counts_as_missing(&error) => continue,
                    file => stat_of(&file?),
                };
                if !self.is_same(&inside[position].stat, &stat) {
                    changes.touched.push((path.clone(), stat));
                }
            } else {
                changes.added.push(path.clone());
            }
            if let Some(position) = position {
                self.seen[first + position].store(true, Ordering::Relaxed);
            }
        }
        Ok(())
    }

    fn is_same(&self, known: &Stat, found: &Stat) -> bool {
        if matches!(self.tree, Tree::Users) {
            *known != Stat::default() && (known.mtime, known.size) == (found.mtime, found.size)
        } else {
            known == found
        }
    }
}

fn can_be(entry: &Entry, kind: fs::FileType) -> bool {
    match entry.object.mode {
        _ if entry.is_omitted => false,
        Mode::Submodule => kind.is_dir(),
        _ => kind.is_file() || kind.is_symlink(),
    }
}
