//! The marks that an overlay file system reads in its layers.

use std::io;
use std::path::Path;

use rustix::fs::{CWD, FileType, Mode};

/// Hides the file of this name in the layers below. To an overlay, that is the device 0:0.
pub fn make_whiteout(path: &Path) -> io::Result<()> {
    Ok(rustix::fs::mknodat(CWD, path, FileType::CharacterDevice, Mode::empty(), 0)?)
}

/// Removes a folder's extended attributes. One that an overlay sets hides all that lies below it.
pub fn remove_attributes(folder: &Path) {
    let mut names = Vec::with_capacity(1 << 16);
    // A file system without attributes has none to remove.
    let _ = rustix::fs::llistxattr(folder, rustix::buffer::spare_capacity(&mut names));
    for name in names.split(|&byte| byte == 0).filter(|name| !name.is_empty()) {
        // A security label stays.
        let _ = rustix::fs::lremovexattr(folder, name);
    }
}
