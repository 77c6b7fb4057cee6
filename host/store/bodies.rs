//! The bytes of parts. Small ones are in the database, and large ones are files beside it.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rusqlite::Row;

use super::{Store, Survives};
use crate::base::error::{Code, IoContext, Result};
use crate::base::logging::OrLog;
use crate::disk::private;
use crate::model::{self, Artifact, Body};

const FOLDER: &str = "bodies";
pub const MAX_INLINE_BYTES: u64 = 64 * 1024;
/// Documents are never appended to, so larger ones can stay in the database.
const MAX_INLINE_DOCUMENT_BYTES: usize = 192 * 1024;

/// Bytes that can be read from any offset, without holding a large file in memory.
#[derive(Clone)]
pub enum Content {
    Bytes(Arc<[u8]>),
    File { file: Arc<File>, start: u64, size: u64 },
}

impl Content {
    pub fn of_file(file: File, size: u64) -> Self {
        Self::File { file: Arc::new(file), start: 0, size }
    }

    pub fn size(&self) -> u64 {
        match self {
            Self::Bytes(bytes) => bytes.len() as u64,
            Self::File { size, .. } => *size,
        }
    }

    /// Up to `length` bytes from `offset`; fewer only at the end.
    pub fn read(&self, offset: u64, length: u64) -> io::Result<Vec<u8>> {
        let (offset, length) = self.clamp(offset, length);
        match self {
            Self::Bytes(bytes) => Ok(bytes[offset as usize..][..length as usize].to_vec()),
            Self::File { file, start, .. } => {
                let mut bytes = vec![0; length as usize];
                file.read_exact_at(&mut bytes, start + offset).map(|()| bytes)
            }
        }
    }

    /// Like [`Self::read`], but between two files the kernel does the copying.
    pub fn copy(&self, offset: u64, length: u64, to: &mut impl Write) -> io::Result<()> {
        let (offset, length) = self.clamp(offset, length);
        let Self::File { file, start, .. } = self else {
            return to.write_all(&self.read(offset, length)?);
        };
        let mut file: &File = file;
        file.seek(SeekFrom::Start(start + offset))?;
        if io::copy(&mut file.take(length), to)? < length {
            return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the source is cut short"));
        }
        Ok(())
    }

    pub fn clamp(&self, offset: u64, length: u64) -> (u64, u64) {
        let offset = offset.min(self.size());
        (offset, length.min(self.size() - offset))
    }
}

impl Store {
    pub fn content(&self, body: &Body) -> Result<Content> {
        Ok(match body {
            Body::Bytes(bytes) => Content::Bytes(bytes[..].into()),
            Body::File { path, size } => {
                Content::of_file(File::open(path).cannot_at("read", path)?, *size)
            }
            Body::Row { key, size } => {
                let sql = "SELECT body FROM parts WHERE key = ? AND size = ?";
                let bytes = self.row(sql, [*key, *size as i64], |row| row.get::<_, Vec<u8>>(0))?;
                let changed = || Code::Store.error("the artifact changed while it was being read");
                Content::Bytes(bytes.ok_or_else(|| changed().hint("try again"))?.into())
            }
        })
    }

    pub fn bytes(&self, body: &Body) -> Result<Vec<u8>> {
        self.content(body)?.read(0, u64::MAX).cannot("read the artifact")
    }

    /// Loads the bodies that are at most `each` bytes long, until `total` is spent.
    pub fn load_bodies(&self, artifacts: &mut [Artifact], each: u64, mut total: u64) -> Result<()> {
        for part in artifacts.iter_mut().flat_map(|artifact| &mut artifact.parts) {
            if part.body.size() <= each.min(total) {
                total -= part.body.size();
                part.body = Body::Bytes(self.bytes(&part.body)?);
            }
        }
        Ok(())
    }

    pub(super) fn body_path(&self, name: &str) -> PathBuf {
        self.dir.join(FOLDER).join(name)
    }

    /// Reads what [`BodyChanges::spill`] stored, from a `file` column and the one after it.
    /// A file that a power cut took counts as missing.
    pub(super) fn document(
        &self,
        row: &Row,
        file_column: usize,
    ) -> rusqlite::Result<Option<String>> {
        match row.get::<_, Option<String>>(file_column)? {
            Some(name) => Ok(fs::read_to_string(self.body_path(&name)).ok()),
            None => row.get(file_column + 1),
        }
    }
}

