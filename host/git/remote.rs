//! Reads files from a stranger's repository. Nothing is checked out, so nothing in it can run or link.

use tempfile::TempDir;

use super::Git;
use crate::base::error::{Code, IoContext, Result};

pub struct Fetched {
    git: Git,
    pub commit: String,
    _folder: TempDir,
}

pub struct Blob {
    pub path: String,
    pub size: u64,
    id: String,
}

impl Fetched {
    pub async fn from(url: &str, rev: &str) -> Result<Self> {
        let folder = tempfile::tempdir().cannot("make a temporary folder")?;
        let git = Git::inside(folder.path());
        git.ask(&["init", "--quiet", "--bare", "--template=", "."]).await?;
        let fetch = [
            "--git-dir=.",
            "fetch",
            "--quiet",
            "--depth=1",
            "--no-tags",
            "--no-auto-gc",
            "--",
            url,
            rev,
        ];
        git.ask(&fetch).await.map_err(|error| error.with_code(Code::Unreachable))?;
        let commit = git
            .ask(&["--git-dir=.", "rev-parse", "FETCH_HEAD^{commit}"])
            .await?
            .unwrap_or_default();
        Ok(Self { git, commit, _folder: folder })
    }

    /// The regular files.
    pub async fn files(&self) -> Result<Vec<Blob>> {
        let listed = self
            .git
            .ask(&["--git-dir=.", "ls-tree", "-r", "-l", "-z", &self.commit])
            .await?
            .unwrap_or_default();
        let blobs = listed.split_terminator('\0').filter_map(|entry| {
            let (facts, path) = entry.split_once('\t')?;
            match facts.split_whitespace().collect::<Vec<_>>()[..] {
                ["100644" | "100755", _, id, size] => {
                    Some(Blob { path: path.into(), size: size.parse().ok()?, id: id.into() })
                }
                _ => None,
            }
        });
        Ok(blobs.collect())
    }

    pub async fn read(&self, blob: &Blob) -> Result<Vec<u8>> {
        let mut command = self.git.command(&["--git-dir=.", "cat-file", "blob", &blob.id]);
        Ok(super::output_of(&mut command).await?.unwrap_or_default())
    }
}
