//! What errand asks of the `git` program.

mod command;
mod config;
mod diff;
mod files;
mod filters;
mod history;
pub mod index;
mod layout;
mod objects;
mod queries;
mod refs;
mod remote;
mod status;
mod syntax;

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use command::{exchange, execute, output_of, run};
pub use config::{Config, Identity};
pub use diff::{ChangedFile, Diff};
pub use filters::Filters;
pub use history::NewCommit;
pub use layout::{Layout, holds_credentials, operation_in_progress};
pub use objects::{Edit, Item, Mode, Object};
use queries::no_commit_yet;
pub use refs::Tip;
pub use remote::Fetched;
pub use status::Status;
use syntax::join_fields;
pub use syntax::{quote, split_fields, without_credentials};

use crate::base::error::{Code, IoContext, Result};

/// The top of the checkout that holds `dir`, or `dir` itself if there is none.
pub fn project_root(dir: &Path) -> Result<PathBuf> {
    let dir = dir.join(".").canonicalize().cannot_at("open the folder", dir);
    let dir = dir.map_err(|error| error.with_code(Code::InvalidInput))?;
    Ok(dir.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(&dir).into())
}

/// What keeps the user's config away from a repository of errand's own.
pub const NO_USER_CONFIG: [(&str, &str); 4] = [
    ("GIT_CONFIG_GLOBAL", "/dev/null"),
    ("GIT_CONFIG_NOSYSTEM", "1"),
    ("GIT_CONFIG_COUNT", "0"),
    ("GIT_CONFIG_PARAMETERS", ""),
];

/// Runs git in one repository.
#[derive(Clone)]
pub struct Git {
    root: PathBuf,
    env: Vec<(&'static str, OsString)>,
    /// Each is `KEY=VALUE`, and comes before the user's config.
    settings: Vec<OsString>,
}

impl Git {
    pub fn at(root: &Path) -> Result<Self> {
        if !root.join(".git").exists() {
            return Err(Code::NotApplicable
                .error(format!("{} is not in a git repository", root.display()))
                .hint("run this in a checkout, or name one with -C DIR"));
        }
        Ok(Self::inside(root))
    }

    fn inside(root: &Path) -> Self {
        Self { root: root.into(), env: Vec::new(), settings: Vec::new() }
    }

    /// A repository of errand's own, which looks at the files in `work_tree`.
    pub fn private(git_dir: &Path, work_tree: &Path) -> Self {
        let mut git = Self::inside(work_tree);
        git.env.extend(NO_USER_CONFIG.map(|(name, value)| (name, value.into())));
        git.with("GIT_DIR", git_dir).with("GIT_WORK_TREE", work_tree)
    }

    /// The same repository, with one more variable for git.
    #[must_use]
    pub fn with(&self, name: &'static str, value: impl AsRef<OsStr>) -> Self {
        let mut git = self.clone();
        git.env.push((name, value.as_ref().into()));
        git
    }

    /// The same repository, but new objects go to the one in `git_dir`, which must borrow this one's.
    #[must_use]
    pub fn storing_in(&self, git_dir: &Path) -> Self {
        let mut lfs_storage = OsString::from("lfs.storage=");
        lfs_storage.push(git_dir.join("lfs"));
        // Git LFS keeps a store of its own. That one starts empty, and nothing is to be downloaded into it.
        let mut git = self.with("GIT_LFS_SKIP_SMUDGE", "1");
        git.settings.push(lfs_storage);
        git.with("GIT_OBJECT_DIRECTORY", git_dir.join("objects"))
    }

    /// The same repository, which can also read the objects in `folders`.
    #[must_use]
    pub fn borrowing(&self, folders: &[PathBuf]) -> Self {
        let quoted = folders.iter().map(|folder| quote(folder.as_os_str().as_encoded_bytes()));
        self.with("GIT_ALTERNATE_OBJECT_DIRECTORIES", bstr::join(":", quoted).to_os_str_lossy())
    }

    /// `diff-tree` reads the index, however large, though it compares only trees.
    fn without_index(&self) -> Self {
        self.with("GIT_INDEX_FILE", "")
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Makes `root` a repository whose branch `main` has what is there.
    pub async fn init_with_commit(root: &Path) -> Result<Self> {
        let git = Self::inside(root);
        git.ask(&["init", "--quiet", "--template=", "--initial-branch=main"]).await?;
        git.stage_all().await?;
        let settings = ["-c", "user.name=errand", "-c", "user.email=errand@localhost"];
        let commit = ["commit", "--quiet", "--allow-empty", "--no-gpg-sign", "--message=Start"];
        git.ask(&[&settings[..], &commit[..]].concat()).await?;
        Ok(git)
    }

    pub async fn stage_all(&self) -> Result<()> {
        self.ask(&["add", "--all", "--force"]).await.map(drop)
    }
}
