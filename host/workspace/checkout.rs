//! A folder of tracked files, with an index of exactly what is in it.

use std::collections::BTreeSet;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use bstr::BString;

use super::moved_out::{self, MovedOut};
use super::{read_json, write_json};
use crate::base::error::{IoContext, Result};
use crate::disk::{files, private};
use crate::git::Mode;
use crate::git::index::{self, Entry, Stat};
use crate::sys::overlay;

pub struct Checkout {
    folder: PathBuf,
    /// Sorted, with those of submodules among them. One whose `stat` is zero has no file yet.
    pub entries: Vec<Entry>,
    moved_out: Option<MovedOut>,
}

pub fn files_in(checkout: &Path) -> PathBuf {
    checkout.join("files")
}

/// The folders that `entries` need, each after the one that holds it.
pub fn folders_for(entries: &[Entry]) -> BTreeSet<&[u8]> {
    let mut folders = BTreeSet::new();
    let mut last: &[u8] = b"";
    for entry in entries.iter().filter(|entry| !entry.is_omitted) {
        let folder = files::split(&entry.path).0;
        if folder != last {
            folders.extend(files::folders_of(&entry.path));
            last = folder;
        }
        if entry.object.mode == Mode::Submodule {
            folders.insert(&entry.path[..]);
        }
    }
    folders
}

impl Checkout {
    pub fn create(folder: &Path) -> Result<Self> {
        private::create_dir(folder)?;
        fs::create_dir(files_in(folder)).cannot_at("create", folder)?;
        Ok(Self { folder: folder.into(), entries: Vec::new(), moved_out: None })
    }

    pub fn open(folder: &Path) -> Result<Self> {
        let hash = read_json(&folder.join("hash.json"))?;
        let entries = index::read(&folder.join("index"), hash)?;
        Ok(Self { folder: folder.into(), entries, moved_out: None })
    }

    /// One that [`Self::close`] left.
    pub fn open_spare(folder: &Path) -> Result<Self> {
        let mut checkout = Self::open(folder)?;
        let list = folder.join("gone.json");
        checkout.forget(&read_json::<Vec<BString>>(&list)?);
        fs::remove_file(&list).cannot_at("remove", &list)?;
        Ok(checkout)
    }

    /// Makes it a spare. It holds nothing but its entries, of which those at `gone` have no file.
    pub fn close(self, gone: &[BString]) -> Result<PathBuf> {
        for folder in folders_for(&self.entries).into_iter().chain([&b""[..]]) {
            // A command can set them, and an overlay does. The next task must not inherit them.
            overlay::remove_attributes(&files::at(&self.files(), folder));
        }
        if self.moved_out.is_some() {
            moved_out::bring_back(&files_in(&self.folder))?;
        }
        write_json(&self.folder.join("gone.json"), &gone)?;
        Ok(self.folder)
    }

    pub fn files(&self) -> PathBuf {
        self.moved_out.as_ref().map_or_else(|| files_in(&self.folder), |moved| moved.path.clone())
    }

    /// For commands that cannot have it mounted at the project's path.
    pub fn move_out(&mut self) {
        self.moved_out = MovedOut::from(&files_in(&self.folder));
    }

    pub fn entry(&self, path: &[u8]) -> Option<&Entry> {
        index::find(&self.entries, path)
    }

    /// Notes that these entries have no file.
    pub fn forget(&mut self, paths: &[BString]) {
        for path in paths {
            if let Ok(at) = self.entries.binary_search_by(|entry| entry.path.cmp(path)) {
                self.entries[at].stat = Stat::default();
            }
        }
    }

    /// Keeps the files that `wanted` has too, removes the others, and makes the folders.
    pub fn arrange(&mut self, mut wanted: Vec<Entry>) -> Result<()> {
        let root = self.files();
        let mut candidates = wanted.iter_mut().peekable();
        for old in self.entries.iter().filter(|old| old.stat != Stat::default()) {
            while candidates.next_if(|new| new.path < old.path).is_some() {}
            match candidates.next_if(|new| new.path == old.path) {
                Some(new) if new.object == old.object && !new.is_omitted => new.stat = old.stat,
                _ => private::remove_tree(&files::at(&root, &old.path))?,
            }
        }
        let folders = folders_for(&wanted);
        for folder in
            folders_for(&self.entries).iter().rev().filter(|folder| !folders.contains(*folder))
        {
            private::remove_tree(&files::at(&root, folder))?;
        }
        for folder in folders {
            let path = files::at(&root, folder);
            match fs::create_dir(&path) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                made => made.cannot_at("create", &path)?,
            }
        }
        self.entries = wanted;
        Ok(())
    }

    pub fn write_index(&self, hash: gix_hash::Kind) -> Result<()> {
        let kind = self.folder.join("hash.json");
        if read_json(&kind).ok() != Some(hash) {
            write_json(&kind, &hash)?;
        }
        // ext4 would flush a file that is written over.
        let path = self.folder.join("index");
        private::remove_tree(&path)?;
        index::write(&path, &self.entries, 0, None, hash)
    }
}
