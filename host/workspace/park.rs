//! Takes what commands changed out of a checkout, and puts it back for the task's next run.

use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use bstr::{BString, ByteSlice};
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::originals::Originals;
use super::{Changes, Folder, Project, Workspace, read_json, scan, source, write_json};
use crate::base::error::{IoContext, Result};
use crate::disk::hidden::may_hold_secrets;
use crate::disk::{files, private};
use crate::git::index::stat_of;
use crate::model::Snapshot;

#[derive(Serialize, Deserialize)]
struct Parked {
    moved: Vec<BString>,
    missing: Vec<BString>,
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
        for stale in [folder.parked_list(), folder.in_use_mark(), folder.parked()] {
            private::remove_tree(&stale)?;
        }
        private::create_dir(&folder.parked())?;
        let gone = changes.tracked();
        let parked = Parked::from(changes);
        move_all(&parked.moved, &self.checkout.files(), &folder.parked())?;
        write_json(&folder.parked_list(), &parked)?;
        self.project.pool.give_back(&self.project.root, &self.checkout.close(&gone)?)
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

    fn put_back(&self, parked: &Parked) -> Result<()> {
        let root = self.checkout.files();
        for path in &parked.missing {
            private::remove_tree(&files::at(&root, path))?;
            let mut folders = files::folders_of(path).rev();
            let _ = folders.try_for_each(|folder| fs::remove_dir(files::at(&root, folder)));
        }
        move_all(&parked.moved, &self.folder.parked(), &root)?;
        self.write_alternates()?;
        self.mark_in_use()
    }

    /// Goes on from `old`, the checkout that errand 0.1.0 made of `snapshot`.
    /// That is only copied, so a crash meanwhile loses nothing.
    pub async fn adopt(
        project: &Project,
        folder: &Folder,
        snapshot: Snapshot,
        old: &Path,
    ) -> Result<Self> {
        let mut workspace = Self::create(project, folder, snapshot, &[]).await?;
        let excludes = fs::read(old.with_file_name("git").join("info/exclude")).unwrap_or_default();
        let from_setup = excludes.lines().filter_map(|line| line.strip_prefix(b"/"));
        workspace.record.from_setup = from_setup
            .map(|path| path.trim_end_with(|c| c == '/').replace("\\", "").into())
            .collect();
        let mut parked = Parked::from(scan::scan(old, &workspace.checkout.entries)?);
        // Those checkouts never had these.
        parked
            .missing
            .retain(|path| !may_hold_secrets(path) && source::owner(&workspace.sources, path) == 0);
        private::create_dir(&folder.parked())?;
        copy_all(&parked.moved, old, &folder.parked())?;
        workspace.put_back(&parked)?;
        Ok(workspace)
    }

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
        copy_all(paths, &agents.parked(), &self.checkout.files())
    }

    /// Gives filtered files the very bytes that the working tree is to get, with what a filter drops.
    pub async fn add_unfiltered(&mut self, agents: &Folder) -> Result<()> {
        let root = self.checkout.files();
        for original in
            Originals::read(agents).files.into_iter().filter(|original| original.is_filtered)
        {
            let path = original.edit.path;
            if let Some(entry) =
                self.checkout.entry(&path).filter(|entry| Some(entry.object) == original.edit.new)
            {
                self.add_parked(agents, std::slice::from_ref(&entry.path))?;
                let (seconds, nanoseconds) = files::now();
                let on_disk = files::at(&root, &path);
                files::set_time(&on_disk, seconds, nanoseconds).cannot_at("date", &on_disk)?;
                let stat = stat_of(&on_disk.symlink_metadata().cannot_at("read", &on_disk)?);
                self.given.touched.push((path, stat));
            }
        }
        if self.given.touched.is_empty() {
            return Ok(());
        }
        self.add_repositories().await?;
        // A write in the same tick of the clock would not show.
        files::next_moment().await;
        Ok(())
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

fn move_all(paths: &[BString], from: &Path, to: &Path) -> Result<()> {
    for path in paths {
        let Some(found) = files::look(from, path) else { continue };
        let source = files::at(from, path);
        let target = files::make_way(to, path).cannot_at("move", &source)?;
        private::remove_tree(&target)?;
        if found.is_dir() && found.permissions().mode() & 0o200 == 0 {
            // A folder can only get another parent if it can be written to.
            fs::set_permissions(&source, PermissionsExt::from_mode(0o755))
                .cannot_at("move", &source)?;
        }
        fs::rename(&source, target).cannot_at("move", &source)?;
    }
    Ok(())
}

fn copy_all(paths: &[BString], from: &Path, to: &Path) -> Result<()> {
    let present = paths.iter().filter(|path| files::look(from, path).is_some());
    for entry in
        present.flat_map(|path| WalkDir::new(files::at(from, path)).follow_root_links(false))
    {
        let entry = entry.cannot_at("read", from)?;
        let copy = || {
            let target =
                files::make_way(to, &files::relative(from, entry.path()).unwrap_or_default())?;
            if entry.file_type().is_dir() {
                files::force_folder(&target)?;
            } else if entry.file_type().is_file() || entry.path_is_symlink() {
                private::remove_tree(&target).map_err(std::io::Error::other)?;
                files::copy(entry.path(), &entry.metadata()?, &target)?;
            }
            std::io::Result::Ok(())
        };
        copy().cannot_at("copy", entry.path())?;
    }
    Ok(())
}
