//! Fixes what a task starts from, so that nothing the user does later shows in it.

use std::collections::HashSet;
use std::path::Path;

use bstr::{BString, ByteSlice};

use super::usual;
use crate::base::error::{Code, Result};
use crate::disk::files;
use crate::disk::hidden::{Hidden, may_hold_secrets};
use crate::git::{Edit, Git, Layout, Object, Status, index, project_root};
use crate::model::{Authority, Launch, Snapshot};

/// A larger untracked file is lent, not stored: it would stay in the user's repository for weeks.
const MAX_UNTRACKED_BYTES: u64 = 8 << 20;

/// The whole message of a commit that holds what the user had not committed.
const UNCOMMITTED: &str = "Uncommitted changes";

/// The snapshots of uncommitted changes that `commit` is built on.
pub async fn uncommitted_in(git: &Git, commit: &str, head: &str) -> Result<Vec<String>> {
    git.unshared_commits_named(UNCOMMITTED, commit, head).await
}

/// The user's files as they are now. Research gets `None` where there is no commit to build on, or no
/// repository that can be written to, and then reads the folder as it is.
pub async fn of_working_tree(launch: &Launch) -> Result<Option<Snapshot>> {
    match take(launch).await {
        Err(error) if launch.authority == Authority::Research => {
            let is_writable = Layout::of(&launch.project).is_some_and(|layout| {
                rustix::fs::access(layout.objects(), rustix::fs::Access::WRITE_OK).is_ok()
            });
            if is_writable && error.code != Code::NotApplicable { Err(error) } else { Ok(None) }
        }
        taken => taken.map(Some),
    }
}

async fn take(launch: &Launch) -> Result<Snapshot> {
    let is_edit = launch.authority == Authority::Edit;
    let mut taking = Taking {
        project: &launch.project,
        hidden: Hidden::new(&launch.hide)?,
        named: if is_edit { &launch.named_files } else { &[] },
        snapshot: Snapshot::default(),
    };
    let git = Git::at(&launch.project)?;
    let status = git.status().await?;
    let head = status.head()?.to_owned();
    let mut parents = vec![head.clone()];
    // An agent that edits must not be able to take the user's changes back with `git reset`.
    if !is_edit {
        let staged: Vec<_> = status
            .changed
            .iter()
            .filter(|edit| edit.old != edit.new && !taking.conceals(&edit.path))
            .cloned()
            .collect();
        if !staged.is_empty() {
            parents.push(
                git.commit_edits(
                    &[&head],
                    &staged,
                    "Staged changes\n",
                    &git.config().await?.identity(),
                )
                .await?,
            );
        }
    }
    let commit = taking.commit(&git, b"", &status, &parents).await?;
    let mut snapshot = Snapshot { commit, branch: status.branch, ..taking.snapshot };
    snapshot.uncommitted_on = (snapshot.commit != head).then(|| head.clone());
    if !is_edit && snapshot.commit != head {
        snapshot.staged = parents.pop();
        snapshot.head = Some(head);
    }
    snapshot.is_on_a_branch = !is_edit && snapshot.head.is_none() && snapshot.branch.is_some();
    snapshot.unstored.sort();
    Ok(snapshot)
}

/// Keeps the snapshot from the user's `git gc`, with a ref for each of these tasks.
pub async fn hold(project: &Path, snapshot: &Snapshot, task_ids: &[&str]) -> Result<()> {
    for (path, commit) in held_commits(snapshot) {
        let refs: Vec<_> = task_ids.iter().map(|id| (ref_name(id), Some(commit.into()))).collect();
        Git::at(&files::at(project, path))?.update_refs(&refs).await?;
    }
    Ok(())
}

/// Once a task has ended, any work of its own has the snapshot among its parents.
pub fn release(project: &Path, snapshot: &Snapshot, task_id: &str) {
    for git in
        held_commits(snapshot).filter_map(|(path, _)| Git::at(&files::at(project, path)).ok())
    {
        git.forget_ref(&ref_name(task_id));
    }
}

fn held_commits(snapshot: &Snapshot) -> impl Iterator<Item = (&[u8], &str)> {
    let own = (!snapshot.is_on_a_branch).then_some((&b""[..], snapshot.commit.as_str()));
    own.into_iter()
        .chain(snapshot.submodules.iter().map(|(path, commit)| (path.as_bytes(), commit.as_str())))
}

fn ref_name(task_id: &str) -> String {
    format!("refs/errand/starts/{task_id}")
}

