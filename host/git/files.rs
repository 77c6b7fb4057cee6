//! Between files on disk and objects, always through an index of errand's own.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use bstr::{BString, ByteSlice};
use gix_hash::{Kind, ObjectId};

use super::index::{self, Entry, Stat};
use super::{Edit, Git, join_fields, quote};
use crate::base::error::{Code, IoContext, Result};
use crate::disk::files;

/// These would tie errand's index to the user's, or refuse what git only warns of.
const OWN_INDEX: [[&str; 2]; 5] = [
    ["-c", "core.splitIndex=false"],
    ["-c", "core.fsmonitor=false"],
    ["-c", "core.sparseCheckout=false"],
    ["-c", "core.ignoreStat=false"],
    ["-c", "core.safecrlf=false"],
];

impl Git {
    /// Runs git on an index that holds only `entries`. Returns its output, and the index afterwards.
    async fn on_own_index(
        &self,
        mut entries: Vec<Entry>,
        hash: Kind,
        args: &[&str],
        input: &[u8],
    ) -> Result<(Vec<BString>, Vec<Entry>)> {
        let path = tempfile::NamedTempFile::new().cannot("make a temporary file")?.into_temp_path();
        entries.sort_by(|a, b| a.path.cmp(&b.path));
        entries.dedup_by(|a, b| a.path == b.path);
        for entry in &mut entries {
            entry.stat = Stat::default();
            entry.is_omitted = false;
        }
        index::write(&path, &entries, 0, None, hash)?;
        let args = [OWN_INDEX.as_flattened(), args].concat();
        let output = self.with("GIT_INDEX_FILE", &path).fields(&args, input).await?;
        Ok((output, index::read(&path, hash)?))
    }

    /// Stores the file at each edit's path as `git add` would, and makes that the edit's new object.
    pub async fn store_files(&self, edits: &mut [Edit], hash: Kind) -> Result<()> {
        let is_there = |edit: &&mut Edit| {
            files::look(&self.root, &edit.path)
                .is_some_and(|found| found.is_file() || found.is_symlink())
        };
        let (present, absent): (Vec<_>, Vec<_>) = edits.iter_mut().partition(is_there);
        for edit in absent {
            edit.new = None;
        }
        if present.is_empty() {
            return Ok(());
        }
        // How line ends and modes are taken depends on what the path held before.
        let before =
            present.iter().filter_map(|edit| Some(Entry::new(edit.path.clone(), edit.old?)));
        let paths = join_fields(present.iter().map(|edit| &edit.path));
        let args = ["update-index", "--add", "--replace", "-z", "--stdin"];
        let (_, after) = self.on_own_index(before.collect(), hash, &args, &paths).await?;
        for edit in present {
            let refused =
                || Code::InvalidInput.error(format!("git refuses the name {:?}", edit.path));
            edit.new = Some(index::find(&after, &edit.path).ok_or_else(refused)?.object);
        }
        Ok(())
    }

    /// The ids that files would get. Nothing is stored.
    pub async fn hash_files(&self, paths: &[&[u8]]) -> Result<Vec<ObjectId>> {
        self.hash_objects(&[], paths).await
    }

    /// Stores the bytes of files as they are, and returns their ids.
    pub async fn store_exactly(&self, paths: &[BString]) -> Result<Vec<ObjectId>> {
        self.hash_objects(&["-w", "--no-filters"], paths).await
    }

    async fn hash_objects(
        &self,
        options: &[&str],
        paths: &[impl AsRef<[u8]>],
    ) -> Result<Vec<ObjectId>> {
        if paths.is_empty() {
            return Ok(Vec::new());
        }
        let input = bstr::join("\n", paths.iter().map(|path| quote(path.as_ref())));
        let args = [OWN_INDEX.as_flattened(), &["hash-object", "--stdin-paths"], options].concat();
        let ids = self.feed(&args, &input).await?;
        Ok(ids.lines().filter_map(|id| ObjectId::from_hex(id).ok()).collect())
    }

