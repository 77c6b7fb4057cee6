//! Where instructions are read from. A project's can name nothing outside it, and none can name a secret.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use crate::base::error::Result;
use crate::base::text;
use crate::disk::files;
use crate::disk::hidden::{Hidden, may_hold_secrets};
use crate::git::{Git, Item};

const MAX_FILE_BYTES: u64 = 8 << 20;
const MAX_FOLDER_BYTES: usize = 32 << 20;
const MAX_FOLDER_ENTRIES: usize = 2000;
const MAX_LISTED_WITHOUT_GIT: usize = 20_000;
/// With `.claude-plugin`, a skill would be loaded as a plugin.
const LEFT_OUT: &[&str] = &["node_modules", ".venv", "__pycache__", ".claude-plugin"];

pub struct Source {
    place: Place,
    hidden: Hidden,
}

enum Place {
    /// Any file of the user's, by its whole path.
    User,
    Tree(PathBuf),
    Commit(Git, String),
}

impl Source {
    pub fn user() -> Self {
        Self { place: Place::User, hidden: Hidden::default() }
    }

    pub fn project(root: &Path, hidden: Hidden) -> Self {
        Self { place: Place::Tree(root.into()), hidden }
    }

    pub fn commit(git: Git, commit: &str, hidden: Hidden) -> Self {
        Self { place: Place::Commit(git, commit.into()), hidden }
    }

    pub fn is_users(&self) -> bool {
        matches!(self.place, Place::User)
    }

    pub async fn text(&self, path: &str) -> Result<Option<String>> {
        Ok(match self.look(path).await? {
            Some(Item::File(bytes)) => {
                Some(text::decode(&bytes).unwrap_or_else(|_| bytes.to_str_lossy().into()))
            }
            _ => None,
        })
    }

    /// The first of these files that has any text.
    pub async fn first_text(&self, paths: &[String]) -> Result<Option<(String, String)>> {
        for path in paths {
            if let Some(text) = self.text(path).await?.filter(|text| !text.trim().is_empty()) {
                return Ok(Some((path.clone(), text)));
            }
        }
        Ok(None)
    }

    pub async fn names_in(&self, folder: &str) -> Result<Vec<String>> {
        Ok(match self.look(folder).await? {
            Some(Item::Folder(names)) => names,
            _ => Vec::new(),
        })
    }

    /// Each with its path in `folder`. `None` if they are too many or too large.
    pub async fn files_below(&self, folder: &str) -> Result<Option<Vec<(String, Vec<u8>)>>> {
        let mut found = Vec::new();
        let mut pending = self.names_in(folder).await?;
        let (mut entries, mut size) = (0, 0);
        while let Some(path) = pending.pop() {
            entries += 1;
            if entries > MAX_FOLDER_ENTRIES || size > MAX_FOLDER_BYTES {
                return Ok(None);
            } else if LEFT_OUT.contains(&path.rsplit('/').next().unwrap_or_default()) {
                continue;
            }
            match self.look(&format!("{folder}/{path}")).await? {
                Some(Item::File(bytes)) => {
                    size += bytes.len();
                    found.push((path, bytes));
                }
                Some(Item::Folder(names)) => {
                    pending.extend(names.iter().map(|name| format!("{path}/{name}")))
                }
                None => {}
            }
        }
        Ok(Some(found))
    }

    /// The paths of all the project's files.
    pub async fn paths(&self) -> Result<Vec<String>> {
        match &self.place {
            Place::Commit(git, commit) => {
                let (entries, _) = git.entries(commit).await?;
                Ok(entries.iter().map(|entry| entry.path.to_string()).collect())
            }
            Place::Tree(root) if root.join(".git").exists() => Git::at(root)?.tracked(&[]).await,
            Place::Tree(root) => {
                let entries = ignore::WalkBuilder::new(root)
                    .hidden(false)
                    .require_git(false)
                    .build()
                    .flatten();
                let paths = entries
                    .take(MAX_LISTED_WITHOUT_GIT)
                    .filter_map(|entry| files::relative(root, entry.path()));
                Ok(paths.map(|path| path.to_string()).collect())
            }
            Place::User => Ok(Vec::new()),
        }
    }

    async fn look(&self, path: &str) -> Result<Option<Item>> {
        let is_closed = |path: &[u8]| may_hold_secrets(path) || self.hidden.covers(path, true);
        let root = match &self.place {
            Place::Commit(git, commit) if !is_closed(path.as_bytes()) => {
                return git.item(commit, path, MAX_FILE_BYTES).await;
            }
            Place::Commit(..) => return Ok(None),
            Place::User => Path::new("/"),
            Place::Tree(root) => root,
        };
        let real = root.join(path).canonicalize().ok();
        let Some(real) = real
            .filter(|real| files::relative(root, real).is_some_and(|inside| !is_closed(&inside)))
        else {
            return Ok(None);
        };
        if real.is_dir() {
            let names =
                files::entries_in(&real).filter_map(|entry| entry.file_name().into_string().ok());
            return Ok(Some(Item::Folder(BTreeSet::from_iter(names).into_iter().collect())));
        }
        Ok(real
            .is_file()
            .then(|| text::read_named(&real, MAX_FILE_BYTES).ok())
            .flatten()
            .map(Item::File))
    }
}

/// Each folder that has one of `paths` at a wanted path below it, as the start of a path.
pub fn folders_with(paths: &[String], is_wanted: impl Fn(&str) -> bool) -> BTreeSet<String> {
    let mut folders = BTreeSet::new();
    for path in paths {
        let starts = path.match_indices('/').map(|(at, _)| at + 1);
        folders.extend(starts.filter(|&at| is_wanted(&path[at..])).map(|at| path[..at].to_owned()));
    }
    folders
}
