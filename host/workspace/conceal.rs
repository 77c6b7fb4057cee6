//! Which of the user's untracked files a run may see.

use std::path::{Path, PathBuf};

use bstr::{BString, ByteSlice};
use walkdir::WalkDir;

use crate::disk::files::{self, Moment};
use crate::disk::hidden::{Hidden, may_hold_secrets};
use crate::git::holds_credentials;

/// What a package manager put in these is public, and its `.pem` files are needed.
const PACKAGE_FOLDERS: &[&[u8]] =
    &[b"node_modules", b"site-packages", b"dist-packages", b"vendor", b"deps", b"_deps", b".pixi"];

/// What git needs to read a repository. Beside these, tools such as git-crypt keep their keys.
const GIT_PARTS: &[&[u8]] = &[
    b"HEAD",
    b"commondir",
    b"config",
    b"gitdir",
    b"index",
    b"info",
    b"logs",
    b"modules",
    b"objects",
    b"packed-refs",
    b"refs",
    b"reftable",
    b"shallow",
    b"worktrees",
];

/// One file or folder in something lent.
pub struct Item {
    pub path: BString,
    pub is_concealed: bool,
    pub entry: walkdir::DirEntry,
}

impl Item {
    pub fn has_changed_since(&self, moment: Moment) -> bool {
        self.entry.metadata().is_ok_and(|found| files::has_changed_since(&found, moment))
    }
}

/// Everything at and below `path` in the user's tree, without the contents of what is concealed.
pub fn walk<'a>(
    project: &'a Path,
    hidden: &'a Hidden,
    path: &[u8],
    enters_packages: bool,
) -> impl Iterator<Item = Item> + use<'a> {
    let mut entries = WalkDir::new(files::at(project, path)).follow_root_links(false).into_iter();
    std::iter::from_fn(move || {
        let entry = entries.find_map(Result::ok)?;
        let path = files::relative(project, entry.path())?;
        let is_folder = entry.file_type().is_dir();
        let is_concealed = is_concealed(project, hidden, &path, is_folder);
        let is_package = PACKAGE_FOLDERS.contains(&files::split(files::split(&path).0).1);
        if is_folder && (is_concealed || (is_package && !enters_packages)) {
            entries.skip_current_dir();
        }
        Some(Item { path, is_concealed, entry })
    })
}

/// What a run may not see of a folder that it reads as it is, and what each such name leads to.
pub fn concealed_in(project: &Path, hidden: &Hidden) -> Vec<PathBuf> {
    let concealed = walk(project, hidden, b"", false).filter(|item| item.is_concealed);
    concealed
        .flat_map(|item| [crate::disk::home::resolve(item.entry.path()), item.entry.into_path()])
        .collect()
}

/// The rule for untracked files, with what is needed to build left open.
pub fn is_concealed(project: &Path, hidden: &Hidden, path: &[u8], is_folder: bool) -> bool {
    let (folder, name) = files::split(path);
    if hidden.covers(path, is_folder) {
        return true;
    } else if is_git_dir(project, folder) && !GIT_PARTS.contains(&name) {
        return !name.starts_with(b"sharedindex.");
    } else if name == b"config" {
        let is_of_a_repository = files::at(project, folder).join("HEAD").is_file();
        return is_of_a_repository && holds_credentials(&files::at(project, path));
    }
    // Build tools ask git about the dependencies that they cloned.
    if name == b".git" || !may_hold_secrets(name) {
        return false;
    }
    let is_in_package = folder.rsplit_str("/").skip(1).any(|name| PACKAGE_FOLDERS.contains(&name));
    // `.env` is also a usual name for a virtual environment.
    let is_environment = is_folder && files::at(project, path).join("pyvenv.cfg").is_file();
    !is_in_package && !is_environment
}

fn is_git_dir(project: &Path, folder: &[u8]) -> bool {
    files::split(folder).1 == b".git"
        || (folder.contains_str(".git/modules/")
            && files::at(project, folder).join("objects").is_dir())
}
