//! Named pipes, which is how errand's processes wake and call one another.

use std::fs::File;

use std::path::Path;

use rustix::fs::{CWD, Mode, OFlags};
use rustix::io::Errno;
use tokio::net::unix::pipe;

use crate::base::error::{IoContext, Result};

/// Makes a private FIFO and holds both ends, so that it stays open as others come and go.
pub fn create(path: &Path) -> Result<File> {
    rustix::fs::mkfifoat(CWD, path, Mode::RUSR | Mode::WUSR).cannot_at("create", path)?;
    open(path, OFlags::RDWR).cannot_at("open", path)
}

pub fn listen(path: &Path) -> Result<pipe::Receiver> {
    pipe::Receiver::from_file_unchecked(create(path)?).cannot_at("listen on", path)
}

/// Never blocks. Opening to write fails with `NXIO` if nothing is reading.
pub fn open(path: &Path, access: OFlags) -> Result<File, Errno> {
    rustix::fs::open(path, access | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())
        .map(File::from)
}

/// Wakes a FIFO's reader. One whose FIFO is full is already due to wake.
pub fn knock(path: &Path) -> Result<(), Errno> {
    match rustix::io::write(open(path, OFlags::WRONLY)?, b"\n") {
        Ok(_) | Err(Errno::AGAIN) => {}
        Err(error) => tracing::debug!("cannot wake the reader of {}: {error}", path.display()),
    }
    Ok(())
}

/// Makes room for 1 MiB, in place of the usual 64 KiB.
pub fn enlarge(fifo: &File) -> Result<usize, Errno> {
    rustix::pipe::fcntl_setpipe_size(fifo, 1 << 20)
}
