//! A plugin's read-only view of the project.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use cap_fs_ext::{DirExt, FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::fs::{Dir, Metadata, MetadataExt, OpenOptions};

use super::grants::Grants;
use crate::base::error::{Code, Error, IoContext, Result};
use crate::plugin::declared::path::{self, PluginPath};
use crate::store::Content;
use crate::sys::no_follow::is_link_refusal;

const PAGE_SIZE: usize = 1000;

pub struct ProjectReader {
    pub root: PathBuf,
    pub grants: Grants,
    pub files_read: BTreeSet<String>,
    dir: Dir,
    /// The last glob and its sorted matches, so that paging walks the tree once.
    last_glob: String,
    last_matches: Vec<String>,
}

impl ProjectReader {
    pub fn new(root: &Path, grants: Grants) -> Result<Self> {
        let dir =
            Dir::open_ambient_dir(root, cap_std::ambient_authority()).cannot_at("open", root)?;
        Ok(Self {
            root: root.into(),
            grants,
            files_read: BTreeSet::new(),
            dir,
            last_glob: String::new(),
            last_matches: Vec::new(),
        })
    }

    pub fn open(&mut self, path: &str) -> Result<Content> {
        let path = PluginPath::new(path)?;
        self.grants.check(path.as_str())?;
        let (folders, name) = path.split();
        let mut options = OpenOptions::new();
        // Without `nonblock`, opening a FIFO would wait for a writer.
        options.read(true).follow(FollowSymlinks::No).nonblock(true);
        let opened =
            open_folder_below(&self.dir, folders).and_then(|dir| dir.open_with(name, &options));
        let file = opened.map_err(|error| open_error(&path, error))?;
        let metadata = file.metadata().cannot_at("read", path.as_str())?;
        if !is_plain_file(&metadata) {
            return Err(
                Code::Denied.error(format!("{path} is not a regular file with a single name"))
            );
        }
        self.files_read.insert(path.to_string());
        Ok(Content::of_file(file.into_std(), metadata.len()))
    }

    /// Checks that `path` is a real folder of the project.
    pub fn check_folder(&self, path: &PluginPath) -> Result<()> {
        if self.grants.is_closed(path.as_str()) {
            return Err(Code::Denied.error(format!("{path} is closed to plugins")));
        }
        open_folder_below(&self.dir, path.as_str().split('/'))
            .map(drop)
            .map_err(|error| open_error(path, error))
    }

    pub async fn find(&mut self, glob: String, after: Option<String>) -> Result<Vec<String>> {
        if self.last_glob != glob || glob.is_empty() {
            self.last_matches = self.walk(&glob).await?;
            self.last_glob = glob;
        }
        let matches = &self.last_matches;
        let start = after.map_or(0, |after| matches.partition_point(|path| *path <= after));
        Ok(matches[start..].iter().take(PAGE_SIZE).cloned().collect())
    }

    async fn walk(&mut self, glob: &str) -> Result<Vec<String>> {
        let matcher = globset::GlobSet::new([path::glob(glob)?]);
        let matcher = matcher
            .map_err(|error| Code::InvalidInput.error("the glob cannot be used").because(error))?;

        let max_depth = if glob.contains("**") { usize::MAX } else { glob.matches('/').count() };

        let mut matches = Vec::new();
        let mut folders = vec![fixed_folder(glob).to_owned()];
        while let Some(folder) = folders.pop() {
            tokio::task::yield_now().await;
            // What cannot be read is left out, as `open` would refuse it.
            let entries = open_folder_below(&self.dir, folder.split_terminator('/'))
                .and_then(|dir| dir.entries());
            for entry in entries.into_iter().flatten().flatten() {
                let Ok(name) = entry.file_name().into_string() else { continue };
                let Ok(kind) = entry.file_type() else { continue };
                let path = format!("{folder}{name}");
                if self.grants.is_closed(&path) || PluginPath::new(&path).is_err() {
                    continue;
                }
                if kind.is_dir() && path.matches('/').count() < max_depth {
                    folders.push(path + "/");
                } else if matcher.is_match(&path)
                    && self.grants.covers(&path)
                    && entry.metadata().is_ok_and(|metadata| is_plain_file(&metadata))
                {
                    matches.push(path);
                }
            }
        }
        matches.sort_unstable();
        Ok(matches)
    }
}

/// The folders before a glob's first wildcard, with their last `/`. No match lies outside them.
fn fixed_folder(glob: &str) -> &str {
    let literal = &glob[..glob.find(['*', '?', '[', '{', '\\']).unwrap_or(glob.len())];
    &literal[..literal.rfind('/').map_or(0, |slash| slash + 1)]
}

/// Opens one folder at a time, following no link.
pub fn open_folder_below<'a>(
    from: &Dir,
    mut names: impl Iterator<Item = &'a str>,
) -> io::Result<Dir> {
    names.try_fold(from.try_clone()?, |dir, name| dir.open_dir_nofollow(name))
}

/// A second hard link could be the name of a closed file.
fn is_plain_file(metadata: &Metadata) -> bool {
    metadata.is_file() && metadata.nlink() == 1
}

fn open_error(path: &PluginPath, error: io::Error) -> Error {
    if error.kind() == io::ErrorKind::NotFound {
        Code::NotFound.error(format!("{path} does not exist"))
    } else if is_link_refusal(&error) {
        Code::Denied
            .error(format!("{path} leads through a link or a file, and no link is followed"))
    } else {
        Code::Io.error(format!("cannot read {path}")).because(error)
    }
}
