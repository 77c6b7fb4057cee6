//! Where a checkout keeps its repository, read from the files alone.

use std::path::{Path, PathBuf};

use crate::disk::home::resolve;

#[derive(Clone)]
pub struct Layout {
    pub git_dir: PathBuf,
    /// The same, except in a linked worktree.
    pub common_dir: PathBuf,
}

impl Layout {
    pub fn of(project: &Path) -> Option<Self> {
        let dot_git = project.join(".git");
        let git_dir =
            if dot_git.is_dir() { dot_git } else { project.join(path_in(&dot_git, "gitdir: ")?) };
        let common_dir = git_dir.join(path_in(&git_dir.join("commondir"), "").unwrap_or_default());
        // These become readable, so a file must not be able to name just any folder.
        let is_repository = git_dir.join("HEAD").is_file() && common_dir.join("objects").is_dir();
        is_repository.then(|| Self { git_dir: resolve(&git_dir), common_dir: resolve(&common_dir) })
    }

    pub fn index(&self) -> PathBuf {
        self.git_dir.join("index")
    }

    pub fn objects(&self) -> PathBuf {
        self.common_dir.join("objects")
    }

    /// Its own objects, and those that it borrows.
    pub fn object_folders(&self) -> Vec<PathBuf> {
        let alternates =
            std::fs::read_to_string(self.objects().join("info/alternates")).unwrap_or_default();
        let borrowed = alternates
            .lines()
            .map(|line| self.objects().join(line))
            .filter(|folder| folder.ends_with("objects"));
        borrowed.chain([self.objects()]).collect()
    }

    pub fn folders(&self) -> Vec<PathBuf> {
        [self.git_dir.clone(), self.common_dir.clone()]
            .into_iter()
            .chain(self.object_folders())
            .collect()
    }

    /// The config file, if it holds a credential.
    pub fn config_with_credentials(&self) -> Option<PathBuf> {
        let config = self.common_dir.join("config");
        holds_credentials(&config).then_some(config)
    }
}

/// The path that a file holds after `prefix`.
fn path_in(file: &Path, prefix: &str) -> Option<PathBuf> {
    let text = std::fs::read_to_string(file).ok()?;
    Some(text.strip_prefix(prefix)?.trim_end().into())
}

/// Whether a CI checkout or a remote's URL has put a credential in a git config file.
pub fn holds_credentials(config: &Path) -> bool {
    let config = String::from_utf8_lossy(&std::fs::read(config).unwrap_or_default()).to_lowercase();
    let has_login = |word: &str| {
        word.trim_matches(['"', ']'])
            .parse::<url::Url>()
            .is_ok_and(|url| url.scheme().starts_with("http") && !url.username().is_empty())
    };
    config.contains("extraheader") || config.split([' ', '\t', '\n', '=']).any(has_login)
}

/// What git is in the middle of in `git_dir`, as in "a merge".
pub fn operation_in_progress(git_dir: &Path) -> Option<&'static str> {
    let signs = [
        ("MERGE_HEAD", "a merge"),
        ("rebase-merge", "a rebase"),
        ("rebase-apply", "a rebase"),
        ("CHERRY_PICK_HEAD", "a cherry-pick"),
        ("REVERT_HEAD", "a revert"),
    ];
    let found = signs.iter().find(|(file, _)| git_dir.join(file).symlink_metadata().is_ok());
    found.map(|(_, operation)| *operation)
}
