//! Turns what changed in one repository of a workspace into edits, with the user's filters applied.

use std::collections::{BTreeSet, HashSet};

use bstr::BString;

use super::agent_history::History;
use super::new_files::{NewFiles, Sorting, is_ignore_file, make_safe_for_git};
use crate::base::error::Result;
use crate::disk::files;
use crate::git::{Edit, Filters, Git, Mode, Object};
use crate::model::Authority;
use crate::workspace::originals::{Beginning, Original};
use crate::workspace::source::{self, Source};
use crate::workspace::{Changes, Workspace, lend};

/// The submodules whose files have changed, each with its path in the project and its new commit.
pub type MovedSubmodules = [(BString, String)];

/// Reads the agent's work in one source.
pub struct Gathering<'a> {
    workspace: &'a Workspace,
    pub position: usize,
    pub source: &'a Source,
    pub staging: &'a Git,
    pub history: History,
    /// The project's files that the payload names.
    named: &'a [String],
    authority: Authority,
    filters: Filters<'a>,
}

/// Paths are as the source has them.
pub struct Gathered {
    /// From the start to the agent's files.
    pub edits: Vec<Edit>,
    pub originals: Vec<Original>,
    /// Work that cannot be delivered.
    pub aside: BTreeSet<BString>,
    /// What git ignores, and is more than a cache.
    pub left_out: Vec<BString>,
}

impl<'a> Gathering<'a> {
    pub fn new(
        workspace: &'a Workspace,
        position: usize,
        staging: &'a Git,
        history: History,
        named: &'a [String],
        authority: Authority,
    ) -> Self {
        let source = &workspace.sources[position];
        let filters = workspace.filters(position, staging);
        Self { workspace, position, source, staging, history, named, authority, filters }
    }

    /// The history is filtered too.
    pub async fn gather(&mut self, changes: &Changes, moved: &MovedSubmodules) -> Result<Gathered> {
        let tracked = self.workspace.own(self.position, changes.tracked().iter());
        let NewFiles { work, aside, left_out } = self.sort_new_files(changes, &tracked).await?;
        let untracked = self.untracked_by_the_agent().await?;
        let on_disk = tracked.into_iter().chain(work).filter(|path| !untracked.contains(path));
        let mut edits = self.workspace.store(self.source, self.staging, on_disk).await?;
        self.history.filter(self.source, self.staging, &mut self.filters).await?;
        self.filters.clean(&mut edits, None).await?;
        let originals = edits.iter().filter_map(|edit| self.original(edit)).collect();

        let is_wanted = |edit: &&Edit| untracked.contains(&edit.path) || self.is_only_staged(edit);
        let mut staged: Vec<_> = self.history.staged.iter().filter(is_wanted).cloned().collect();
        self.filters.clean(&mut staged, None).await?;
        edits.append(&mut staged);
        for (path, commit) in moved {
            if source::owner(&self.workspace.sources, path) == self.position {
                edits.push(Edit {
                    path: path[self.source.prefix.len()..].into(),
                    old: self.workspace.checkout.entry(path).map(|entry| entry.object),
                    new: Object::submodule(commit),
                });
            }
        }
        edits.retain(|edit| edit.old != edit.new);
        Ok(Gathered { edits, originals, aside, left_out })
    }

    /// A commit on `result` that adds the files which cannot be delivered, if there are any.
    pub async fn commit_aside(
        &mut self,
        result: &str,
        aside: BTreeSet<BString>,
    ) -> Result<Option<String>> {
        if aside.is_empty() {
            return Ok(None);
        }
        let mut edits = self.workspace.store(self.source, self.staging, aside).await?;
        self.filters.clean(&mut edits, None).await?;
        let message = "Files that could not be delivered\n";
        let identity = self.source.config.identity();
        self.staging.commit_edits(&[result], &edits, message, &identity).await.map(Some)
    }

