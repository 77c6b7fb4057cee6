//! Brings all that an agent did into the user's repository, on refs.

mod agent_history;
mod combine;
mod new_files;

use std::collections::HashSet;

use agent_history::History;
use bstr::{BString, ByteSlice};
use combine::{Combined, Combining};
use new_files::{NewFiles, Sorting, is_ignore_file, make_safe_for_git};
use walkdir::WalkDir;

use super::originals::{Beginning, Original, Originals};
use super::source::{self, Source};
use super::{Changes, Saved, Workspace, lend, usual, write_json};
use crate::base::error::Result;
use crate::disk::{files, private};
use crate::git::{Edit, Filters, Git, Mode, Object};
use crate::model::Authority;

const MAX_KEPT_OUTPUT_BYTES: u64 = 16 << 20;

/// What a save needs to know about its task.
pub struct Saving<'a> {
    pub task_id: &'a str,
    pub authority: Authority,
    /// What its changes are measured from.
    pub base: &'a str,
    /// For the commit of what the agent did not commit itself.
    pub message: String,
    /// The project's files that the payload names.
    pub named: &'a [String],
}

/// What a save found.
#[derive(Default)]
pub struct Found {
    /// What there is to deliver, if anything.
    pub result: Option<String>,
    /// The refs of work that is not part of it. One in a submodule is given as `PATH:REF`.
    pub kept_refs: Vec<String>,
    /// Whether a side branch, a stash or a file is among them, and not only what was merged or undone.
    pub has_stray_work: bool,
    /// What git is still in the middle of, as in "a merge".
    pub unfinished: Option<&'static str>,
    /// The result takes back part of the commit that the agent was given, which it may not have meant.
    pub undoes_the_start: bool,
    /// What the agent wrote and git ignores.
    pub left_out: Vec<BString>,
    /// Those of them that are kept when the task ends.
    pub worth_keeping: Vec<BString>,
    /// The paths that the agent changed.
    pub changed: Vec<BString>,
    /// Kept refs from an earlier save whose work the agent has since dropped or merged.
    pub dropped_refs: Vec<String>,
}

/// The save of one repository.
struct Save<'a> {
    workspace: &'a Workspace,
    position: usize,
    source: &'a Source,
    saving: &'a Saving<'a>,
    staging: &'a Git,
    history: History,
}

impl Workspace {
    /// It can be called again, after a failure too.
    pub async fn save(&mut self, saving: &Saving<'_>) -> Result<(Found, Changes)> {
        // The files are scanned while git works.
        let (exports, changes) =
            tokio::try_join!(biased; self.export_histories(), async { self.changes() })?;
        let mut found = Found::default();
        let mut originals = Originals { copied: self.record.created, ..Originals::default() };
        // A submodule's result is a change to the repository that holds it, so that comes later.
        let mut moved_submodules: Vec<(BString, String)> = Vec::new();
        let mut result = self.sources[0].commit.clone();
        for (position, source) in self.sources.iter().enumerate().rev() {
            let path = source.prefix.strip_suffix(b"/").unwrap_or_default();
            let is_removed = changes.missing.iter().any(|missing| missing == path);
            let submodules = self.own(position, moved_submodules.iter().map(|(path, _)| path));
            let is_untouched = submodules.is_empty()
                && self.own(position, changes.tracked().iter()).is_empty()
                && self.own(position, changes.added.iter()).iter().all(|path| path == ".git")
                && exports[position].is_none();
            result.clone_from(&source.commit);
            if is_removed || is_untouched {
                continue;
            }
            let (staging, staging_dir) = self.staging(source)?;
            let history = self
                .read_history(source, exports[position].as_deref(), &staging, &staging_dir)
                .await?;
            let save =
                Save { workspace: self, position, source, saving, staging: &staging, history };
            result = save.run(&changes, &moved_submodules, &mut found, &mut originals).await?;
            if position > 0 && result != source.commit {
                moved_submodules.push((path.into(), result.clone()));
            }
        }

        let git = &self.sources[0].git;
        let has_edited_the_base =
            saving.base == self.sources[0].commit && !found.changed.is_empty();
        let has_changes = result != saving.base
            && (has_edited_the_base || git.differ(saving.base, &result).await?);
        if has_changes && result == self.sources[0].commit {
            git.update_refs(&[(Saved::ref_name(saving.task_id), Some(result.clone()))]).await?;
        } else if !has_changes && result != self.sources[0].commit {
            git.forget_ref(&Saved::ref_name(saving.task_id));
        }
        found.result = has_changes.then_some(result);
        let earlier = std::mem::replace(&mut self.record.kept_refs, found.kept_refs.clone());
        if earlier != found.kept_refs {
            write_json(&self.folder.record(), &self.record)?;
        }
        found.dropped_refs =
            earlier.into_iter().filter(|name| !found.kept_refs.contains(name)).collect();
        found.worth_keeping =
            found.left_out.iter().filter(|path| self.is_worth_keeping(path)).cloned().collect();
        originals.worth_keeping.clone_from(&found.worth_keeping);
        write_json(&self.folder.originals(), &originals)?;
        private::remove_tree(&self.folder.scratch())?;
        Ok((found, changes))
    }