/// Files that are taken into the store before the transaction that will name them.
/// Unless [`Self::keep`] is called after its commit, they are removed again.
pub struct NewBodies {
    folder: PathBuf,
    prefix: String,
    paths: Vec<PathBuf>,
    /// The body that each original has been given, by its device and inode.
    by_original: HashMap<(u64, u64), PathBuf>,
}

impl NewBodies {
    /// A second try with the same `prefix` replaces what a killed first try left.
    pub fn new(store: &Store, prefix: &str) -> Self {
        Self {
            folder: store.dir.join(FOLDER),
            prefix: prefix.into(),
            paths: Vec::new(),
            by_original: HashMap::new(),
        }
    }

    /// Takes a finished file in, durably. The original stays, so that a crash loses nothing.
    /// A file with several names takes its room once.
    pub fn adopt(&mut self, original: &Path) -> Result<Body> {
        private::create_dir(&self.folder)?;
        let path = self.folder.join(format!("{}-{}", self.prefix, self.paths.len()));
        private::remove_tree(&path)?;
        self.paths.push(path.clone());
        let size = self.link_or_copy(original, &path).cannot_at("store", original)?;
        Ok(Body::File { path, size })
    }

    fn link_or_copy(&mut self, original: &Path, path: &Path) -> io::Result<u64> {
        let found = fs::symlink_metadata(original)?;
        let identity = (found.dev(), found.ino());
        if let Some(earlier) = self.by_original.get(&identity) {
            fs::hard_link(earlier, path)?;
            File::open(&self.folder)?.sync_all()?;
            return Ok(path.metadata()?.len());
        } else if found.nlink() == 1 {
            fs::hard_link(original, path)?;
        } else {
            // A file with another name could still be changed through it.
            fs::copy(original, path)?;
        }
        fs::set_permissions(path, fs::Permissions::from_mode(0o600))?;
        let file = File::open(path)?;
        file.sync_all()?;
        File::open(&self.folder)?.sync_all()?;
        self.by_original.insert(identity, path.into());
        Ok(file.metadata()?.len())
    }

    pub fn keep(mut self) {
        self.paths.clear();
    }
}

impl Drop for NewBodies {
    fn drop(&mut self) {
        for path in &self.paths {
            private::remove_tree(path).or_log("remove an unused body");
        }
    }
}

/// The body files that one transaction makes and drops.
#[derive(Default)]
pub(super) struct BodyChanges {
    created: Vec<PathBuf>,
    dropped: Vec<PathBuf>,
}

impl BodyChanges {
    pub fn create(&mut self, store: &Store, bytes: &[u8]) -> Result<PathBuf> {
        let path = store.folder(FOLDER)?.join(model::new_id());
        self.created.push(path.clone());
        private::write(&path, bytes)?;
        Ok(path)
    }

    /// The values for a `file` column and the one after it.
    pub fn spill<'a>(
        &mut self,
        store: &Store,
        document: &'a str,
    ) -> Result<(Option<String>, Option<&'a str>)> {
        if document.len() <= MAX_INLINE_DOCUMENT_BYTES {
            return Ok((None, Some(document)));
        }
        Ok((Some(file_name(&self.create(store, document.as_bytes())?)), None))
    }

    pub fn drop_later(&mut self, path: PathBuf) {
        self.dropped.push(path);
    }

    pub fn before_commit(&self, survives: Survives) -> Result<()> {
        if survives == Survives::PowerLoss {
            let folder = self.created.first().and_then(|path| path.parent());
            for path in self.created.iter().map(PathBuf::as_path).chain(folder) {
                File::open(path).and_then(|file| file.sync_all()).cannot_at("write", path)?;
            }
        }
        Ok(())
    }

    pub fn after_commit(&mut self) {
        self.created = std::mem::take(&mut self.dropped);
    }
}

/// Removes what no row names: new files after a rollback, or dropped ones after a commit.
impl Drop for BodyChanges {
    fn drop(&mut self) {
        for path in &self.created {
            let _ = fs::remove_file(path);
        }
    }
}

pub(super) fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
