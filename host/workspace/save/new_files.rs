//! Sorts the untracked files of a workspace into the agent's work and the rest.

use std::collections::{BTreeSet, HashSet};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use bstr::BString;

use crate::base::error::{IoContext, Result};
use crate::disk::files;
use crate::git::{Git, Mode};
use crate::workspace::source::Source;
use crate::workspace::{Workspace, lend, usual};

/// Paths are as the source has them.
#[derive(Default)]
pub struct NewFiles {
    pub work: BTreeSet<BString>,
    /// Work that cannot be delivered, and is kept on a ref of its own.
    pub aside: BTreeSet<BString>,
    /// What git ignores, and is more than a cache.
    pub left_out: Vec<BString>,
}

/// What decides about the new files of one source.
pub struct Sorting<'a> {
    pub workspace: &'a Workspace,
    pub source: &'a Source,
    pub staging: &'a Git,
    /// The paths that the agent's git has, whatever the ignore files say.
    pub staged: HashSet<&'a BString>,
    /// The files that the user named in the payload.
    pub named: Vec<BString>,
    pub has_new_ignore_rules: bool,
}

impl Sorting<'_> {
    /// `added` are the topmost untracked files and folders.
    pub async fn sort(&self, mut added: Vec<BString>) -> Result<NewFiles> {
        added.retain(|path| files::split(path).1 != b".git");
        let mut sorted = NewFiles::default();
        for path in &added {
            make_safe_for_git(&files::at(self.root(), path))?;
        }
        // Ignored folders can be huge, so they are told first and never listed.
        let ignored = self.staging.ignored_among(&added).await?;
        let mut candidates = Vec::new();
        let mut inner = Vec::new();
        for path in added {
            if ignored.contains(&path) || self.ignores_itself(&path) {
                sorted.left_out.push(path);
            } else {
                if self.has_commits_in_lent_repository(&path)? {
                    sorted.left_out.push(files::join(&path, b".git"));
                }
                for file in self.written_files(&path, true)? {
                    if file == path { candidates.push(file) } else { inner.push(file) }
                }
            }
        }
        let ignored = self.staging.ignored_among(&inner).await?;
        for file in inner {
            if ignored.contains(&file) { sorted.left_out.push(file) } else { candidates.push(file) }
        }

        let ignored_before =
            if self.has_new_ignore_rules || candidates.iter().any(|path| is_ignore_file(path)) {
                self.source.git.ignored_among(&candidates).await?
            } else {
                HashSet::new()
            };
        for file in candidates {
            if ignored_before.contains(&file) {
                sorted.aside.insert(file);
            } else {
                sorted.work.insert(file);
            }
        }
        self.add_exceptions(&mut sorted)?;
        Ok(sorted)
    }

    /// Commits in a lent repository of the user's have no other place to be kept.
    fn has_commits_in_lent_repository(&self, path: &[u8]) -> Result<bool> {
        let refs = files::join(path, b".git/refs");
        Ok(self.workspace.record.lent.covers(&self.source.in_project(path))
            && files::look(self.root(), &refs).is_some()
            && !self.written_files(&refs, false)?.is_empty())
    }

    fn add_exceptions(&self, sorted: &mut NewFiles) -> Result<()> {
        for path in &self.named {
            if self.is_untracked_file(path) && self.is_written(path) && !sorted.work.contains(path)
            {
                sorted.aside.insert(path.clone());
            }
        }
        for &path in self.staged.iter().filter(|path| self.is_untracked_file(path)) {
            sorted.aside.remove(path);
            sorted.work.insert(path.clone());
        }
        let in_submodule = sorted.work.extract_if(.., |path| self.is_in_submodule(path));
        sorted.aside.extend(in_submodule);

        let mut left_out = Vec::new();
        for path in std::mem::take(&mut sorted.left_out) {
            let is_left_out = |file: &BString| {
                !sorted.work.contains(file) && !sorted.aside.contains(file) && !self.is_cache(file)
            };
            if !self.is_cache(&path) && self.written_files(&path, false)?.iter().any(is_left_out) {
                left_out.push(path);
            }
        }
        sorted.left_out = left_out;
        Ok(())
    }

    fn root(&self) -> &Path {
        self.staging.root()
    }

    fn users(&self, path: &[u8]) -> PathBuf {
        files::at(self.source.git.root(), path)
    }

    /// The files at and below `path` that a command wrote. A repository there counts as a plain folder.
    fn written_files(&self, path: &BString, is_for_git: bool) -> Result<Vec<BString>> {
        let mut written = Vec::new();
        let mut pending = vec![path.clone()];
        while let Some(path) = pending.pop() {
            let on_disk = files::at(self.root(), &path);
            let Ok(found) = on_disk.symlink_metadata() else { continue };
            if is_for_git || found.is_dir() {
                make_safe_for_git(&on_disk)?;
            }
            if found.is_dir() {
                for entry in std::fs::read_dir(&on_disk).cannot_at("read", &on_disk)? {
                    let name = entry.cannot_at("read", &on_disk)?.file_name();
                    if name != ".git" {
                        pending.push(files::join(&path, name.as_encoded_bytes()));
                    }
                }
            } else if (found.is_file() || found.is_symlink()) && self.is_written(&path) {
                written.push(path);
            }
        }
        Ok(written)
    }

    /// A lent file keeps the time that it had for the user, until a command writes to it.
    /// What set-up made counts only if it was written again later.
    fn is_written(&self, path: &[u8]) -> bool {
        let record = &self.workspace.record;
        let time = |file: std::fs::Metadata| files::modified(&file);
        let ours = files::at(self.root(), path).symlink_metadata().map(time).ok();
        let users = self.users(path).symlink_metadata().map(time).ok();
        if lend::is_among(&record.from_setup, &self.source.in_project(path)) {
            return ours >= Some(record.setup_ended);
        }
        let is_lent = record.lent.covers(&self.source.in_project(path));
        !is_lent || (ours != users && (users.is_none() || ours >= Some(record.created)))
    }

    fn is_untracked_file(&self, path: &[u8]) -> bool {
        let entry = self.workspace.checkout.entry(&self.source.in_project(path));
        entry.is_none_or(|entry| entry.is_omitted)
            && files::look(self.root(), path).is_some_and(|found| !found.is_dir())
    }

    /// Below one that the user has not cloned, there is no repository to commit to.
    fn is_in_submodule(&self, path: &[u8]) -> bool {
        files::folders_of(path).any(|folder| {
            let entry = self.workspace.checkout.entry(&self.source.in_project(folder));
            entry.is_some_and(|entry| entry.object.mode == Mode::Submodule)
        })
    }

    /// As `.venv` does. Under an overlay, that `.gitignore` is only in the user's tree.
    fn ignores_itself(&self, path: &[u8]) -> bool {
        let is_lent = self.workspace.record.lent.covers(&self.source.in_project(path));
        let is_untracked =
            lend::is_among(&self.workspace.record.snapshot.unstored, &self.source.in_project(path));
        is_lent && !is_untracked && self.users(path).join(".gitignore").is_file()
    }

    fn is_cache(&self, path: &[u8]) -> bool {
        let is_tagged = |folder: PathBuf| {
            folder.join("CACHEDIR.TAG").exists() && !folder.join("pyvenv.cfg").exists()
        };
        usual::is_cache(path)
            || is_tagged(files::at(self.root(), path))
            || is_tagged(self.users(path))
    }
}

pub fn is_ignore_file(path: &[u8]) -> bool {
    files::split(path).1 == b".gitignore"
}

/// Git must be able to read it, and would wait for ever on a pipe with the name of a rules file.
pub fn make_safe_for_git(path: &Path) -> Result<()> {
    use std::os::unix::fs::FileTypeExt;
    let Ok(found) = path.symlink_metadata() else { return Ok(()) };
    let needed = if found.is_dir() { 0o700 } else { 0o400 };
    if found.file_type().is_fifo() {
        std::fs::remove_file(path).cannot_at("remove", path)?;
    } else if (found.is_dir() || found.is_file()) && found.mode() & needed != needed {
        std::fs::set_permissions(path, PermissionsExt::from_mode(found.mode() | needed))
            .cannot_at("open up", path)?;
    }
    Ok(())
}
