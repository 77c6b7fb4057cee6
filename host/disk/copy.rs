//! Copies many of the user's files at once.
//!
//! `io::copy` uses `copy_file_range`, which makes a reflink where the file system has them. A hard
//! link would be as cheap, but a write to it would reach the user's file.

use std::io;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use walkdir::DirEntry;

use super::files;
use crate::base::error::{IoContext, Result};

/// Copies each entry to the path beside it. A folder must come before what is in it.
pub fn copy_entries(entries: impl Iterator<Item = (DirEntry, PathBuf)>) -> Result<()> {
    let copy =
        |(entry, to): &(DirEntry, PathBuf)| copy_entry(entry, to).cannot_at("copy", entry.path());
    let mut rest = Vec::new();
    for pair in entries {
        if pair.0.file_type().is_dir() {
            copy(&pair)?;
        } else {
            rest.push(pair);
        }
    }
    // Threads take longer to start than a few files take to copy.
    if rest.len() < 200 {
        rest.iter().try_for_each(copy)
    } else {
        rest.par_iter().try_for_each(copy)
    }
}

/// What has gone meanwhile, cannot be read or is there already is passed over.
fn copy_entry(entry: &DirEntry, to: &Path) -> io::Result<()> {
    let copied = entry.path().symlink_metadata().and_then(|found| match found.file_type() {
        kind if kind.is_dir() != entry.file_type().is_dir() => Ok(()),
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
