//! Paths below a folder whose contents someone else chose. No link is ever followed.
//!
//! A relative path is bytes, as git has it, with `/` between its names.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use bstr::{BString, ByteSlice};
use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, UTIME_OMIT};

use crate::sys::{file_clock, no_follow};

pub fn at(root: &Path, path: &[u8]) -> PathBuf {
    if path.is_empty() { root.into() } else { root.join(path.to_path_lossy()) }
}

/// `path` as it lies below `root`.
pub fn relative(root: &Path, path: &Path) -> Option<BString> {
    Some(path.strip_prefix(root).ok()?.as_os_str().as_encoded_bytes().into())
}

pub fn join(folder: &[u8], name: &[u8]) -> BString {
    if folder.is_empty() { name.into() } else { [folder, b"/", name].concat().into() }
}

/// The folders that lead to `path`, topmost first.
pub fn folders_of(path: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    memchr::memchr_iter(b'/', path).map(|slash| &path[..slash])
}

/// The folder that holds `path`, and its own name.
pub fn split(path: &[u8]) -> (&[u8], &[u8]) {
    path.rsplit_once_str("/").unwrap_or((b"", path))
}

/// Whether `path` is `folder`, or lies in it.
pub fn is_within(path: &[u8], folder: &[u8]) -> bool {
    path.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest[0] == b'/')
}

/// A file or link that stands where `path` needs a folder.
pub fn obstacle<'a>(root: &Path, path: &'a [u8]) -> Option<&'a [u8]> {
    folders_of(path)
        .find(|folder| at(root, folder).symlink_metadata().is_ok_and(|found| !found.is_dir()))
}

/// What is at `path`, unless it lies behind a link.
pub fn look(root: &Path, path: &[u8]) -> Option<Metadata> {
    let found = at(root, path).symlink_metadata().ok()?;
    obstacle(root, path).is_none().then_some(found)
}

/// Whether there is a folder at `path`, and not a link to one.
pub fn is_folder(root: &Path, path: &[u8]) -> bool {
    look(root, path).is_some_and(|found| found.is_dir())
}

/// Makes a folder, in place of any file or link of that name.
pub fn force_folder(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => Ok(()),
        Ok(_) => fs::remove_file(path).and_then(|()| fs::create_dir(path)),
        Err(_) => fs::create_dir(path),
    }
}

/// Makes the folders that lead to `path`, and returns where it goes.
pub fn make_way(root: &Path, path: &[u8]) -> io::Result<PathBuf> {
    for folder in folders_of(path) {
        force_folder(&at(root, folder))?;
    }
    Ok(at(root, path))
}

/// Removes the folders that lead to `path`, from the innermost, as far as they are empty.
pub fn remove_empty_folders(root: &Path, path: &[u8]) {
    for folder in folders_of(path).rev() {
        if look(root, folder).is_some() && fs::remove_dir(at(root, folder)).is_err() {
            break;
        }
    }
}

/// What is in a folder. One that cannot be read has nothing.
pub fn entries_in(folder: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

/// All that can be read at and below `path`.
pub fn walk(root: &Path, path: &[u8]) -> impl Iterator<Item = walkdir::DirEntry> + use<> {
    walkdir::WalkDir::new(at(root, path)).follow_root_links(false).into_iter().flatten()
}

/// Copies a file or link to a path that is free, with its permissions and modification time.
/// Returns the state that the original is in afterwards.
pub fn copy(from: &Path, found: &Metadata, to: &Path) -> io::Result<Metadata> {
    if found.is_symlink() {
        std::os::unix::fs::symlink(fs::read_link(from)?, to)?;
        set_time(to, found.mtime(), found.mtime_nsec())?;
        return from.symlink_metadata();
    }
    let mut original = no_follow::open_file(from)?;
    let mut copy = File::options().write(true).create_new(true).mode(0o600).open(to)?;
    io::copy(&mut original, &mut copy)?;
    copy.set_permissions(PermissionsExt::from_mode(found.mode() & 0o777))?;
    copy.set_modified(found.modified()?)?;
    original.metadata()
}

/// Sets the modification time of a file, or of a link itself.
pub fn set_time(path: &Path, seconds: i64, nanoseconds: i64) -> io::Result<()> {
    let times = Timestamps {
        last_access: Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT },
        last_modification: Timespec { tv_sec: seconds, tv_nsec: nanoseconds },
    };
    Ok(rustix::fs::utimensat(CWD, path, &times, AtFlags::SYMLINK_NOFOLLOW)?)
}

/// A moment on the clock that the kernel stamps files with, as seconds and nanoseconds.
pub type Moment = (i64, i64);

/// No file that changes from now on gets an earlier time.
pub fn now() -> Moment {
    file_clock::now()
}

/// Waits a few milliseconds, for a moment that is later than the time of any file changed so far.
pub async fn next_moment() -> Moment {
    let exact = jiff::Timestamp::now();
    outwait((exact.as_second(), exact.subsec_nanosecond().into())).await;
    now()
}

/// For tools that tell two versions of a file apart only by the second.
pub async fn outwait_this_second() {
    outwait((jiff::Timestamp::now().as_second(), 999_999_999)).await;
}

async fn outwait(moment: Moment) {
    // A clock that is set back is not waited for.
    while now() <= moment && moment.0 - now().0 <= 1 {
        tokio::time::sleep(std::time::Duration::from_millis(2)).await;
    }
}

pub fn modified(file: &Metadata) -> Moment {
    (file.mtime(), file.mtime_nsec())
}

pub fn has_changed_since(file: &Metadata, moment: Moment) -> bool {
    (file.ctime(), file.ctime_nsec()) >= moment
}

/// A few of `paths`, for a message.
pub fn list(paths: &[impl AsRef<[u8]>]) -> String {
    const SHOWN: usize = 10;
    let names: Vec<_> = paths.iter().take(SHOWN).map(|path| path.as_ref().to_str_lossy()).collect();
    let shown = crate::base::text::one_line(&names.join(", "), 500);
    match paths.len().saturating_sub(SHOWN) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}
