//! How Linux answers an open that may follow no link.

use std::io;

/// Whether the open failed because a link, or a file, stood on the way.
pub fn is_link_refusal(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::ELOOP | libc::ENOTDIR))
}
