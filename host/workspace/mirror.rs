//! Copies what an agent has changed out of a checkout in which it is still at work.
//!
//! Git opens files by their paths, so it could be led through a link or held up by a pipe. It is
//! given this copy instead, which holds only files, links and folders, and which nothing else changes.

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use bstr::BString;

use super::{Changes, Workspace, scan, source};
use crate::base::error::{IoContext, Result};
use crate::disk::files;
use crate::git::{Git, Mode};
use crate::sys::no_follow::{self, PinnedFolder};

/// What a copy holds.
pub struct Mirrored {
    pub changes: Changes,
    /// What the agent has closed to its owner. It counts as unchanged.
    pub unreadable: BTreeSet<BString>,
}

pub struct Mirror<'a> {
    live: &'a PinnedFolder,
    /// It has the live checkout's entries, and gets the copies.
    workspace: &'a Workspace,
    root: PathBuf,
    unreadable: BTreeSet<BString>,
}

impl<'a> Mirror<'a> {
    pub fn new(live: &'a PinnedFolder, workspace: &'a Workspace) -> Self {
        Self { live, workspace, root: workspace.checkout.files(), unreadable: BTreeSet::new() }
    }

    /// `stagings` has a repository for each source. Ignored files are copied only if they are `named`.
    pub async fn fill(mut self, stagings: &[Git], named: &[String]) -> Result<Mirrored> {
        let workspace = self.workspace;
        let mut changes = scan::scan_live(self.live, &workspace.checkout.entries)?;
        self.copy_tracked(&mut changes)?;
        for (position, source) in workspace.sources.iter().enumerate() {
            if !changes.lacks(source.folder()) {
                self.make_folder(source.folder())?;
                let added = workspace.own(position, changes.added.iter());
                self.copy_added(position, &stagings[position], added).await?;
            }
        }
        for path in named.iter().filter(|path| source::is_safe_path(path.as_bytes())) {
            self.copy_file(path.as_bytes())?;
        }
        Ok(Mirrored { changes, unreadable: self.unreadable })
    }

    /// The missing ones are looked for again, since a listing can miss a file that is being replaced.
    fn copy_tracked(&mut self, changes: &mut Changes) -> Result<()> {
        let checkout = &self.workspace.checkout;
        for path in changes.tracked() {
            self.copy_file(&path)?;
        }
        let is_still_a_submodule = |path: &BString| {
            checkout.entry(path).is_some_and(|entry| entry.object.mode == Mode::Submodule)
                && self.live.below(path).is_ok()
        };
        changes.touched.retain(|(path, _)| !self.unreadable.contains(path));
        changes
            .missing
            .retain(|path| !self.unreadable.contains(path) && !is_still_a_submodule(path));
        for entry in checkout.entries.iter().filter(|entry| is_rules_file(&entry.path)) {
            self.copy_file(&entry.path)?;
        }
        Ok(())
    }

    /// Goes down one level at a time, so that an ignored folder, which can be huge, is never entered.
    async fn copy_added(
        &mut self,
        position: usize,
        staging: &Git,
        mut level: Vec<BString>,
    ) -> Result<()> {
        let source = &self.workspace.sources[position];
        while !level.is_empty() {
            level.retain(|path| files::split(path).1 != b".git");
            // Whether a path is ignored depends on the rules beside it, and on its being a folder.
            let mut folders = HashSet::new();
            for path in &level {
                let in_project = source.in_project(path);
                if self.live.below(&in_project).is_ok() {
                    self.make_folder(&in_project)?;
                    folders.insert(path);
                } else if is_rules_file(path) {
                    self.copy_file(&in_project)?;
                }
            }
            let ignored = staging.ignored_among(&level).await?;
            let mut next = Vec::new();
            for path in level.iter().filter(|path| !ignored.contains(*path)) {
                if folders.contains(path) {
                    let names = self.names_in(&source.in_project(path))?;
                    next.extend(names.iter().map(|name| files::join(path, name)));
                } else {
                    self.copy_file(&source.in_project(path))?;
                }
            }
            level = next;
        }
        Ok(())
    }

    fn make_folder(&self, path: &[u8]) -> Result<()> {
        let made = files::make_way(&self.root, path).and_then(|to| files::force_folder(&to));
        made.cannot_at("create", files::at(&self.root, path))
    }

    fn names_in(&mut self, folder: &[u8]) -> Result<Vec<BString>> {
        let list = || {
            let entries = fs::read_dir(self.live.below(folder)?.path())?;
            entries.map(|entry| Ok(entry?.file_name().as_encoded_bytes().into())).collect()
        };
        let listed = list();
        self.unless_out_of_reach(folder, listed)
    }

    /// Copies a file or a link, and passes over anything else. What is in the copy already stays.
    fn copy_file(&mut self, path: &[u8]) -> Result<()> {
        if files::look(&self.root, path).is_some() {
            return Ok(());
        }
        let (folder, name) = files::split(path);
        let copied = self
            .live
            .below(folder)
            .and_then(|folder| copy(&files::at(&folder.path(), name), &self.root, path));
        self.unless_out_of_reach(path, copied)
    }

    /// It is no failure if the agent has just removed, replaced or closed what was being read.
    fn unless_out_of_reach<T: Default>(&mut self, path: &[u8], read: io::Result<T>) -> Result<T> {
        match read {
            Err(error) if no_follow::is_gone(&error) => Ok(T::default()),
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                self.unreadable.insert(path.into());
                Ok(T::default())
            }
            read => read.cannot_at("copy", files::at(Path::new(""), path)),
        }
    }
}

/// Whether git reads it to learn how to treat other files.
fn is_rules_file(path: &[u8]) -> bool {
    matches!(files::split(path).1, b".gitignore" | b".gitattributes")
}

/// The copy keeps the time of the original, which tells a lent file from one that was written.
fn copy(from: &Path, root: &Path, path: &[u8]) -> io::Result<()> {
    let found = from.symlink_metadata()?;
    if found.is_symlink() {
        let target = fs::read_link(from)?;
        let to = files::make_way(root, path)?;
        std::os::unix::fs::symlink(target, &to)?;
        return files::set_time(&to, found.mtime(), found.mtime_nsec());
    } else if !found.is_file() {
        return Ok(());
    }
    let original = no_follow::open_file(from)?;
    // It may be something else by now.
    let opened = original.metadata()?;
    if !opened.is_file() {
        return Ok(());
    }
    let mode = 0o600 | (opened.mode() & 0o100);
    let to = files::make_way(root, path)?;
    let mut copy = File::options().write(true).create_new(true).mode(mode).open(to)?;
    // A file that keeps growing would never end.
    io::copy(&mut original.take(opened.len()), &mut copy)?;
    copy.set_modified(opened.modified()?)
}