    /// Writes `files` below `folder` as a checkout would, under the attributes in `rules`.
    /// Filters run in this repository's own working tree, so none is an agent's script.
    pub async fn write_files(
        &self,
        files: Vec<Entry>,
        rules: Vec<Entry>,
        folder: &Path,
    ) -> Result<()> {
        let Some(hash) = files.first().map(|file| file.object.id.kind()) else { return Ok(()) };
        let paths = join_fields(files.iter().map(|file| &file.path));
        let prefix = format!("--prefix={}/", folder.display());
        let args = ["checkout-index", &prefix, "-z", "--stdin"];
        self.on_own_index([files, rules].concat(), hash, &args, &paths).await.map(drop)
    }

    /// Makes the index hold `commit`, and keeps what it knows of the files that stay the same.
    pub async fn read_into_index(&self, commit: &str) -> Result<()> {
        self.must(&["read-tree", "--no-sparse-checkout", "-m", "-i", commit]).await.map(drop)
    }

    /// Each path's value of an attribute, where it has one: under `rules`, or else in the working tree.
    pub async fn attribute(
        &self,
        name: &str,
        paths: &[&BString],
        rules: Option<(Vec<Entry>, Kind)>,
    ) -> Result<HashMap<BString, String>> {
        let input = join_fields(paths);
        let fields = match rules {
            None => self.fields(&["check-attr", "-z", "--stdin", name], &input).await?,
            Some((rules, hash)) => {
                let args = ["check-attr", "--cached", "-z", "--stdin", name];
                self.on_own_index(rules, hash, &args, &input).await?.0
            }
        };
        let found = fields.as_chunks().0.iter().filter(|[_, _, value]| value != "unspecified");
        Ok(found.map(|[path, _, value]| (path.clone(), value.to_string())).collect())
    }

    /// Those of `paths` that the ignore files match.
    pub async fn ignored_among(&self, paths: &[BString]) -> Result<HashSet<BString>> {
        // Git refuses to look behind a link, and would take a leading `:` for a pattern's magic.
        let askable = paths.iter().filter(|path| files::obstacle(&self.root, path).is_none());
        let input = join_fields(askable.map(|path| [b"./", path.as_bytes()].concat()));
        if input.is_empty() {
            return Ok(HashSet::new());
        }
        let ignored = self.fields(&["check-ignore", "--no-index", "-z", "--stdin"], &input).await?;
        Ok(ignored.iter().map(|path| path[2..].into()).collect())
    }

    /// The topmost files and folders that are ignored, or match one of `more` patterns.
    pub async fn ignored(&self, more: &[String]) -> Result<Vec<BString>> {
        let mut args =
            vec!["ls-files", "-z", "--others", "--ignored", "--directory", "--exclude-standard"];
        args.extend(more.iter().flat_map(|pattern| ["--exclude", pattern.as_str()]));
        let mut paths = self.fields(&args, b"").await?;
        // Git also lists what is in a folder that ignores its own contents.
        paths.sort();
        paths.dedup_by(|path, folder| folder.ends_with(b"/") && path.starts_with(folder));
        Ok(paths.iter().map(|path| path.strip_suffix(b"/").unwrap_or(path).into()).collect())
    }

    /// Merges the change from `base` to `theirs` into the file `ours`, with markers at each conflict.
    /// Returns how many there are, or `None` if the files are not text.
    pub async fn merge_file(&self, ours: &Path, base: &Path, theirs: &Path) -> Result<Option<i32>> {
        let mut command =
            self.command(&["merge-file", "--quiet", "-L", "yours", "-L", "base", "-L", "agent"]);
        let output = super::execute(command.args([ours, base, theirs]), None).await?;
        Ok(output.status.code().filter(|conflicts| *conflicts < 128))
    }
}
