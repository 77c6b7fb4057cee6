//! Repository facts for a plugin, filtered by its read grants.

use std::fs::File;
use std::sync::Arc;

use serde::Serialize;
use wasmtime::component::Resource;

use super::bindings::{Answer, repository};
use super::brief::Briefing;
use super::guest::Guest;
use crate::base::error::{Code, Result};
use crate::base::text::one_line;
use crate::git::{ChangedFile, Diff, Git};
use crate::store::Content;

const MAX_COMMITS: u32 = 1000;

#[derive(Serialize)]
pub struct Comparison {
    base_commit: String,
    head_commit: String,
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

impl Briefing {
    /// Git only ever gets commit ids that the host resolved, never a plugin's own words.
    fn commit_named(&self, base: &str) -> Result<String> {
        if base.is_empty() {
            return Err(Code::InvalidInput
                .error("the git ref is empty")
                .hint("name a branch, tag or commit"));
        }
        let resolved = self.resolved.revisions.get(base).cloned();
        resolved.or_else(|| (base == "HEAD").then(|| base.into())).ok_or_else(|| {
            let base = one_line(base, 100);
            Code::Denied
                .error(format!("{base:?} is neither HEAD nor a git-ref field of the payload"))
        })
    }

    fn git(&self) -> Result<Git> {
        if self.workspace.grants.is_empty() {
            return Err(
                Code::Denied.error("the repository is closed to a definition with no `reads`")
            );
        }
        Git::at(&self.workspace.root)
    }

    async fn compare(&mut self, base: &str) -> Result<Comparison> {
        let (git, base) = (self.git()?, self.commit_named(base)?);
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
        let ((head_commit, branch, mut untracked), (Diff { patches, files }, base_commit)) =
            (facts?, diff?);

        let grants = &self.workspace.grants;
        let changed = files.len();
        let visible = files.into_iter().filter_map(|file| {
            let names = || std::iter::once(&file.path).chain(&file.old_path);
            let withheld = names().any(|name| grants.is_closed(name));
            names().all(|name| grants.covers(name)).then_some(VisibleFile { file, withheld })
        });
        let files: Vec<_> = visible.collect();
        untracked.retain(|path| grants.check(path).is_ok());
        let (hidden, patches) = (changed - files.len(), Arc::new(patches));
        Ok(Comparison { base_commit, head_commit, branch, files, untracked, hidden, patches })
    }

    async fn commits(&mut self, base: Option<String>, max: u32) -> Result<String> {
        let base = base.map(|base| self.commit_named(&base)).transpose()?;
        let commits = self
            .git()?
            .commits(
                base.as_deref(),
                self.resolved.head.as_deref().unwrap_or("HEAD"),
                max.min(MAX_COMMITS),
            )
            .await?;
        Ok(serde_json::json!(commits).to_string())
    }
}

impl Comparison {
    fn patch(&self, index: u32) -> Result<(String, Content)> {
        let missing = || Code::NotFound.error(format!("the comparison has no file {index}"));
        let VisibleFile { file, withheld } = self.files.get(index as usize).ok_or_else(missing)?;
        if *withheld {
            return Err(Code::Denied
                .error(format!("{} may hold secrets, so its diff is withheld", file.path)));
        }
        let (start, size) = (file.patch_start, file.patch_size);
        Ok((file.path.clone(), Content::File { file: self.patches.clone(), start, size }))
    }
}

impl repository::Host for Guest {
    async fn compare(&mut self, base: String) -> Answer<Resource<Comparison>> {
        let pause = self.clock.pause();
        let compared = async { self.briefing()?.compare(&base).await }.await;
        self.clock.resume(pause);
        self.hand_over(compared)
    }

    async fn commits(&mut self, base: Option<String>, max: u32) -> Answer<String> {
        let pause = self.clock.pause();
        let commits = async { self.briefing()?.commits(base, max).await }.await;
        self.clock.resume(pause);
        Ok(commits.map_err(Into::into))
    }
}

impl repository::HostComparison for Guest {
    fn summary(&mut self, comparison: Resource<Comparison>) -> wasmtime::Result<String> {
        Ok(serde_json::to_string(self.table.get(&comparison)?)?)
    }

    fn patch(&mut self, comparison: Resource<Comparison>, index: u32) -> Answer<Resource<Content>> {
        let patch = self.table.get(&comparison)?.patch(index).and_then(|(path, content)| {
            self.briefing()?.workspace.files_read.insert(path);
            Ok(content)
        });
        self.hand_over(patch)
    }

    fn drop(&mut self, comparison: Resource<Comparison>) -> wasmtime::Result<()> {
        self.take_back(comparison)
    }
}
