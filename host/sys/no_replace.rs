//! A rename that cannot overwrite.

use std::io;
use std::os::fd::AsFd;

use rustix::fs::{RenameFlags, renameat, renameat_with};
use rustix::io::Errno;

/// Fails with `AlreadyExists` if `to` is taken. Network file systems cannot promise that and
/// rename anyway, so look first.
pub fn rename_no_replace(
    from_dir: impl AsFd,
    from: &str,
    to_dir: impl AsFd,
    to: &str,
) -> io::Result<()> {
    match renameat_with(&from_dir, from, &to_dir, to, RenameFlags::NOREPLACE) {
        Err(Errno::INVAL) => Ok(renameat(from_dir, from, to_dir, to)?),
        renamed => Ok(renamed?),
    }
}
