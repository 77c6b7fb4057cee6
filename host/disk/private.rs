//! Files and folders that only their owner can open. All of errand's state is made here.

use std::fs::{DirBuilder, File, OpenOptions, Permissions};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use crate::base::error::{IoContext, Result};
use crate::base::logging::OrLog;

pub fn create_dir(path: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).cannot_at("create", path)
}

/// Opens a file for reading and writing, and creates it if it is missing.
pub fn open(path: &Path) -> Result<File> {
    let mut options = OpenOptions::new();
    options.read(true).write(true).create(true).truncate(false).mode(0o600);
    options.open(path).cannot_at("open", path)
}

/// Opens a file so that every write goes to its end, and creates it if it is missing.
pub fn append(path: &Path) -> Result<File> {
    OpenOptions::new().append(true).create(true).mode(0o600).open(path).cannot_at("open", path)
}

/// Writes a file that did not exist before.
pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    open(path)?.write_all(bytes).cannot_at("write", path)
}

/// Replaces a file in one step, so that a reader or a crash sees the old bytes or the new.
pub fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    create_dir(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder).cannot_at("write in", folder)?;
    file.write_all(bytes).and_then(|()| file.as_file().sync_all()).cannot_at("write", path)?;
    file.persist(path).map(drop).cannot_at("write", path)
}

/// Removes a file or a folder, even one that a tool made read-only. No link is followed.
pub fn remove_tree(path: &Path) -> Result<()> {
    let removed = match path.symlink_metadata() {
        Err(_) => Ok(()),
        Ok(found) if !found.is_dir() => std::fs::remove_file(path),
        Ok(_) => std::fs::remove_dir_all(path).or_else(|_| {
            make_folders_writable(path);
            std::fs::remove_dir_all(path)
        }),
    };
    removed.cannot_at("remove", path)
}

fn make_folders_writable(folder: &Path) {
    std::fs::set_permissions(folder, Permissions::from_mode(0o700))
        .or_log("make a folder writable");
    for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            make_folders_writable(&entry.path());
        }
    }
}

/// Holds a folder against other errand processes until the result is dropped.
pub fn lock_dir(path: &Path) -> Result<File> {
    File::open(path).and_then(|dir| dir.lock().map(|()| dir)).cannot_at("lock", path)
}

/// Creates a folder that is removed again when the result is dropped, unless that is kept.
pub fn create_temporary_dir(path: &Path) -> Result<tempfile::TempDir> {
    let parent = path.parent().unwrap_or(path);
    create_dir(parent)?;
    tempfile::Builder::new()
        .prefix(path.file_name().unwrap_or_default())
        .rand_bytes(0)
        .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700))
        .tempdir_in(parent)
        .cannot_at("create", path)
}
