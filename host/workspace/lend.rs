//! Lends a workspace what the user's git ignores: dependencies, build outputs and generated files.
//!
//! What is small is copied. What is large shows through from the user's tree, under an overlay that
//! takes every write.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use bstr::{BString, ByteSlice};
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::Project;
use super::checkout::Checkout;
use crate::base::error::{IoContext, Result};
use crate::disk::files::{self, Moment};
use crate::disk::hidden::{Hidden, may_hold_secrets};
use crate::git::holds_credentials;

/// The most that is copied of one file or folder, and of all together.
const EACH: Size = Size { files: 256, bytes: 4 << 20 };
const IN_ALL: Size = Size { files: 10_000, bytes: 128 << 20 };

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

#[derive(Clone, Copy, Default)]
struct Size {
    files: u64,
    bytes: u64,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Lent {
    copied: Vec<BString>,
    /// Without mounts these are absent.
    pub overlaid: Vec<BString>,
    pub withheld: Vec<BString>,
}

/// One file or folder in something lent.
pub struct Item {
    pub path: BString,
    pub is_concealed: bool,
    entry: walkdir::DirEntry,
}

impl Item {
    pub fn has_changed_since(&self, moment: Moment) -> bool {
        self.entry.metadata().is_ok_and(|found| files::has_changed_since(&found, moment))
    }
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
            let has_a_folder =
                files::look(&root, files::split(path).0).is_some_and(|folder| folder.is_dir());
            let is_taken = checkout.entry(path).is_some()
                || (!found.is_dir() && files::look(&root, path).is_some());
            if is_concealed(&project.root, &project.hidden, path, found.is_dir()) {
                lent.withheld.push(path.clone());
            } else if has_a_folder && !is_taken {
                if to_copy.contains(path) || is_better_copied(project, path, &mut used) {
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
        self.overlaid.iter().try_for_each(|path| copy(project, checkout, path))?;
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
        let overlaid = self.overlaid.iter().filter(|_| project.can_mount);
        overlaid.filter(has_changed).cloned().collect()
    }
}

/// Whether `path` is one of the sorted `paths`, or lies in one.
pub fn is_among(paths: &[BString], path: &[u8]) -> bool {
    let mut candidates = files::folders_of(path).chain([path]);
    candidates
        .any(|candidate| paths.binary_search_by(|known| known.as_bytes().cmp(candidate)).is_ok())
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
fn is_concealed(project: &Path, hidden: &Hidden, path: &[u8], is_folder: bool) -> bool {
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

/// A folder that holds something overlaid cannot be renamed, so what is small is copied instead.
fn is_better_copied(project: &Project, path: &[u8], used: &mut Size) -> bool {
    let owner = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
    let mut size = Size::default();
    for found in walk(&project.root, &project.hidden, path, true)
        .filter_map(|item| item.entry.metadata().ok())
    {
        // An overlay in a user namespace cannot take a write to a file of another owner or group.
        if project.can_mount && (found.uid(), found.gid()) != owner {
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
    for item in walk(&project.root, &project.hidden, path, true).filter(|item| !item.is_concealed) {
        // A tracked file may not have been written yet, and then must still keep its path.
        let mut places = files::folders_of(&item.path).chain([&item.path[..]]);
        let is_tracked =
            places.any(|place| place.len() > path.len() && checkout.entry(place).is_some());
        if !is_tracked && files::obstacle(&root, &item.path).is_none() {
            copy_item(&item.entry, &files::at(&root, &item.path))
                .cannot_at("copy", item.entry.path())?;
        }
    }
    Ok(())
}

/// What has gone meanwhile, cannot be read or is there already is passed over.
fn copy_item(entry: &walkdir::DirEntry, to: &Path) -> io::Result<()> {
    let copied = entry.path().symlink_metadata().and_then(|found| match found.file_type() {
        kind if kind.is_dir() => std::fs::create_dir(to),
        kind if kind.is_file() || kind.is_symlink() => {
            files::copy(entry.path(), &found, to).map(drop)
        }
        _ => Ok(()),
    });
    match copied.as_ref().map_err(io::Error::kind) {
        Err(
            io::ErrorKind::NotFound
            | io::ErrorKind::PermissionDenied
            | io::ErrorKind::AlreadyExists,
        ) => Ok(()),
        _ => copied,
    }
}
