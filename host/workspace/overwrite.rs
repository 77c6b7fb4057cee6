//! Errand's own changes to a workspace's files, between one command and the next.

use std::collections::HashSet;

use bstr::BString;

use super::originals::Originals;
use super::transfer::copy_all;
use super::{Changes, Folder, Workspace};
use crate::base::error::{IoContext, Result};
use crate::disk::relocation::Relocation;
use crate::disk::{files, private};
use crate::git::index::{Entry, stat_of};

impl Workspace {
    /// Takes back what a command has done since `earlier`, apart from the ignored files that it made.
    pub async fn undo_since(&mut self, earlier: &Changes) -> Result<()> {
        let root = self.checkout.files();
        let changes = self.changes()?.since(earlier);
        let as_git_takes_it = |path: &BString| match files::look(&root, path) {
            Some(found) if found.is_dir() => files::join(path, b""),
            _ => path.clone(),
        };
        let added: Vec<_> = changes.added.iter().map(as_git_takes_it).collect();
        let ignored = self.sources[0].git.ignored_among(&added).await?;
        for (path, asked) in changes.added.iter().zip(&added) {
            if !ignored.contains(asked) {
                private::remove_tree(&files::at(&root, path))?;
            }
        }
        // The version that set-up left of a file cannot be brought back, and the committed one may not do.
        let from_setup: HashSet<_> = earlier.tracked().into_iter().collect();
        let mut tracked = changes.tracked();
        tracked.retain(|path| !from_setup.contains(path));
        if tracked.is_empty() {
            return Ok(());
        }
        for path in &tracked {
            files::make_way(&root, path).cannot_at("restore", files::at(&root, path))?;
        }
        self.checkout.forget(&tracked);
        self.checkout.fill_paths(&self.project.root, &self.sources, &tracked).await?;
        self.checkout.write_index(self.sources[0].hash())
    }

    /// Copies in what the agent left at `paths`, of those files that are parked in `agents`.
    pub fn add_parked(&self, agents: &Folder, paths: &[BString]) -> Result<()> {
        copy_all(paths, &agents.parked(), &self.checkout.files())?;
        if self.project.can_mount {
            return Ok(());
        }
        self.repoint(&Relocation::new(&agents.files(), &self.root()), paths.iter())
    }

    /// Gives filtered files the very bytes that the working tree is to get, with what a filter drops.
    pub async fn add_unfiltered(&mut self, agents: &Folder) -> Result<()> {
        let root = self.checkout.files();
        for original in Originals::read(agents).files {
            let path = original.edit.path;
            let is_committed = |entry: &Entry| Some(entry.object) == original.edit.new;
            if !original.is_filtered || !self.checkout.entry(&path).is_some_and(is_committed) {
                continue;
            }
            self.add_parked(agents, std::slice::from_ref(&path))?;
            let (seconds, nanoseconds) = files::now();
            let on_disk = files::at(&root, &path);
            files::set_time(&on_disk, seconds, nanoseconds).cannot_at("date", &on_disk)?;
            let stat = stat_of(&on_disk.symlink_metadata().cannot_at("read", &on_disk)?);
            self.given.touched.push((path, stat));
        }
        if self.given.touched.is_empty() {
            return Ok(());
        }
        self.note_given_files().await?;
        // A write in the same tick of the clock would not show.
        files::next_moment().await;
        Ok(())
    }
}
