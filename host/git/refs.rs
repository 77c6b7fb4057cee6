//! Refs, branches and pushes in the user's repository.

use std::time::Duration;

use super::Git;
use crate::error::{Code, Result};

const PUSH_TIME: Duration = Duration::from_secs(300);

pub struct TreeChange {
    pub path: Vec<u8>,
    /// What is there afterwards.
    pub kind: Kind,
    pub id: String,
}

pub enum Kind {
    Link,
    Submodule,
    Other,
}

impl Git {
    pub async fn changes(&self, from: &str, to: &str) -> Result<Vec<TreeChange>> {
        let mut command = self.command(&[
            "diff-tree",
            "-r",
            "-z",
            "--raw",
            "--no-renames",
            "--ignore-submodules=none",
            from,
            to,
        ]);
        let raw = super::output_of(&mut command).await?.unwrap_or_default();
        let fields: Vec<_> = raw.split(|&byte| byte == 0).collect();
        let change = |[record, path]: &[&[u8]; 2]| {
            let record: Vec<_> = str::from_utf8(record).unwrap_or_default().split(' ').collect();
            let kind = match record.get(1).copied() {
                Some("120000") => Kind::Link,
                Some("160000") => Kind::Submodule,
                _ => Kind::Other,
            };
            TreeChange {
                path: path.to_vec(),
                kind,
                id: record.get(3).copied().unwrap_or_default().into(),
            }
        };
        Ok(fields.as_chunks().0.iter().map(change).collect())
    }

    pub async fn blob_text(&self, id: &str) -> Result<String> {
        self.must(&["cat-file", "blob", id]).await
    }

    /// Relative to the project, if the user keeps their hooks in it.
    pub async fn hooks_folder(&self) -> Result<Option<String>> {
        let folder = self
            .ask(&["config", "--type=path", "core.hooksPath"])
            .await?
            .map(|folder| crate::home::resolve(&self.root.join(folder)));
        Ok(folder.and_then(|folder| {
            Some(folder.strip_prefix(&self.root).ok()?.to_string_lossy().into_owned())
        }))
    }

    pub async fn set_ref(&self, name: &str, commit: &str) -> Result<()> {
        self.must(&["-c", "core.fsync=reference", "update-ref", name, commit]).await.map(drop)
    }

    /// Deleting a ref locks the packed refs, which other runs may be doing too.
    pub async fn delete_ref(&self, name: &str) -> Result<()> {
        self.must(&["-c", "core.packedRefsTimeout=30000", "update-ref", "-d", name]).await.map(drop)
    }

    /// Makes a branch, or moves it on from `earlier` if the user has neither moved it nor checked it out.
    pub async fn set_branch(
        &self,
        branch: &str,
        commit: &str,
        earlier: Option<&str>,
    ) -> Result<()> {
        let name = format!("refs/heads/{branch}");
        let found =
            self.must(&["for-each-ref", "--format=%(objectname) %(worktreepath)", &name]).await?;
        match found.split_once(' ').unwrap_or_default() {
            (tip, _) if tip == commit => Ok(()),
            (tip, "") if tip.is_empty() || Some(tip) == earlier => self
                .must(&["-c", "core.fsync=reference", "update-ref", &name, commit, tip])
                .await
                .map(drop),
            _ => {
                Err(Code::AlreadyExists
                    .error(format!("{branch} has been changed or is checked out")))
            }
        }
    }

    /// The first of `preferred` that exists, or else any remote.
    pub async fn remote(&self, preferred: &[&str]) -> Result<String> {
        let remotes = self.must(&["remote"]).await?;
        let remote = preferred
            .iter()
            .copied()
            .find(|name| remotes.lines().any(|remote| remote == *name))
            .or(remotes.lines().next());
        remote
            .map(String::from)
            .ok_or_else(|| Code::NotApplicable.error("this repository has no remote"))
    }

    /// Pushes one branch and nothing else, never by force. Returns the remote's name.
    pub async fn push(&self, branch: &str, commit: &str) -> Result<String> {
        let chosen = self.ask(&["config", "remote.pushDefault"]).await?.unwrap_or_default();
        let (remote, refspec) =
            (self.remote(&[&chosen, "origin"]).await?, format!("{commit}:refs/heads/{branch}"));
        let push = [
            "push",
            "--quiet",
            "--no-follow-tags",
            "--recurse-submodules=no",
            "--",
            &remote,
            &refspec,
        ];
        tokio::time::timeout(PUSH_TIME, self.must(&push))
            .await
            .map_err(|_| Code::Unreachable.error("the push timed out"))??;
        Ok(remote)
    }
}