    /// Those of the tracked files in `changes` whose content or mode really differs.
    pub async fn edited(&self, changes: &Changes) -> Result<Vec<BString>> {
        let mut edited = Vec::new();
        let tracked = changes.clone().since(&self.given).tracked();
        for (position, source) in self.sources.iter().enumerate() {
            let paths = self.own(position, tracked.iter());
            if paths.is_empty() {
                continue;
            } else if files::look(&self.checkout.files(), &source.in_project(b".")).is_none() {
                edited.push(source.prefix.clone());
                continue;
            }
            let (staging, _) = self.staging(source)?;
            for path in self.own(position, changes.added.iter()) {
                make_safe_for_git(&files::at(staging.root(), &path))?;
            }
            let mut edits = self.store(source, &staging, paths).await?;
            self.filters(position, &staging).clean(&mut edits, None).await?;
            edited.extend(
                edits
                    .iter()
                    .filter(|edit| edit.old != edit.new)
                    .map(|edit| source.in_project(&edit.path)),
            );
        }
        Ok(edited)
    }

    /// Packages and large outputs can be made again, and would fill the disk.
    fn is_worth_keeping(&self, ignored: &[u8]) -> bool {
        let entries =
            WalkDir::new(files::at(&self.checkout.files(), ignored)).follow_root_links(false);
        let sizes = entries
            .into_iter()
            .flatten()
            .filter_map(|entry| entry.metadata().ok())
            .map(|file| file.len());
        !usual::is_in_packages(ignored)
            && (!usual::is_output(ignored) || sizes.sum::<u64>() <= MAX_KEPT_OUTPUT_BYTES)
    }

    fn filters<'a>(&'a self, position: usize, staging: &'a Git) -> Filters<'a> {
        let source = &self.sources[position];
        let rules = self.checkout.attributes_files(&self.sources, position);
        Filters::new(&source.git, &source.config, staging, rules, source.hash())
    }

