//! Reads a part a piece at a time, so that memory does not grow with it.

use errand_sdk::{Result, Source};

/// A multiple of three, so that pieces of base64 join without padding.
pub const PIECE_BYTES: u64 = 3 * 16 * 1024;

/// Up to `max` bytes at `offset`; fewer only at the end of the source.
pub fn bytes_at(body: &Source, offset: u64, max: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    while (bytes.len() as u64) < max {
        let more = body.read(offset + bytes.len() as u64, (max - bytes.len() as u64) as u32)?;
        if more.is_empty() {
            break;
        }
        bytes.extend(more);
    }
    Ok(bytes)
}

/// The next piece of text before `end`, in whole lines where it can be. Empty if none fits.
pub fn text_at(body: &Source, offset: u64, end: u64) -> Result<Vec<u8>> {
    let mut bytes = bytes_at(body, offset, PIECE_BYTES.min(end - offset))?;
    if offset + (bytes.len() as u64) < body.size() {
        bytes.truncate(clean_end(&bytes));
    }
    Ok(bytes)
}

/// After the last line, or else after the last whole character.
fn clean_end(bytes: &[u8]) -> usize {
    if let Some(newline) = bytes.iter().rposition(|&byte| byte == b'\n') {
        return newline + 1;
    }
    bytes.len() - bytes.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_piece_ends_at_a_line_or_a_character() {
        assert_eq!(clean_end(b"a\nb\nc"), 4);
        assert_eq!(clean_end(&"a€".as_bytes()[..3]), 1);
        assert_eq!(clean_end("a€".as_bytes()), 4);
    }
}
