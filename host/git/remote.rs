//! Fetches pull requests, and reads files from a stranger's repository.
//! Nothing is checked out, so nothing in it can run or link.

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

impl Git {
    /// Fetches a pull request, and the remote's default branch. Returns their commits.
    pub async fn fetch_pull_request(&self, number: u64) -> Result<(String, String)> {
        // In a fork, pull requests are made to `upstream`.
        let remote = self.remote(&["upstream", "origin"]).await?;
        let pull = self.pull_request_ref(&remote, number).await?;

        // Refs of this call's own, since parallel fetches would race on FETCH_HEAD or a shared one.
        let own = format!("refs/errand/fetch/{}", crate::model::new_id());
        let head = format!("{own}/head");
        let base = format!("{own}/base");
        let options = [
            "fetch",
            "--quiet",
            "--no-tags",
            "--no-write-fetch-head",
            "--no-auto-gc",
            "--no-recurse-submodules",
            "--refmap=",
        ];
        let wanted = ["--", &remote, &format!("{pull}:{head}"), &format!("HEAD:{base}")];
        self.ask(&[&options[..], &wanted[..]].concat()).await?;
        let commits = tokio::try_join!(self.resolve(&head), self.resolve(&base));
        self.update_refs(&[(head, None), (base, None)]).await?;
        commits
    }

    /// GitHub and GitLab each have their own name for it.
    async fn pull_request_ref(&self, remote: &str, number: u64) -> Result<String> {
        let names =
            [format!("refs/pull/{number}/head"), format!("refs/merge-requests/{number}/head")];
        let list = ["ls-remote", "--", remote, &names[0], &names[1], "HEAD"];
        let listed = self.ask(&list).await?.unwrap_or_default();
        let is_offered =
            |name: &String| listed.lines().any(|line| line.split('\t').nth(1) == Some(name));
        let missing = || Code::NotFound.error(format!("{remote} has no pull request {number}"));
        names.into_iter().find(is_offered).ok_or_else(missing)
    }
}
