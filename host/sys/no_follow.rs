//! Opens files and folders that another process may swap for a link or a pipe at any moment.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};

const FOLDER: OFlags =
    OFlags::PATH.union(OFlags::DIRECTORY).union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);

/// Opens a file to read. It fails on a link, and does not wait on a pipe.
pub fn open_file(path: &Path) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    Ok(rustix::fs::open(path, flags, Mode::empty())?.into())
}

/// Whether an error means that the path no longer holds the kind of file that was expected.
pub fn is_gone(error: &io::Error) -> bool {
    // The last three come from opening a link, opening a socket, and asking a file where it leads.
    matches!(
        error.raw_os_error(),
        Some(libc::ENOENT | libc::ENOTDIR | libc::ELOOP | libc::ENXIO | libc::EINVAL)
    )
}

/// A folder that stays the same one, whatever is renamed or put in its place.
pub struct PinnedFolder(OwnedFd);

impl PinnedFolder {
    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Self(rustix::fs::open(path, FOLDER, Mode::empty())?))
    }

    /// The folder at the relative `path`. It fails if any name on the way is a link.
    pub fn below(&self, path: &[u8]) -> io::Result<Self> {
        let mut folder = self.0.try_clone()?;
        for name in path.split(|&byte| byte == b'/').filter(|name| !name.is_empty()) {
            if name == b".." {
                return Err(io::ErrorKind::InvalidInput.into());
            }
            folder = rustix::fs::openat(&folder, name, FOLDER, Mode::empty())?;
        }
        Ok(Self(folder))
    }

    /// A path that leads to it in this process, until it is dropped.
    pub fn path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.0.as_raw_fd()).into()
    }
}

/// Whether the open failed because a link, or a file, stood on the way.
pub fn is_link_refusal(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::ELOOP | libc::ENOTDIR))
}
