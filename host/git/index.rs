//! Index files: lists of paths, each with its object and the state of its file on disk.

use std::borrow::Borrow;
use std::fs::{File, Metadata};
use std::io::{BufWriter, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use bstr::{BString, ByteSlice};
use gix_hash::{Kind, ObjectId};
use gix_index::entry::Flags;
pub use gix_index::entry::Stat;
pub use gix_index::entry::stat::Time;
use gix_index::extension::Tree;

use super::{Mode, Object};
use crate::base::error::{Code, IoContext, Result};
use crate::disk::files;

#[derive(Clone)]
pub struct Entry {
    pub path: BString,
    pub object: Object,
    /// All zero if it is not known.
    pub stat: Stat,
    /// It has no file on purpose, as outside a sparse cone.
    pub is_omitted: bool,
}

impl Entry {
    pub fn new(path: BString, object: Object) -> Self {
        Self { path, object, stat: Stat::default(), is_omitted: false }
    }

    pub fn is_attributes_file(&self) -> bool {
        self.path == ".gitattributes" || self.path.ends_with(b"/.gitattributes")
    }
}

/// What changes whenever a file does. Like git, it keeps 32 bits of each number.
pub fn stat_of(file: &Metadata) -> Stat {
    Stat {
        mtime: Time { secs: file.mtime() as u32, nsecs: file.mtime_nsec() as u32 },
        ctime: Time { secs: file.ctime() as u32, nsecs: file.ctime_nsec() as u32 },
        // A device's number can change from one mount to the next.
        dev: 0,
        ino: file.ino() as u32,
        uid: file.uid(),
        gid: file.gid(),
        size: file.size() as u32,
    }
}

/// Finds a path among entries that are sorted by it.
pub fn find<'a>(entries: &'a [Entry], path: &[u8]) -> Option<&'a Entry> {
    entries.binary_search_by(|entry| entry.path.as_bytes().cmp(path)).ok().map(|at| &entries[at])
}

/// The kind of hash that a repository uses, told by one of its ids.
pub fn hash_kind(id: &str) -> Kind {
    if id.len() == Kind::Sha256.len_in_hex() { Kind::Sha256 } else { Kind::Sha1 }
}

/// A missing file is an empty index. Never read one that an agent could have written.
///
/// A folder that a sparse index holds as one entry is given as an omitted file whose path ends in `/`.
pub fn read(path: &Path, hash: Kind) -> Result<Vec<Entry>> {
    read_where(path, hash, |_| true)
}

/// The same, for only those of some modes.
pub fn read_where(path: &Path, hash: Kind, is_wanted: impl Fn(Mode) -> bool) -> Result<Vec<Entry>> {
    let index =
        gix_index::File::at_or_default(path, hash, true, Default::default()).map_err(|error| {
            Code::Io.error(format!("cannot read {}", path.display())).because(error)
        })?;
    let entries = index
        .entries()
        .iter()
        .filter(|entry| entry.stage_raw() == 0 && is_wanted(Mode::from_bits(entry.mode.bits())))
        .map(|entry| Entry {
            path: entry.path(&index).into(),
            object: Object { mode: Mode::from_bits(entry.mode.bits()), id: entry.id },
            stat: Stat { dev: 0, ..entry.stat },
            is_omitted: entry.flags.contains(Flags::SKIP_WORKTREE),
        });
    Ok(entries.collect())
}

/// The id of each folder of a commit, parents first. With them in its index, git's `status` and
/// `commit` need not work them out again.
#[derive(Default)]
pub struct Folders(pub(super) Vec<(BString, ObjectId)>);

impl Folders {
    pub fn paths(&self) -> impl Iterator<Item = &BString> {
        self.0.iter().map(|(path, _)| path)
    }

    /// As the index has them, for `state`, which holds exactly that commit.
    fn tree(&self, state: &gix_index::State) -> Tree {
        let node = |name: &[u8], id, num_entries| Tree {
            name: name.into(),
            id,
            num_entries,
            children: Vec::new(),
        };
        // The top is left for git to work out.
        let mut top = node(b"", state.object_hash().null(), None);
        for (path, id) in &self.0 {
            let Some(inside) = state.prefixed_entries_range([&path[..], b"/"].concat().as_bstr())
            else {
                continue;
            };
            let mut holder = &mut top;
            for _ in files::folders_of(path) {
                holder =
                    holder.children.last_mut().expect("a folder follows the one that holds it");
            }
            holder.children.push(node(files::split(path).1, *id, Some(inside.len() as u32)));
        }
        top
    }
}

/// Writes `entries`, which are sorted, without the first `prefix` bytes of each path.
pub fn write(
    path: &Path,
    entries: impl IntoIterator<Item = impl Borrow<Entry>>,
    prefix: usize,
    folders: Option<&Folders>,
    hash: Kind,
) -> Result<()> {
    let mut state = gix_index::State::new(hash);
    for entry in entries {
        let entry = entry.borrow();
        let flags =
            if entry.is_omitted { Flags::EXTENDED | Flags::SKIP_WORKTREE } else { Flags::empty() };
        let mode = gix_index::entry::Mode::from_bits_retain(entry.object.mode as u32);
        let path = entry.path[prefix..].as_bstr();
        state.dangerously_push_entry(entry.stat, entry.object.id, flags, mode, path);
    }
    let write = || {
        // It is missing or empty. On ext4, truncating would have it flushed.
        let file = File::options().write(true).create(true).truncate(false).open(path)?;
        let mut file = BufWriter::with_capacity(1 << 16, file);
        state.write_to(&mut file, Default::default()).map_err(std::io::Error::other)?;
        if let Some(folders) = folders {
            folders.tree(&state).write_to(&mut file)?;
        }
        // Git never checks the closing hash when it reads, and `index.skipHash` leaves it out too.
        file.write_all(hash.null().as_bytes())?;
        file.flush()
    };
    write().cannot_at("write", path)
}
