//! Brings all that an agent did into the user's repository, on refs.

mod agent_history;
mod combine;
mod edits;
mod import;
mod new_files;

pub(super) use agent_history::History;
use bstr::BString;
pub(super) use edits::Gathering;
use edits::MovedSubmodules;
use new_files::make_safe_for_git;

use super::originals::Originals;
use super::{Changes, Saved, Workspace, usual, write_json};
use crate::base::error::Result;
use crate::disk::{files, private};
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
            let is_untouched = exports[position].is_none()
                && !self.has_changes_in(position, &changes, &moved_submodules);
            result.clone_from(&source.commit);
            if is_untouched || changes.lacks(source.folder()) {
                continue;
            }
            let (staging, staging_dir) = self.staging(source)?;
            let history = self
                .read_history(source, exports[position].as_deref(), &staging, &staging_dir)
                .await?;
            let mut gathering =
                Gathering::new(self, position, &staging, history, saving.named, saving.authority);
            let mut gathered = gathering.gather(&changes, &moved_submodules).await?;
            originals.files.append(&mut gathered.originals);
            result = gathering.save(saving, gathered, &mut found).await?;
            if position > 0 && result != source.commit {
                moved_submodules.push((source.folder().into(), result.clone()));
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

    fn has_changes_in(&self, position: usize, changes: &Changes, moved: &MovedSubmodules) -> bool {
        !self.own(position, moved.iter().map(|(path, _)| path)).is_empty()
            || !self.own(position, changes.tracked().iter()).is_empty()
            || self.own(position, changes.added.iter()).iter().any(|path| path != ".git")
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
            edits.retain(|edit| edit.old != edit.new);
            edited.extend(edits.iter().map(|edit| source.in_project(&edit.path)));
        }
        Ok(edited)
    }

    /// Packages and large outputs can be made again, and would fill the disk.
    fn is_worth_keeping(&self, ignored: &[u8]) -> bool {
        let entries = files::walk(&self.checkout.files(), ignored);
        let sizes = entries.filter_map(|entry| entry.metadata().ok()).map(|file| file.len());
        !usual::is_in_packages(ignored)
            && (!usual::is_output(ignored) || sizes.sum::<u64>() <= MAX_KEPT_OUTPUT_BYTES)
    }
}
