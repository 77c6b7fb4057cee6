//! Moves or copies some paths from one folder to another, over whatever is there. No link is followed.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::{fs, io};

use bstr::BString;
use walkdir::{DirEntry, WalkDir};

use crate::base::error::{IoContext, Result};
use crate::disk::{files, private};

pub fn move_all(paths: &[BString], from: &Path, to: &Path) -> Result<()> {
    for path in paths {
        let Some(found) = files::look(from, path) else { continue };
        let source = files::at(from, path);
        let target = files::make_way(to, path).cannot_at("move", &source)?;
        private::remove_tree(&target)?;
        if found.is_dir() && found.permissions().mode() & 0o200 == 0 {
            // A folder can only get another parent if it can be written to.
            fs::set_permissions(&source, PermissionsExt::from_mode(0o755))
                .cannot_at("move", &source)?;
        }
        fs::rename(&source, target).cannot_at("move", &source)?;
    }
    Ok(())
}

pub fn copy_all(paths: &[BString], from: &Path, to: &Path) -> Result<()> {
    for path in paths.iter().filter(|path| files::look(from, path).is_some()) {
        for entry in WalkDir::new(files::at(from, path)).follow_root_links(false) {
            let entry = entry.cannot_at("read", from)?;
            copy_entry(&entry, from, to).cannot_at("copy", entry.path())?;
        }
    }
    Ok(())
}

fn copy_entry(entry: &DirEntry, from: &Path, to: &Path) -> io::Result<()> {
    let target = files::make_way(to, &files::relative(from, entry.path()).unwrap_or_default())?;
    if entry.file_type().is_dir() {
        files::force_folder(&target)?;
    } else if entry.file_type().is_file() || entry.path_is_symlink() {
        private::remove_tree(&target).map_err(io::Error::other)?;
        files::copy(entry.path(), &entry.metadata()?, &target)?;
    }
    Ok(())
}