    async fn sort_new_files(&self, changes: &Changes, tracked: &[BString]) -> Result<NewFiles> {
        let named: Vec<BString> = self.named.iter().map(|path| path.as_str().into()).collect();
        let staged = self.history.staged.iter().filter(|edit| edit.new.is_some());
        let sorting = Sorting {
            workspace: self.workspace,
            source: self.source,
            staging: self.staging,
            staged: staged.map(|edit| &edit.path).collect(),
            named: self.workspace.own(self.position, named.iter()),
            has_new_ignore_rules: tracked.iter().any(|path| is_ignore_file(path)),
        };
        sorting.sort(self.workspace.own(self.position, changes.added.iter())).await
    }

    /// What `git rm --cached` and an ignore rule took out. Under `edit` that would delete the user's file.
    async fn untracked_by_the_agent(&self) -> Result<HashSet<BString>> {
        if self.authority <= Authority::Edit {
            return Ok(HashSet::new());
        }
        let is_still_there = |edit: &&Edit| {
            files::look(self.staging.root(), &edit.path).is_some_and(|found| !found.is_dir())
        };
        let removed = self.history.staged.iter().filter(|edit| edit.new.is_none());
        let paths: Vec<_> = removed.filter(is_still_there).map(|edit| edit.path.clone()).collect();
        self.staging.ignored_among(&paths).await
    }

    /// Whether a change in the agent's index counts, since its files cannot show it.
    fn is_only_staged(&self, edit: &Edit) -> bool {
        let workspace = self.workspace;
        let path = self.source.in_project(&edit.path);
        let entry = workspace.checkout.entry(&path);
        if edit.new.is_some_and(|new| new.mode == Mode::Submodule) {
            // A cloned submodule is saved from its own HEAD, and a new one as plain files.
            let is_cloned =
                workspace.sources.iter().any(|source| source.prefix == files::join(&path, b""));
            return !is_cloned && entry.is_some_and(|entry| entry.object.mode == Mode::Submodule);
        } else if files::look(self.staging.root(), &edit.path).is_some() {
            return false;
        }
        let is_omitted = entry.is_some_and(|entry| entry.is_omitted)
            || self.history.outside_cone.contains(&edit.path);
        if edit.new.is_none() {
            // An index that was only emptied must not delete what the agent never saw.
            return is_omitted && self.history.head != self.source.commit;
        }
        is_omitted || (entry.is_none() && workspace.record.lent.overlays(&path))
    }

    /// `None` if the file on disk is in its stored form, and so not what the user should get.
    fn original(&self, edit: &Edit) -> Option<Original> {
        if edit.new.is_some_and(|new| self.filters.already_clean.contains(&new.id)) {
            return None;
        }
        let path = self.source.in_project(&edit.path);
        let began_as = match self.workspace.checkout.entry(&path).map(|entry| entry.stat) {
            Some(stat) => {
                Beginning::Tracked { size: stat.size, time: (stat.mtime.secs, stat.mtime.nsecs) }
            }
            None if lend::is_among(&self.workspace.record.snapshot.unstored, &path) => {
                Beginning::Lent
            }
            None => Beginning::Nothing,
        };
        let is_filtered = self.filters.filtered.contains(&edit.path);
        Some(Original { edit: Edit { path, ..edit.clone() }, began_as, is_filtered })
    }
}

impl Workspace {
    pub(super) fn filters<'a>(&'a self, position: usize, staging: &'a Git) -> Filters<'a> {
        let source = &self.sources[position];
        let rules = self.checkout.attributes_files(&self.sources, position);
        Filters::new(&source.git, &source.config, staging, rules, source.hash())
    }

    /// From the start to the files at `paths`, not yet filtered.
    pub(super) async fn store(
        &self,
        source: &Source,
        staging: &Git,
        paths: impl IntoIterator<Item = BString>,
    ) -> Result<Vec<Edit>> {
        let mut edits = Vec::new();
        for path in paths {
            if files::look(staging.root(), &path).is_some() {
                make_safe_for_git(&files::at(staging.root(), &path))?;
            }
            let old = self.checkout.entry(&source.in_project(&path)).map(|entry| entry.object);
            edits.push(Edit { path, old, new: None });
        }
        staging.store_files(&mut edits, source.hash()).await?;
        Ok(edits)
    }
}
