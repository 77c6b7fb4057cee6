//! Reads a log in blocks of whole lines, so that memory does not grow with it.

use errand_sdk::{Result, Source};

const BLOCK_BYTES: u32 = 256 * 1024;

/// A [`Source`], or bytes in a test.
pub trait Log {
    fn size(&self) -> u64;
    fn read(&self, offset: u64, max: u32) -> Result<Vec<u8>>;
}

impl Log for Source {
    fn size(&self) -> u64 {
        self.size()
    }

    fn read(&self, offset: u64, max: u32) -> Result<Vec<u8>> {
        self.read(offset, max)
    }
}

#[cfg(test)]
impl Log for String {
    fn size(&self) -> u64 {
        self.len() as u64
    }

    fn read(&self, offset: u64, max: u32) -> Result<Vec<u8>> {
        Ok(self.as_bytes()[offset as usize..].iter().take(max as usize).copied().collect())
    }
}

#[derive(Clone, Copy)]
pub struct Position {
    pub offset: u64,
    /// Counted from 1, as editors do.
    pub line: u64,
}

impl Position {
    pub const START: Self = Self { offset: 0, line: 1 };
}

/// Whole lines, but for a line longer than a block, which comes in several.
pub struct Block {
    pub start: Position,
    pub end: Position,
    pub bytes: Vec<u8>,
}

/// `None` at the end of the log.
pub fn block_at(log: &impl Log, start: Position) -> Result<Option<Block>> {
    let mut bytes = log.read(start.offset, BLOCK_BYTES)?;
    if start.offset + (bytes.len() as u64) < log.size()
        && let Some(newline) = memchr::memrchr(b'\n', &bytes)
    {
        bytes.truncate(newline + 1);
    }
    let end =
        Position { offset: start.offset + bytes.len() as u64, line: start.line + breaks(&bytes) };
    Ok((!bytes.is_empty()).then_some(Block { start, end, bytes }))
}

pub fn breaks(bytes: &[u8]) -> u64 {
    bytecount::count(bytes, b'\n') as u64
}