    /// From the start to the files at `paths`, not yet filtered.
    async fn store(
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

impl Save<'_> {
    /// Returns the commit that stands for the workspace's files.
    async fn run(
        mut self,
        changes: &Changes,
        moved_submodules: &[(BString, String)],
        found: &mut Found,
        originals: &mut Originals,
    ) -> Result<String> {
        let (workspace, source) = (self.workspace, self.source);
        let mut filters = workspace.filters(self.position, self.staging);
        let tracked = workspace.own(self.position, changes.tracked().iter());
        let NewFiles { work, aside, left_out } = self.sort_new_files(changes, &tracked).await?;
        let untracked = self.untracked_by_the_agent().await?;
        let on_disk = tracked.into_iter().chain(work).filter(|path| !untracked.contains(path));
        let mut edits = workspace.store(source, self.staging, on_disk).await?;
        self.history.filter(source, self.staging, &mut filters).await?;
        filters.clean(&mut edits, None).await?;
        originals.files.extend(edits.iter().filter_map(|edit| self.original(edit, &filters)));

        let is_wanted = |edit: &&Edit| untracked.contains(&edit.path) || self.is_only_staged(edit);
        let mut staged: Vec<_> = self.history.staged.iter().filter(is_wanted).cloned().collect();
        filters.clean(&mut staged, None).await?;
        edits.append(&mut staged);
        for (path, commit) in moved_submodules
            .iter()
            .filter(|(path, _)| source::owner(&workspace.sources, path) == self.position)
        {
            let old = workspace.checkout.entry(path).map(|entry| entry.object);
            edits.push(Edit {
                path: path[source.prefix.len()..].into(),
                old,
                new: Object::submodule(commit),
            });
        }
        edits.retain(|edit| edit.old != edit.new);

        let Combined { result, mut kept, undoes_the_start } = self.combine(&edits).await?;
        found.undoes_the_start |= undoes_the_start;
        found.has_stray_work |= !self.history.side_tips.is_empty() || !aside.is_empty();
        kept.append(&mut self.history.side_tips);
        if !aside.is_empty() {
            let mut extra = workspace.store(source, self.staging, aside).await?;
            filters.clean(&mut extra, None).await?;
            let message = "Files that could not be delivered\n";
            kept.push((
                "files".into(),
                self.staging
                    .commit_edits(&[&result], &extra, message, &source.config.identity())
                    .await?,
            ));
        }
        found.kept_refs.extend(self.import(&result, kept, edits.len()).await?);
        found.unfinished = found.unfinished.or(self.history.unfinished);
        found.left_out.extend(left_out.iter().map(|path| source.in_project(path)));
        found.changed.extend(edits.iter().map(|edit| source.in_project(&edit.path)));
        Ok(result)
    }

    async fn sort_new_files(&self, changes: &Changes, tracked: &[BString]) -> Result<NewFiles> {
        let named: Vec<BString> =
            self.saving.named.iter().map(|path| path.as_str().into()).collect();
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
        let is_still_there = |edit: &&Edit| {
            files::look(self.staging.root(), &edit.path).is_some_and(|found| !found.is_dir())
        };
        let removed = self
            .history
            .staged
            .iter()
            .filter(|edit| edit.new.is_none() && self.saving.authority > Authority::Edit);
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
    fn original(&self, edit: &Edit, filters: &Filters) -> Option<Original> {
        if edit.new.is_some_and(|new| filters.already_clean.contains(&new.id)) {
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
        let is_filtered = filters.filtered.contains(&edit.path);
        Some(Original { edit: Edit { path, ..edit.clone() }, began_as, is_filtered })
    }

    async fn combine(&self, edits: &[Edit]) -> Result<Combined> {
        let is_submodule = self.position > 0;
        let start = &self.source.commit;
        let combining = Combining {
            staging: self.staging,
            history: &self.history,
            start,
            base: if is_submodule { start } else { self.saving.base },
            keeps_commits: is_submodule || self.saving.authority >= Authority::Commit,
            message: &self.saving.message,
            identity: self.source.config.identity(),
        };
        if is_submodule {
            // Moving a submodule to another commit is an ordinary change.
            return Ok(Combined {
                result: combining.as_they_are(edits).await?,
                ..Combined::default()
            });
        }
        combining.with_the_start(edits).await
    }

    /// Copies the commits to the user's repository, which checks them like a stranger's. Returns the kept refs.
    async fn import(
        &self,
        result: &str,
        kept: Vec<(String, String)>,
        files: usize,
    ) -> Result<Vec<String>> {
        let Source { git, commit: start, prefix, .. } = self.source;
        let task = self.saving.task_id;
        let mut refs: Vec<_> = kept
            .into_iter()
            .map(|(name, commit)| (Saved::kept_ref_name(task, &name, &commit), Some(commit)))
            .collect();
        refs.sort();
        refs.dedup();
        let names = refs.iter().map(|(name, _)| match prefix.strip_suffix(b"/") {
            Some(submodule) => format!("{}:{name}", submodule.as_bstr()),
            None => name.clone(),
        });
        let names = names.collect();
        refs.extend((result != start).then(|| (Saved::ref_name(task), Some(result.into()))));
        let tips: Vec<_> = refs.iter().filter_map(|(_, commit)| commit.clone()).collect();
        if !tips.is_empty() {
            self.staging.send_objects(&tips, start, git, files).await?;
            git.update_refs(&refs).await?;
        }
        Ok(names)
    }
}
