//! Commits that are new to the user, and copies of them with other trees, parents or a signature.

use bstr::ByteSlice;

use super::Git;
use super::config::Identity;
use crate::base::error::{Code, IoContext, Result};
use crate::disk::files;

pub struct NewCommit {
    pub id: String,
    pub parents: Vec<String>,
}

impl Git {
    /// What `tips` have that neither `known` nor any branch or tag has, parents first.
    pub async fn new_commits(&self, tips: &[String], known: &str) -> Result<Vec<NewCommit>> {
        let mut command = self.command(&["rev-list", "--topo-order", "--reverse", "--parents"]);
        command.args(tips).args(["--not", known, "--branches", "--tags", "--remotes", "--"]);
        let listed = super::run(&mut command).await?.unwrap_or_default();
        let commits = listed.lines().filter_map(|line| {
            let mut ids = line.split(' ').map(String::from);
            Some(NewCommit { id: ids.next()?, parents: ids.collect() })
        });
        Ok(commits.collect())
    }

    /// The commits of `tip` with this subject that are neither in `head` nor on a remote.
    pub async fn unshared_commits_named(
        &self,
        subject: &str,
        tip: &str,
        head: &str,
    ) -> Result<Vec<String>> {
        let list = ["rev-list", "--no-commit-header", "--format=%H %s"];
        let listed =
            self.must(&[&list[..], &[tip, "--not", head, "--remotes", "--"]].concat()).await?;
        let commits = listed.lines().filter_map(|line| line.split_once(' '));
        Ok(commits.filter(|(_, found)| *found == subject).map(|(id, _)| id.into()).collect())
    }

    /// Whether `head` has the changes of `commit`, though perhaps squashed or rebased.
    pub async fn adds_nothing(&self, head: &str, commit: &str) -> Result<bool> {
        Ok(self.has_object(commit).await
            && self.merge(head, commit).await? == Some(self.tree_of(head).await?))
    }

    /// A commit on `onto` with the changes from `base` to `result`.
    pub async fn replay(&self, base: &str, result: &str, onto: &str) -> Result<String> {
        let identity = self.config().await?.identity();
        let copy = async |tree: &str, parent: &str| {
            self.copy_commit(result, tree, &[parent.into()], &identity, false).await
        };
        // Before git 2.40, a merge finds its base only in the history.
        let merged =
            self.join(&copy(onto, base).await?, &copy(result, base).await?, "Replay\n").await?;
        copy(&merged, onto).await
    }

    pub async fn is_ancestor(&self, ancestor: &str, commit: &str) -> Result<bool> {
        Ok(self.ask(&["merge-base", "--is-ancestor", ancestor, commit]).await?.is_some())
    }

    /// The tree that merging two commits gives, if they merge cleanly.
    pub async fn merge(&self, ours: &str, theirs: &str) -> Result<Option<String>> {
        let options = ["--write-tree", "--no-messages", "--allow-unrelated-histories"];
        self.ask(&[&["merge-tree"], &options[..], &[ours, theirs]].concat()).await
    }

    /// A commit that has both: one of the two if it has the other, and else their merge.
    pub async fn join(&self, ours: &str, theirs: &str, message: &str) -> Result<String> {
        if self.is_ancestor(theirs, ours).await? {
            return Ok(ours.into());
        } else if self.is_ancestor(ours, theirs).await? {
            return Ok(theirs.into());
        }
        let merge =
            ["merge-tree", "--write-tree", "--no-messages", "--name-only", "-z", ours, theirs];
        let output = self.command(&merge).output().await.cannot("run git")?;
        let tree = match &super::split_fields(&output.stdout)[..] {
            [tree] if output.status.success() => tree.to_string(),
            [_, conflicts @ ..] => {
                return Err(Code::NotApplicable
                    .error(format!("they conflict in {}", files::list(conflicts))));
            }
            [] => {
                return Err(
                    Code::NotApplicable.error(String::from_utf8_lossy(&output.stderr).trim())
                );
            }
        };
        let mut git = self.clone();
        for (name, value) in self.config().await?.identity().variables() {
            git = git.with(name, value);
        }
        let commit = [
            "-c",
            "core.fsync=loose-object",
            "commit-tree",
            "--no-gpg-sign",
            "-p",
            ours,
            "-p",
            theirs,
            &tree,
        ];
        Ok(git.feed(&commit, message.as_bytes()).await?.trim_ascii().to_str_lossy().into())
    }

    /// A commit by `committer` with the author, date and message of `original`.
    pub async fn copy_commit(
        &self,
        original: &str,
        tree: &str,
        parents: &[String],
        committer: &Identity,
        is_signed: bool,
    ) -> Result<String> {
        let format = "--format=format:%an%x00%ae%x00%ad%x00%B";
        let show = ["log", "-1", "--no-show-signature", "--date=raw", format, original, "--"];
        let shown = self.feed(&show, b"").await?;
        let [name, email, date, message] = shown.splitn_str(4, "\0").collect::<Vec<_>>()[..] else {
            return Err(Code::Io.error(format!("git cannot show the commit {original}")));
        };
        let git = self
            .with("GIT_AUTHOR_NAME", name.to_os_str_lossy())
            .with("GIT_AUTHOR_EMAIL", email.to_os_str_lossy())
            .with("GIT_AUTHOR_DATE", [b"@", date].concat().to_os_str_lossy())
            .with("GIT_COMMITTER_NAME", &committer.name)
            .with("GIT_COMMITTER_EMAIL", &committer.email);
        let tree = format!("{tree}^{{tree}}");
        let signing = if is_signed { "--gpg-sign" } else { "--no-gpg-sign" };
        let mut args = vec!["-c", "core.fsync=loose-object", "commit-tree", signing, &tree];
        args.extend(parents.iter().flat_map(|parent| ["-p", parent]));
        Ok(git.feed(&args, message).await?.trim_ascii().to_str_lossy().into())
    }
}
