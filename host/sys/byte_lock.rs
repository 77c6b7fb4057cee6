//! Locks on single bytes of a file. Each belongs to one opening of the file, and ends when that closes.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

/// Returns false if another opening holds it.
pub fn try_lock(file: &File, byte: i64) -> io::Result<bool> {
    match control(file, libc::F_OFD_SETLK, byte) {
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(false),
        outcome => outcome.map(|_| true),
    }
}

pub fn is_locked(file: &File, byte: i64) -> io::Result<bool> {
    Ok(i32::from(control(file, libc::F_OFD_GETLK, byte)?.l_type) != libc::F_UNLCK)
}

fn control(file: &File, command: i32, byte: i64) -> io::Result<libc::flock> {
    let mut range =
        libc::flock { l_type: libc::F_WRLCK as _, l_whence: 0, l_start: byte, l_len: 1, l_pid: 0 };
    // SAFETY: the descriptor is open, and `range` outlives the call.
    match unsafe { libc::fcntl(file.as_raw_fd(), command, &raw mut range) } {
        0 => Ok(range),
        _ => Err(io::Error::last_os_error()),
    }
}
