//! A plugin's read-only view of the project.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use cap_fs_ext::{DirExt, FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::fs::{Dir, Metadata, MetadataExt, OpenOptions};
use wasmtime::component::Resource;

use super::bindings::{Answer, workspace};
use super::grants::{self, Grants};
use super::guest::Guest;
use super::path::PluginPath;
use crate::base::error::{Code, Error, IoContext, Result};
use crate::store::Content;

const PAGE_SIZE: usize = 1000;

pub struct Workspace {
    pub root: PathBuf,
    pub grants: Grants,
    pub files_read: BTreeSet<String>,
    dir: Dir,
    /// The last glob and its sorted matches, so that paging walks the tree once.
    found: (String, Vec<String>),
}

impl Workspace {
    pub fn new(root: &Path, grants: Grants) -> Result<Self> {
        let dir =
            Dir::open_ambient_dir(root, cap_std::ambient_authority()).cannot_at("open", root)?;
        Ok(Self {
            root: root.into(),
            grants,
            files_read: BTreeSet::new(),
            dir,
            found: Default::default(),
        })
    }

    fn open(&mut self, path: &str) -> Result<Content> {
        let path = PluginPath::new(path)?;
        self.grants.check(path.as_str())?;
        let (folders, name) = path.split();
        let mut options = OpenOptions::new();
        // Without `nonblock`, opening a FIFO would wait for a writer.
        options.read(true).follow(FollowSymlinks::No).nonblock(true);
        let opened = descend(&self.dir, folders).and_then(|dir| dir.open_with(name, &options));
        let file = opened.map_err(|error| refusal(&path, &error))?;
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
        descend(&self.dir, path.as_str().split('/'))
            .map(drop)
            .map_err(|error| refusal(path, &error))
    }

    async fn find(&mut self, glob: String, after: Option<String>) -> Result<Vec<String>> {
        if self.found.0 != glob || glob.is_empty() {
            let matches = self.walk(&glob).await?;
            self.found = (glob, matches);
        }
        let matches = &self.found.1;
        let start = after.map_or(0, |after| matches.partition_point(|path| *path <= after));
        Ok(matches[start..].iter().take(PAGE_SIZE).cloned().collect())
    }

    async fn walk(&mut self, glob: &str) -> Result<Vec<String>> {
        let matcher = globset::GlobSet::new([grants::glob(glob)?]);
        let matcher = matcher.map_err(|error| Code::InvalidInput.error(error.to_string()))?;
        let literal = &glob[..glob.find(['*', '?', '[', '{', '\\']).unwrap_or(glob.len())];
        let start = &literal[..literal.rfind('/').map_or(0, |slash| slash + 1)];
        let max_depth = if glob.contains("**") { usize::MAX } else { glob.matches('/').count() };

        let (mut matches, mut folders) = (Vec::new(), vec![start.to_owned()]);
        while let Some(folder) = folders.pop() {
            tokio::task::yield_now().await;
            // What cannot be read is left out, as `open` would refuse it.
            let entries =
                descend(&self.dir, folder.split_terminator('/')).and_then(|dir| dir.entries());
            for entry in entries.into_iter().flatten().flatten() {
                let (Ok(name), Ok(kind)) = (entry.file_name().into_string(), entry.file_type())
                else {
                    continue;
                };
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

/// Opens one folder at a time, following no link.
pub fn descend<'a>(from: &Dir, mut names: impl Iterator<Item = &'a str>) -> io::Result<Dir> {
    names.try_fold(from.try_clone()?, |dir, name| dir.open_dir_nofollow(name))
}

/// A second hard link could be the name of a closed file.
fn is_plain_file(metadata: &Metadata) -> bool {
    metadata.is_file() && metadata.nlink() == 1
}

fn refusal(path: &PluginPath, error: &io::Error) -> Error {
    match error.raw_os_error() {
        Some(libc::ENOENT) => Code::NotFound.error(format!("{path} does not exist")),
        Some(libc::ELOOP | libc::ENOTDIR) => Code::Denied
            .error(format!("{path} leads through a link or a file, and no link is followed")),
        _ => Code::Io.error(format!("cannot read {path}: {error}")),
    }
}

impl workspace::Host for Guest {
    fn open(&mut self, path: String) -> Answer<Resource<Content>> {
        let opened = self.briefing().and_then(|briefing| briefing.workspace.open(&path));
        self.hand_over(opened)
    }

    async fn find(&mut self, glob: String, after: Option<String>) -> Answer<Vec<String>> {
        let found = async { self.briefing()?.workspace.find(glob, after).await };
        Ok(found.await.map_err(Into::into))
    }
}
