//! Questions about a repository's commits and branches. None of them changes it.

use serde::Serialize;

use super::Git;
use crate::base::error::{Code, Error, Result};

#[derive(Serialize)]
pub struct Commit {
    commit: String,
    author: String,
    date: String,
    subject: String,
    body: String,
}

impl Git {
    pub async fn version() -> Option<String> {
        let version = Self::inside("/".as_ref()).must(&["--version"]).await.ok()?;
        Some(version.trim_start_matches("git version ").into())
    }

    /// The commit that a branch, tag or other revision names.
    pub async fn resolve(&self, revision: &str) -> Result<String> {
        let commit = format!("{revision}^{{commit}}");
        let found =
            self.ask(&["rev-parse", "--verify", "--quiet", "--end-of-options", &commit]).await?;
        // `^main` also verifies, and comes back with its caret.
        let found = found.filter(|id| id.bytes().all(|byte| byte.is_ascii_hexdigit()));
        found.ok_or_else(|| match revision {
            "HEAD" => no_commit_yet(),
            _ => Code::InvalidInput
                .error(format!("this repository has no branch, tag or commit {revision:?}"))
                .hint("`git branch --all` lists its branches"),
        })
    }

    /// The commit where `head` left `base`.
    pub async fn fork_point(&self, base: &str, head: &str) -> Result<String> {
        self.ask(&["merge-base", base, head]).await?.ok_or_else(|| {
            Code::NotApplicable
                .error("the base and HEAD share no history")
                .hint("in a shallow clone, run `git fetch --unshallow`")
        })
    }

    /// HEAD's commit, and its branch if it is on one.
    pub async fn head(&self) -> Result<(String, Option<String>)> {
        let Ok(shown) =
            self.must(&["rev-parse", "HEAD", "--symbolic-full-name", "HEAD", "--"]).await
        else {
            // This says why.
            return Ok((self.resolve("HEAD").await?, None));
        };
        let mut lines = shown.lines();
        let commit = lines.next().unwrap_or_default();
        let branch = lines.next().and_then(|name| name.strip_prefix("refs/heads/"));
        Ok((commit.into(), branch.map(String::from)))
    }

    pub async fn branch(&self) -> Result<Option<String>> {
        self.ask(&["symbolic-ref", "--quiet", "--short", "HEAD"]).await
    }

    /// The paths in the index that lie at or below these, or all of them.
    pub async fn tracked(&self, paths: &[&str]) -> Result<Vec<String>> {
        let args = [&["--literal-pathspecs", "ls-files", "-z", "--"], paths].concat();
        Ok(self.fields(&args, b"").await?.iter().map(ToString::to_string).collect())
    }

    /// Whether any file of a commit holds this text.
    pub async fn mentions(&self, commit: &str, text: &str) -> Result<bool> {
        let mut command =
            self.command(&["grep", "--quiet", "--fixed-strings", "-f", "-", commit, "--"]);
        Ok(super::command::exchange(&mut command, Some(text.as_bytes())).await?.is_some())
    }

    pub async fn untracked(&self) -> Result<Vec<String>> {
        let listed = self.ask(&["ls-files", "-z", "--others", "--exclude-standard"]).await?;
        Ok(listed.unwrap_or_default().split_terminator('\0').map(String::from).collect())
    }

    /// The newest commits of `head` that `base` lacks.
    pub async fn commits(&self, base: Option<&str>, head: &str, max: u32) -> Result<Vec<Commit>> {
        let range = base.map_or(head.into(), |base| format!("{base}..{head}"));
        let format = "--format=%H%x00%an%x00%aI%x00%s%x00%b";
        let max = format!("--max-count={max}");
        let args =
            ["log", "-z", "--no-show-signature", "--encoding=UTF-8", format, &max, &range, "--"];
        let log = self.ask(&args).await?.unwrap_or_default();
        let fields: Vec<_> = log.split('\0').collect();
        let commits = fields.as_chunks().0.iter().map(|fields: &[&str; 5]| {
            let [commit, author, date, subject, body] = fields.map(String::from);
            Commit { commit, author, date, subject, body }
        });
        Ok(commits.collect())
    }
}

pub fn no_commit_yet() -> Error {
    Code::NotApplicable.error("the repository has no commit yet").hint("make a first commit")
}
