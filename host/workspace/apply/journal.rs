//! The renames that change a working tree, recorded first so that they can be taken back.

use std::collections::BTreeSet;
use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use bstr::BString;
use serde::{Deserialize, Serialize};

use crate::base::error::{Code, IoContext, Result};
use crate::base::logging::OrLog;
use crate::disk::{files, private};
use crate::git::Layout;
use crate::workspace::read_json;

/// Tells one version of a file from any other, and is the same after a rename.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Version {
    inode: u64,
    size: u64,
    mode: u32,
    time: (i64, i64),
}

impl Version {
    pub fn of(file: &Metadata) -> Self {
        Self {
            inode: file.ino(),
            size: file.len(),
            mode: file.mode(),
            time: (file.mtime(), file.mtime_nsec()),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub enum Step {
    /// Moves the user's file into the journal, if it is still the one that was merged.
    Remove(BString, Version),
    /// Only an empty folder can go. It has these permissions.
    RemoveFolder(BString, u32),
    CreateFolder(BString),
    /// Moves in the file that waits in the journal under this path.
    Create(BString, Version),
}

impl Step {
    fn path(&self) -> &BString {
        let (Self::Remove(path, _)
        | Self::RemoveFolder(path, _)
        | Self::CreateFolder(path)
        | Self::Create(path, _)) = self;
        path
    }
}

pub struct Journal {
    project: PathBuf,
    folder: PathBuf,
}

impl Journal {
    /// A rename stays on one file system, so it is in the git folder only if that is on the project's.
    pub fn of(project: &Path) -> Self {
        let device = |path: &Path| path.metadata().map(|found| found.dev()).ok();
        let git_dir = Layout::of(project)
            .map(|layout| layout.git_dir)
            .filter(|git_dir| device(git_dir) == device(project));
        Self {
            project: project.into(),
            folder: git_dir.unwrap_or(project.into()).join(".errand-apply"),
        }
    }

    /// Where new files wait, under their paths in the project.
    pub fn new_files(&self) -> PathBuf {
        self.folder.join("new")
    }

    /// For files that are only needed for merging.
    pub fn scratch(&self) -> PathBuf {
        self.folder.join("scratch")
    }

    fn old_file(&self, step: usize) -> PathBuf {
        self.folder.join(format!("old-{step}"))
    }

    /// While it exists, the tree may be changed by half.
    fn list(&self) -> PathBuf {
        self.folder.join("steps.json")
    }

    pub fn run(&self, steps: &[Step]) -> Result<()> {
        if steps.is_empty() {
            return Ok(());
        }
        private::replace(&self.list(), &serde_json::to_vec(steps).cannot("write the journal")?)?;
        sync(&self.folder)?;
        for (number, step) in steps.iter().enumerate() {
            self.take(number, step).map_err(|error| error.about(step.path()))?;
        }
        self.sync_folders(steps)?;
        fs::remove_file(self.list()).cannot_at("remove", self.list())?;
        for step in steps.iter().filter(|step| matches!(step, Step::Remove(..))) {
            // As git does, it leaves no folder that it has emptied.
            files::remove_empty_folders(&self.project, step.path());
        }
        // It is done, so this can no longer fail it.
        sync(&self.folder).or_log("sync the journal");
        Ok(())
    }

    fn take(&self, number: usize, step: &Step) -> Result<()> {
        let changed = || Code::NotApplicable.error("it changed while it was being merged");
        if files::obstacle(&self.project, step.path()).is_some() {
            return Err(changed());
        }
        let target = files::at(&self.project, step.path());
        match step {
            Step::Remove(_, version) => {
                let old = self.old_file(number);
                fs::rename(&target, &old).cannot("replace it")?;
                let is_same = old.symlink_metadata().is_ok_and(|old| Version::of(&old) == *version);
                if is_same { Ok(()) } else { Err(changed()) }
            }
            Step::RemoveFolder(..) => fs::remove_dir(&target).cannot("remove it"),
            Step::CreateFolder(_) => fs::create_dir(&target).cannot("create it"),
            Step::Create(path, _) => {
                move_to_free_path(&files::at(&self.new_files(), path), &target).cannot("write it")
            }
        }
    }

    /// Takes back whatever steps were taken, and removes the journal. It can be repeated.
    pub fn undo(&self) -> Result<()> {
        if self.list().exists() {
            let steps: Vec<Step> = read_json(&self.list())?;
            for (number, step) in steps.iter().enumerate().rev() {
                self.take_back(number, step)
                    .cannot_at("restore", files::at(&self.project, step.path()))?;
            }
            self.sync_folders(&steps)?;
            fs::remove_file(self.list()).cannot_at("remove", self.list())?;
        }
        private::remove_tree(&self.folder)
    }

    fn take_back(&self, number: usize, step: &Step) -> io::Result<()> {
        let target = files::at(&self.project, step.path());
        let found = files::look(&self.project, step.path());
        match step {
            Step::Create(_, version) if found.as_ref().map(Version::of) == Some(*version) => {
                fs::remove_file(&target)
            }
            Step::CreateFolder(_) if found.is_some() => {
                // It stays if the user has put something in it.
                let _ = fs::remove_dir(&target);
                Ok(())
            }
            Step::RemoveFolder(path, mode)
                if found.is_none() && files::obstacle(&self.project, path).is_none() =>
            {
                fs::create_dir(&target)?;
                fs::set_permissions(&target, PermissionsExt::from_mode(*mode))
            }
            Step::Remove(path, _) if self.old_file(number).symlink_metadata().is_ok() => {
                self.restore(number, path)
            }
            _ => Ok(()),
        }
    }

    /// If the user has since written there, their old file goes beside it.
    fn restore(&self, number: usize, path: &[u8]) -> io::Result<()> {
        let obstacle = files::obstacle(&self.project, path);
        let mut target = files::at(&self.project, obstacle.unwrap_or(path));
        if obstacle.is_none() {
            fs::create_dir_all(files::at(&self.project, files::split(path).0))?;
        }
        while target.symlink_metadata().is_ok() {
            target.as_mut_os_string().push(".before-errand");
        }
        move_to_free_path(&self.old_file(number), &target)
    }

    fn sync_folders(&self, steps: &[Step]) -> Result<()> {
        let folders: BTreeSet<_> = steps.iter().map(|step| files::split(step.path()).0).collect();
        for folder in folders {
            let folder = files::at(&self.project, folder);
            if folder.is_dir() {
                sync(&folder)?;
            }
        }
        Ok(())
    }
}

pub fn sync(path: &Path) -> Result<()> {
    File::open(path).and_then(|file| file.sync_all()).cannot_at("write", path)
}

/// Never replaces what the user has made there meanwhile.
fn move_to_free_path(from: &Path, to: &Path) -> io::Result<()> {
    let mut file = tempfile::TempPath::try_from_path(from)?;
    file.disable_cleanup(true);
    file.persist_noclobber(to).map_err(|error| error.error)
}
