//! Repository facts for a plugin, filtered by its read grants.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use serde::Serialize;

use super::grants::Grants;
use super::resolved::Resolved;
use crate::base::error::{Code, Result};
use crate::base::text::one_line;
use crate::git::{ChangedFile, Diff, Git};
use crate::store::Content;

const MAX_COMMITS: u32 = 1000;

#[derive(Serialize)]
pub struct Comparison {
    base_commit: String,
    head_commit: String,
    /// False if the task starts from a commit, which is then all that is compared.
    is_working_tree: bool,
    branch: Option<String>,
    files: Vec<VisibleFile>,
    untracked: Vec<String>,
    hidden: usize,
    #[serde(skip)]
    patches: Arc<File>,
}

/// A closed file keeps its name, since a reviewer must know that one was committed.
#[derive(Serialize)]
struct VisibleFile {
    #[serde(flatten)]
    file: ChangedFile,
    withheld: bool,
}

pub struct Repository<'a> {
    pub root: &'a Path,
    pub grants: &'a Grants,
    pub resolved: &'a Resolved,
}

impl Repository<'_> {
    /// Git only ever gets commit ids that the host resolved, never a plugin's own words.
    fn commit_named(&self, base: &str) -> Result<String> {
        if base.is_empty() {
            return Err(Code::InvalidInput
                .error("the git ref is empty")
                .hint("name a branch, tag or commit"));
        }
        match self.resolved.revisions.get(base) {
            Some(commit) => Ok(commit.clone()),
            None if base == "HEAD" => Ok(base.into()),
            None => {
                let base = one_line(base, 100);
                Err(Code::Denied
                    .error(format!("{base:?} is neither HEAD nor a git-ref field of the payload")))
            }
        }
    }

    fn git(&self) -> Result<Git> {
        if self.grants.is_empty() {
            return Err(
                Code::Denied.error("the repository is closed to a definition with no `reads`")
            );
        }
        Git::at(self.root)
    }

    pub async fn compare(&self, base: &str) -> Result<Comparison> {
        let git = self.git()?;
        let base = self.commit_named(base)?;
        let head = self.resolved.head.as_deref();
        let diff = async {
            let base_commit = git.fork_point(&base, head.unwrap_or("HEAD")).await?;
            Result::<_>::Ok((git.diff(&base_commit, head).await?, base_commit))
        };
        let facts = async {
            let Some(head) = head else {
                return tokio::try_join!(git.resolve("HEAD"), git.branch(), git.untracked());
            };
            Ok((head.to_owned(), None, Vec::new()))
        };
        let (facts, diff) = tokio::join!(facts, diff);
        let (head_commit, branch, mut untracked) = facts?;
        let (Diff { patches, files }, base_commit) = diff?;

        let changed = files.len();
        let files: Vec<_> = files.into_iter().filter_map(|file| self.if_granted(file)).collect();
        untracked.retain(|path| self.grants.check(path).is_ok());
        Ok(Comparison {
            is_working_tree: head.is_none(),
            base_commit,
            head_commit,
            branch,
            hidden: changed - files.len(),
            files,
            untracked,
            patches: Arc::new(patches),
        })
    }

    /// A renamed file must be granted under both of its names.
    fn if_granted(&self, file: ChangedFile) -> Option<VisibleFile> {
        let names = || std::iter::once(&file.path).chain(&file.old_path);
        let withheld = names().any(|name| self.grants.is_closed(name));
        let is_granted = names().all(|name| self.grants.covers(name));
        is_granted.then_some(VisibleFile { file, withheld })
    }

    pub async fn commits(&self, base: Option<String>, max: u32) -> Result<String> {
        let base = base.map(|base| self.commit_named(&base)).transpose()?;
        let head = self.resolved.head.as_deref().unwrap_or("HEAD");
        let commits = self.git()?.commits(base.as_deref(), head, max.min(MAX_COMMITS)).await?;
        Ok(serde_json::json!(commits).to_string())
    }
}

impl Comparison {
    /// The path of a changed file, and its diff.
    pub fn patch(&self, index: u32) -> Result<(String, Content)> {
        let missing = || Code::NotFound.error(format!("the comparison has no file {index}"));
        let VisibleFile { file, withheld } = self.files.get(index as usize).ok_or_else(missing)?;
        if *withheld {
            return Err(Code::Denied
                .error(format!("{} may hold secrets, so its diff is withheld", file.path)));
        }
        let content = Content::File {
            file: self.patches.clone(),
            start: file.patch_start,
            size: file.patch_size,
        };
        Ok((file.path.clone(), content))
    }
}
