//! Refs, branches and pushes in the user's repository.

use std::collections::HashMap;
use std::time::Duration;

use super::{Git, Layout};
use crate::base::error::{Code, Result};
use crate::base::logging::OrLog;
use crate::sys::spawn;

const PUSH_TIME: Duration = Duration::from_secs(300);
const LOCK_PATIENCE: Duration = Duration::from_secs(2);

/// Deleting a ref locks the packed refs, which other runs may be doing too.
const UPDATE_REFS: [&str; 5] =
    ["-c", "core.fsync=reference", "-c", "core.packedRefsTimeout=5000", "update-ref"];

/// Where a branch stands.
pub struct Tip {
    pub commit: String,
    pub is_checked_out: bool,
}

impl Git {
    /// Sets each ref to its commit, or deletes it, all in one step.
    pub async fn update_refs(&self, refs: &[(String, Option<String>)]) -> Result<()> {
        if refs.is_empty() {
            return Ok(());
        }
        let lines = refs.iter().map(|(name, commit)| match commit {
            Some(commit) => format!("update {name} {commit}\n"),
            None => format!("delete {name}\n"),
        });
        self.change_refs(&lines.collect::<String>()).await
    }

    /// Each line of `commands` is for one of errand's own refs.
    async fn change_refs(&self, commands: &str) -> Result<()> {
        let args = [&UPDATE_REFS[..], &["--stdin"]].concat();
        let Err(error) = self.feed(&args, commands.as_bytes()).await else { return Ok(()) };
        // A git that was killed leaves its locks. One that is alive holds them only for a moment.
        let folder = Layout::of(&self.root).map(|layout| layout.common_dir).unwrap_or_default();
        let locks = commands
            .lines()
            .filter_map(|line| Some(folder.join(format!("{}.lock", line.split(' ').nth(1)?))));
        let locks: Vec<_> = locks.filter(|lock| lock.exists()).collect();
        if locks.is_empty() {
            return Err(error);
        }
        tokio::time::sleep(LOCK_PATIENCE).await;
        for lock in locks {
            let _ = std::fs::remove_file(lock);
        }
        self.feed(&args, commands.as_bytes()).await.map(drop)
    }

    /// For tidying up, where nothing can be awaited. A ref that stays does no harm.
    pub fn forget_ref(&self, name: &str) {
        let mut command = self.command(&[&UPDATE_REFS[..], &["-d", name]].concat());
        if let Some(output) = command.as_std_mut().output().or_log("run git")
            && !output.status.success()
        {
            tracing::warn!(
                "cannot remove {name}: {}",
                String::from_utf8_lossy(&output.stderr).trim()
            );
        }
    }

    /// The branches, tags and remote-tracking branches, as lines of `packed-refs`.
    pub async fn public_refs(&self) -> Result<Vec<u8>> {
        let format = "--format=%(objectname) %(refname)";
        self.feed(&["for-each-ref", format, "refs/heads", "refs/tags", "refs/remotes"], b"").await
    }

    /// Those of `branches` that exist, by name.
    pub async fn tips(&self, branches: &[&str]) -> Result<HashMap<String, Tip>> {
        let mut command = self.command(&[
            "for-each-ref",
            "--format=%(refname:strip=2) %(objectname) %(worktreepath)",
        ]);
        command.args(branches.iter().map(|branch| format!("refs/heads/{branch}")));
        let listed = super::run(&mut command).await?.unwrap_or_default();
        let tips = listed.lines().filter_map(|line| {
            let (name, rest) = line.split_once(' ')?;
            let (commit, worktree) = rest.split_once(' ')?;
            Some((name.into(), Tip { commit: commit.into(), is_checked_out: !worktree.is_empty() }))
        });
        Ok(tips.collect())
    }

    /// Moves a branch that stands at `from`, or makes one that does not exist, and deletes `instead_of`.
    pub async fn move_branch(
        &self,
        branch: &str,
        from: Option<&str>,
        to: &str,
        instead_of: Option<&str>,
    ) -> Result<()> {
        let command = match from {
            Some(from) => format!("update refs/heads/{branch} {to} {from}\n"),
            None => format!("create refs/heads/{branch} {to}\n"),
        };
        // The deletion only tidies up, and alone needs a lock that a killed git may have left.
        if let Some(name) = instead_of
            && self.change_refs(&format!("{command}delete {name}\n")).await.is_ok()
        {
            return Ok(());
        }
        self.change_refs(&command).await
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
        let remote = self.remote(&[&chosen, "origin"]).await?;
        let refspec = format!("{commit}:refs/heads/{branch}");
        let push = [
            "push",
            "--quiet",
            "--no-follow-tags",
            "--recurse-submodules=no",
            "--",
            &remote,
            &refspec,
        ];
        // Git LFS uploads its files from the user's pre-push hook.
        let mut command = self.command_with_hooks(&push);
        // Otherwise it could reach the remote after the task was settled as not pushed.
        spawn::die_with_parent(command.as_std_mut());
        tokio::time::timeout(PUSH_TIME, super::run(&mut command))
            .await
            .map_err(|_| Code::Unreachable.error("the push timed out"))??
            .ok_or_else(|| Code::Io.error("git push failed"))?;
        Ok(remote)
    }
}