struct Taking<'a> {
    project: &'a Path,
    hidden: Hidden,
    named: &'a [String],
    snapshot: Snapshot,
}

impl Taking<'_> {
    /// A tracked one keeps its committed version.
    fn conceals(&self, path: &[u8]) -> bool {
        may_hold_secrets(path) || self.hidden.covers(path, false)
    }

    /// A commit of one repository's working tree, or its HEAD if that is the same.
    async fn commit(
        &mut self,
        git: &Git,
        prefix: &[u8],
        status: &Status,
        parents: &[String],
    ) -> Result<String> {
        let changed: HashSet<_> = status.changed.iter().map(|edit| &edit.path).collect();
        let untracked: HashSet<_> = status.untracked.iter().collect();
        let mut settled = Vec::new();
        let mut from_disk = Vec::new();
        for edit in &status.changed {
            let path = files::join(prefix, &edit.path);
            let has_left_the_index = edit.old.is_some() && edit.new.is_none();
            if self.conceals(&path) {
                self.snapshot.withheld.push(path);
            } else if let Some(commit) = Box::pin(self.commit_submodule(edit, &path)).await? {
                settled.push(Edit { new: Object::submodule(&commit), ..edit.clone() });
            } else if has_left_the_index && !untracked.contains(&edit.path) {
                settled.push(edit.clone());
            } else if !edit.is_of_submodule() || !files::at(self.project, &path).is_dir() {
                from_disk.push(edit.clone());
            }
        }
        let is_always_ignored = usual::always_ignored(git.root());
        let named = self.ignored_named_files(git, prefix).await?;
        for own_path in
            status.untracked.iter().filter(|path| !is_always_ignored(path)).chain(&named)
        {
            let path = files::join(prefix, own_path.trim_end_with(|c| c == '/'));
            let Some(found) = files::look(self.project, &path) else { continue };
            if self.conceals(&path) {
                self.snapshot.withheld.push(path);
            } else if found.is_dir() || found.len() > MAX_UNTRACKED_BYTES {
                self.snapshot.unstored.push(path);
            } else if !changed.contains(own_path) {
                from_disk.push(Edit { path: own_path.clone(), old: None, new: None });
            }
        }
        if settled.is_empty() && from_disk.is_empty() && parents.len() == 1 {
            return Ok(parents[0].clone());
        }

        let paths: Vec<_> = from_disk.iter().map(|edit| &edit.path).collect();
        let (config, filters) =
            tokio::try_join!(git.config(), git.attribute("filter", &paths, None))?;
        let locked = from_disk.extract_if(.., |edit| {
            filters.get(&edit.path).is_some_and(|name| config.is_locked(name))
        });
        self.snapshot.withheld.extend(locked.map(|edit| files::join(prefix, &edit.path)));
        git.store_files(&mut from_disk, index::hash_kind(&parents[0])).await?;
        let edits: Vec<_> =
            settled.into_iter().chain(from_disk).filter(|edit| edit.old != edit.new).collect();
        if edits.is_empty() && parents.len() == 1 {
            return Ok(parents[0].clone());
        }
        let parents: Vec<_> = parents.iter().map(String::as_str).collect();
        git.commit_edits(&parents, &edits, &format!("{UNCOMMITTED}\n"), &config.identity()).await
    }

    async fn commit_submodule(&mut self, edit: &Edit, path: &BString) -> Result<Option<String>> {
        let is_folder = || files::look(self.project, path).is_some_and(|found| found.is_dir());
        if !edit.is_of_submodule() || edit.new.is_none() || !is_folder() {
            return Ok(None);
        }
        let Ok(git) = Git::at(&files::at(self.project, path)) else { return Ok(None) };
        let status = git.status().await?;
        let Ok(head) = status.head() else { return Ok(None) };
        let commit = self.commit(&git, path, &status, &[head.into()]).await?;
        self.snapshot.submodules.push((path.clone(), commit.clone()));
        Ok(Some(commit))
    }

    /// A file that the user names is to be worked on, whatever their ignore files say.
    async fn ignored_named_files(&self, git: &Git, prefix: &[u8]) -> Result<Vec<BString>> {
        let is_own = |path: &&String| {
            let folder = files::at(self.project, files::split(path.as_bytes()).0);
            prefix.is_empty() && project_root(&folder).is_ok_and(|root| root == self.project)
        };
        let named: Vec<BString> =
            self.named.iter().filter(is_own).map(|path| path.as_str().into()).collect();
        Ok(git.ignored_among(&named).await?.into_iter().collect())
    }
}
