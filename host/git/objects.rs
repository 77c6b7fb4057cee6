//! Trees, the differences between them, and packs.

use std::fs::File;
use std::io::Seek;
use std::process::Stdio;

use bstr::{BString, ByteSlice};
use gix_hash::ObjectId;
use serde::{Deserialize, Serialize};

use super::config::Identity;
use super::index::{Entry, Folders};
use super::{Git, quote};
use crate::base::error::{Code, IoContext, Result};

const MIN_FILES_IN_PACK: usize = 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Mode {
    File = 0o100644,
    Executable = 0o100755,
    Link = 0o120000,
    Submodule = 0o160000,
}

impl Mode {
    pub fn from_bits(bits: u32) -> Self {
        match bits & 0o170000 {
            0o120000 => Self::Link,
            0o160000 => Self::Submodule,
            _ if bits & 0o100 != 0 => Self::Executable,
            _ => Self::File,
        }
    }

    pub fn is_regular(self) -> bool {
        matches!(self, Self::File | Self::Executable)
    }
}

/// What a tree holds at one path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Object {
    pub mode: Mode,
    pub id: ObjectId,
}

impl Object {
    /// From the two words that git prints. A mode of zero means that nothing is there.
    pub(super) fn parse(mode: &[u8], id: &[u8]) -> Option<Self> {
        let bits = u32::from_str_radix(mode.to_str().ok()?, 8).ok().filter(|bits| *bits != 0)?;
        Some(Self { mode: Mode::from_bits(bits), id: ObjectId::from_hex(id).ok()? })
    }

    pub fn submodule(commit: &str) -> Option<Self> {
        Self::parse(b"160000", commit.as_bytes())
    }
}

/// A change at one path.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Edit {
    pub path: BString,
    pub old: Option<Object>,
    pub new: Option<Object>,
}

impl Edit {
    pub fn is_of_submodule(&self) -> bool {
        self.old.iter().chain(&self.new).any(|object| object.mode == Mode::Submodule)
    }
}

pub enum Item {
    File(Vec<u8>),
    /// With the names in it.
    Folder(Vec<String>),
}

impl Git {
    /// Every file, link and submodule of a commit, and the folders that they are in.
    pub async fn entries(&self, commit: &str) -> Result<(Vec<Entry>, Folders)> {
        let listed = self.feed(&["ls-tree", "-r", "-t", "-z", commit], b"").await?;
        let mut entries = Vec::new();
        let mut folders = Folders::default();
        for line in listed.split(|&byte| byte == 0) {
            let Some((facts, path)) = line.split_once_str("\t") else { continue };
            let mut words = facts.split(|&byte| byte == b' ');
            let mode = words.next().unwrap_or_default();
            let Some(object) = words.nth(1).and_then(|id| Object::parse(mode, id)) else {
                continue;
            };
            if mode == b"040000" {
                folders.0.push((path.into(), object.id));
            } else {
                entries.push(Entry::new(path.into(), object));
            }
        }
        Ok((entries, folders))
    }

    /// The names directly in one folder of a commit.
    pub async fn names_in(&self, commit: &str, folder: &[u8]) -> Result<Vec<BString>> {
        let mut command =
            self.command(&["--literal-pathspecs", "ls-tree", "-z", "--name-only", commit, "--"]);
        command.arg(&*[folder, b"/"].concat().to_os_str_lossy());
        let listed = super::output_of(&mut command).await?.unwrap_or_default();
        let paths = super::split_fields(&listed);
        Ok(paths.iter().map(|path| path[folder.len() + 1..].into()).collect())
    }

    /// What turns one tree or commit into another. With no `from`, it is all of a root commit.
    pub async fn edits(&self, from: Option<&str>, to: &str) -> Result<Vec<Edit>> {
        let options =
            ["-r", "-z", "--raw", "--no-renames", "--no-commit-id", "--ignore-submodules=none"];
        let args = [&["diff-tree"], &options[..], &[from.unwrap_or("--root"), to]].concat();
        let fields = self.without_index().fields(&args, b"").await?;
        let edits = fields.as_chunks().0.iter().filter_map(|[record, path]| {
            let words: Vec<_> = record[1..].split_str(" ").collect();
            let [old_mode, new_mode, old, new, _] = words[..] else { return None };
            Some(Edit {
                path: path.clone(),
                old: Object::parse(old_mode, old),
                new: Object::parse(new_mode, new),
            })
        });
        Ok(edits.collect())
    }

    /// Whether two commits have different files.
    pub async fn differ(&self, one: &str, other: &str) -> Result<bool> {
        let trees = self
            .must(&["rev-parse", &format!("{one}^{{tree}}"), &format!("{other}^{{tree}}")])
            .await?;
        Ok(trees.split_once('\n').is_none_or(|(first, second)| first != second))
    }

    pub async fn tree_of(&self, commit: &str) -> Result<String> {
        self.must(&["rev-parse", "--verify", &format!("{commit}^{{tree}}")]).await
    }

