//! Copies and compares the files of a merge, and gives them the same line ends.

use std::fs;
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use bstr::ByteSlice;

use crate::base::error::{IoContext, Result};

/// Larger files are not merged, since that takes them all into memory.
pub const MAX_MERGED_BYTES: u64 = 256 << 20;

/// A copy that is dated now, so that it is built again.
pub fn copy_afresh(from: &Path, mode: u32, to: &Path) -> io::Result<()> {
    if from.is_symlink() {
        return std::os::unix::fs::symlink(fs::read_link(from)?, to);
    }
    let mut copy = fs::File::options().write(true).create_new(true).mode(mode).open(to)?;
    io::copy(&mut fs::File::open(from)?, &mut copy).map(drop)
}

/// Git stores LF for a text file that the user saves with CRLF, and may give it back as either.
pub fn match_line_ends(ours: &Path, base: &Path, theirs: &Path) -> io::Result<()> {
    let Some(users) = read_if_mergeable(ours)? else { return Ok(()) };
    let Some(common) = read_if_mergeable(base)? else { return Ok(()) };
    let Some((from, to)) = differing_line_ends(&common, &users) else { return Ok(()) };
    fs::write(base, common.replace(from, to))?;
    match read_if_mergeable(theirs)? {
        Some(agents) if line_end(&agents) == Some(from) => {
            fs::write(theirs, agents.replace(from, to))
        }
        _ => Ok(()),
    }
}

pub fn read_if_mergeable(path: &Path) -> io::Result<Option<Vec<u8>>> {
    match path.symlink_metadata() {
        Ok(found) if found.is_file() && found.len() <= MAX_MERGED_BYTES => fs::read(path).map(Some),
        _ => Ok(None),
    }
}

/// The line end of each of two texts, if each has only one kind and they are not the same.
pub fn differing_line_ends(one: &[u8], other: &[u8]) -> Option<(&'static str, &'static str)> {
    line_end(one).zip(line_end(other)).filter(|(first, second)| first != second)
}

/// The line end of a text that has only one kind.
pub fn line_end(text: &[u8]) -> Option<&'static str> {
    let lines = text.find_iter("\n").count();
    match text.find_iter("\r\n").count() {
        _ if lines == 0 || text.contains(&0) => None,
        0 => Some("\n"),
        with_return => (with_return == lines).then_some("\r\n"),
    }
}

/// Whether two files have the same bytes, or two links the same target.
pub fn is_same(one: &Path, other: &Path) -> Result<bool> {
    let compare = || {
        let first = one.symlink_metadata()?;
        let second = other.symlink_metadata()?;
        if first.is_symlink() && second.is_symlink() {
            return Ok(one.read_link()? == other.read_link()?);
        } else if !first.is_file() || !second.is_file() || first.len() != second.len() {
            return Ok(false);
        }
        let mut first = BufReader::new(fs::File::open(one)?);
        let mut second = BufReader::new(fs::File::open(other)?);
        loop {
            let left = first.fill_buf()?;
            let right = second.fill_buf()?;
            let length = left.len().min(right.len());
            if length == 0 || left[..length] != right[..length] {
                return io::Result::Ok(left.is_empty() && right.is_empty());
            }
            first.consume(length);
            second.consume(length);
        }
    };
    compare().cannot_at("read", one)
}
