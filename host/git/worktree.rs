//! Reads and changes the user's working tree through an index of errand's own.

use std::ffi::OsStr;
use std::io::{Seek, Write};
use std::os::unix::ffi::OsStrExt;

use tempfile::TempDir;

use super::{Git, Layout};
use crate::error::{Code, IoContext, Result};
use crate::private;

struct OwnIndex<'a> {
    git: &'a Git,
    folder: TempDir,
}

impl<'a> OwnIndex<'a> {
    fn new(git: &'a Git) -> Result<Self> {
        Ok(Self { git, folder: tempfile::tempdir().cannot("make a temporary folder")? })
    }

    async fn run(&self, args: &[&str], input: &[u8]) -> Result<String> {
        let settings = [
            "core.splitIndex=false",
            "core.fsmonitor=false",
            "core.safecrlf=false",
            "user.name=errand",
            "user.email=errand@localhost",
        ];
        let mut command = self
            .git
            .command(&[settings.map(|setting| ["-c", setting]).as_flattened(), args].concat());
        let stdin = tempfile::tempfile()
            .and_then(|mut file| file.write_all(input).and_then(|()| file.rewind()).map(|()| file));
        command
            .env("GIT_INDEX_FILE", self.folder.path().join("index"))
            .stdin(stdin.cannot("make a temporary file")?);
        super::run(&mut command)
            .await?
            .ok_or_else(|| Code::NotApplicable.error("they conflict with the working tree"))
    }

    async fn commit(&self, tree: &str, parent: &str) -> Result<String> {
        self.run(&["commit-tree", "--no-gpg-sign", "-p", parent, tree], b"Uncommitted changes\n")
            .await
    }
}

impl Git {
    pub async fn has_uncommitted_changes(&self) -> Result<bool> {
        Ok(!self.must(&["status", "--porcelain", "--ignore-submodules"]).await?.is_empty())
    }

    /// A commit on HEAD that holds the working tree, untracked files included and `.env` files not.
    pub async fn commit_working_tree(&self) -> Result<String> {
        let (index, head) = (OwnIndex::new(self)?, self.resolve("HEAD").await?);
        if let Some(users) =
            Layout::of(&self.root).map(|layout| layout.index()).filter(|path| path.exists())
        {
            private::copy_with_time(&users, &index.folder.path().join("index"))?;
        }
        index
            .run(
                &[
                    "add",
                    "--all",
                    "--no-warn-embedded-repo",
                    "--",
                    ".",
                    ":(exclude,glob)**/.env*",
                    ":(exclude,glob)**/.env*/**",
                ],
                b"",
            )
            .await?;
        let tree = index.run(&["write-tree"], b"").await?;
        if tree == self.must(&["rev-parse", "HEAD^{tree}"]).await? {
            Ok(head)
        } else {
            index.commit(&tree, &head).await
        }
    }

    /// Merges the change from `base` to `result` into the files as they are now: wholly, or not at all.
    pub async fn merge_into_working_tree(&self, base: &str, result: &str) -> Result<()> {
        let (index, _turn) = (OwnIndex::new(self)?, private::lock_dir(&self.root)?);
        let is_folder = |path: &[u8]| {
            self.root
                .join(OsStr::from_bytes(path))
                .symlink_metadata()
                .is_ok_and(|found| found.is_dir())
        };
        let changed = self
            .changes(base, result)
            .await?
            .into_iter()
            .map(|change| change.path)
            .filter(|path| !is_folder(path));
        let paths: Vec<u8> = changed.flat_map(|path| path.into_iter().chain([0])).collect();
        index.run(&["read-tree", "--no-sparse-checkout", base], b"").await?;
        index
            .run(&["update-index", "--add", "--remove", "--replace", "-z", "--stdin"], &paths)
            .await?;
        // Both sides get `base` as their parent, which makes it what they are merged over.
        let ours = index.commit(&index.run(&["write-tree"], b"").await?, base).await?;
        let theirs = index.commit(&format!("{result}^{{tree}}"), base).await?;
        let merged = index
            .run(&["merge-tree", "--write-tree", "--no-messages", &ours, &theirs], b"")
            .await?;
        index
            .run(
                &[
                    "read-tree",
                    "--no-sparse-checkout",
                    "--no-recurse-submodules",
                    "-m",
                    "-u",
                    &ours,
                    &merged,
                ],
                b"",
            )
            .await
            .map(drop)
    }
}