    /// Makes a commit of `edits` on the first of `parents`. It costs only as much as the edits.
    pub async fn commit_edits(
        &self,
        parents: &[&str],
        edits: &[Edit],
        message: &str,
        Identity { name, email }: &Identity,
    ) -> Result<String> {
        const BRANCH: &str = "refs/errand/never-written";
        let size = message.len();
        let head = format!("commit {BRANCH}\nmark :1\ncommitter {name} <{email}> now\n");
        let mut script = format!("{head}data {size}\n{message}\n").into_bytes();
        for (number, parent) in parents.iter().enumerate() {
            let relation = if number == 0 { "from" } else { "merge" };
            script.extend(format!("{relation} {parent}\n").bytes());
        }
        // Removals come first, since a file may take the place of a folder.
        for edit in edits.iter().filter(|edit| edit.new.is_none()) {
            script.extend([b"D ", &quote(&edit.path)[..], b"\n"].concat());
        }
        for edit in edits {
            if let Some(Object { mode, id }) = edit.new {
                script.extend(format!("M {:o} {id} ", mode as u32).bytes());
                script.extend(quote(&edit.path));
                script.push(b'\n');
            }
        }
        // A branch that is reset to nothing is not written.
        script.extend(format!("\nget-mark :1\nreset {BRANCH}\n\n").bytes());
        let args = ["-c", "core.ignoreCase=false", "fast-import", "--quiet", "--date-format=now"];
        Ok(self.feed(&args, &script).await?.trim_ascii().to_str_lossy().into())
    }

    pub async fn blob(&self, id: ObjectId) -> Result<Vec<u8>> {
        self.feed(&["cat-file", "blob", &id.to_string()], b"").await
    }

    /// What a commit has at a path, through any links that stay inside it. A file over `limit` counts as missing.
    pub async fn item(&self, commit: &str, path: &str, limit: u64) -> Result<Option<Item>> {
        if path.contains('\n') || path.starts_with("../") {
            return Ok(None);
        }
        let question = format!("{commit}:{path}\n");
        let answer = self
            .feed(&["cat-file", "--batch-check", "--follow-symlinks"], question.as_bytes())
            .await?;
        Ok(match answer.to_str_lossy().split_whitespace().collect::<Vec<_>>()[..] {
            [id, "blob", size] if size.parse().is_ok_and(|size: u64| size <= limit) => {
                Some(Item::File(self.feed(&["cat-file", "blob", id], b"").await?))
            }
            [id, "tree", _] => {
                let names = self.fields(&["ls-tree", "-z", "--name-only", id], b"").await?;
                Some(Item::Folder(names.iter().map(ToString::to_string).collect()))
            }
            _ => None,
        })
    }

    /// The same as a file, for one that may be large.
    pub(super) async fn blob_file(&self, id: ObjectId) -> Result<File> {
        let mut file = tempfile::tempfile().cannot("make a temporary file")?;
        let mut command = self.command(&["cat-file", "blob", &id.to_string()]);
        super::run(command.stdout(file.try_clone().cannot("make a temporary file")?)).await?;
        file.rewind().map(|()| file).cannot("read git's output")
    }

    pub async fn has_object(&self, id: &str) -> bool {
        let git = self.with("GIT_NO_LAZY_FETCH", "1");
        git.ask(&["cat-file", "-e", id]).await.is_ok_and(|answer| answer.is_some())
    }

    /// Copies to `other` all that `tips` add to `known`. It must be well formed, and all that it names must exist.
    /// `files` is about how many that is. A few stay loose, since every pack slows each later git command.
    pub async fn send_objects(
        &self,
        tips: &[String],
        known: &str,
        other: &Self,
        files: usize,
    ) -> Result<()> {
        let take: &[&str] = if files < MIN_FILES_IN_PACK {
            &["-c", "core.fsync=loose-object", "unpack-objects", "-q", "--strict"]
        } else {
            &["index-pack", "--stdin", "--strict"]
        };
        let revisions = format!("{}\n^{known}\n", tips.join("\n"));
        let (reader, writer) = std::io::pipe().cannot("make a pipe")?;
        let pack = async {
            let options = ["--quiet", "--revs", "--local", "--missing=allow-any", "--stdout"];
            let mut command = self.command(&[&["pack-objects"], &options[..]].concat());
            super::exchange(command.stdout(writer), Some(revisions.as_bytes())).await
        };
        let (packed, taken) = tokio::join!(pack, other.read_pack(take, reader));
        // If the reader gives up, the writer only finds its pipe closed.
        taken.and(packed.map(drop))
    }

    /// Keeps a pack's objects, unchecked.
    pub async fn take_pack(&self, pack: File) -> Result<()> {
        self.read_pack(&["index-pack", "--stdin"], pack).await
    }

    async fn read_pack(&self, args: &[&str], pack: impl Into<Stdio>) -> Result<()> {
        let taken = super::run(self.command(args).stdin(pack)).await?;
        taken.map(drop).ok_or_else(|| Code::Io.error("git refused the objects"))
    }
}
