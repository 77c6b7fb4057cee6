//! Works out the steps that bring saved work into a working tree, or why none can.

use std::collections::{BTreeSet, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use bstr::BString;
use walkdir::WalkDir;

use super::journal::{self, Journal, Step, Version};
use super::merge::{Merger, Outcome};
use crate::base::error::{Code, IoContext, Result};
use crate::disk::files;
use crate::git::{self, Git, Layout, Mode};
use crate::workspace::originals::Originals;
use crate::workspace::{Delivery, Saved};

#[derive(Default)]
struct Plan {
    /// The user's files that go, or are replaced.
    removed: Vec<(BString, Version)>,
    created: Vec<BString>,
    conflicts: Vec<BString>,
}

/// Writes the new files into the journal, and changes nothing else.
pub async fn steps(git: &Git, delivery: &Delivery<'_>, journal: &Journal) -> Result<Vec<Step>> {
    let Delivery { folder: workspace, marks_conflicts, task_id, .. } = *delivery;
    let project = git.root();
    let originals = Originals::read(workspace);
    let mut plan = Plan::default();
    let saved = delivery.saved.still_to_apply(git, delivery.work).await?;
    let mut pending = vec![(git.clone(), saved, BString::default())];
    while let Some((git, saved, folder)) = pending.pop() {
        if let Some(operation) =
            Layout::of(git.root()).and_then(|layout| git::operation_in_progress(&layout.git_dir))
        {
            return Err(Code::NotApplicable
                .error(format!("you have {operation} in progress"))
                .hint("finish or abort it"));
        }
        let mut edits = Vec::new();
        for mut edit in git.edits(Some(&saved.base), &saved.result).await? {
            let path = files::join(&folder, &edit.path);
            if let Some((git, saved)) = Saved::of_submodule(&git, &edit).await {
                pending.push((git, saved, path));
                continue;
            }
            // Only the index could hold the rest of such a change, and a clone is never removed.
            let is_file = |object: &git::Object| object.mode != Mode::Submodule;
            edit.old = edit.old.filter(is_file);
            edit.new = edit.new.filter(is_file);
            if edit.old != edit.new {
                edits.push(edit);
            }
        }
        let merger = Merger {
            git: &git,
            folder: &folder,
            originals: &originals,
            parked: workspace.parked(),
            journal,
            marks_conflicts,
        };
        for (path, outcome) in merger.merge(&edits).await? {
            match outcome {
                Outcome::Unchanged => {}
                Outcome::Conflict => plan.conflicts.push(path),
                Outcome::Remove(version) => plan.removed.push((path, version)),
                Outcome::Write(version) => {
                    if let Some(version) = version {
                        plan.removed.push((path.clone(), version));
                    }
                    plan.created.push(path);
                }
            }
        }
    }
    if !plan.conflicts.is_empty() {
        let paths = files::list(&plan.conflicts);
        let hint = format!(
            "`errand task apply {task_id} --markers` writes both sides where lines conflict; \
             move any other such file away first"
        );
        let message = format!("they conflict with your own files: {paths}");
        return Err(Code::NotApplicable.error(message).hint(hint));
    }
    plan.into_steps(project, journal)
}

impl Plan {
    fn into_steps(self, project: &Path, journal: &Journal) -> Result<Vec<Step>> {
        let removed: HashSet<&[u8]> = self.removed.iter().map(|(path, _)| &path[..]).collect();
        let mut in_the_way: Vec<BString> = Vec::new();
        let mut old_folders = Vec::new();
        let mut new_folders = BTreeSet::new();
        for path in &self.created {
            if let Some(file) = files::obstacle(project, path)
                && !removed.contains(file)
            {
                in_the_way.push(file.into());
            }
            new_folders.extend(
                files::folders_of(path).filter(|folder| !files::is_folder(project, folder)),
            );
            if !files::is_folder(project, path) {
                continue;
            }
            // A file takes the place of a folder, which must have nothing else in it.
            for entry in WalkDir::new(files::at(project, path)).contents_first(true) {
                let entry = entry.cannot_at("read", files::at(project, path))?;
                let inner = files::relative(project, entry.path()).unwrap_or_default();
                if entry.file_type().is_dir() {
                    old_folders.push(Step::RemoveFolder(
                        inner,
                        entry.metadata().cannot_at("read", entry.path())?.mode(),
                    ));
                } else if !removed.contains(&inner[..]) {
                    in_the_way.push(inner);
                }
            }
        }
        in_the_way.dedup();
        if !in_the_way.is_empty() {
            let paths = files::list(&in_the_way);
            return Err(Code::NotApplicable.error(format!(
                "they conflict with your own files, which would be removed: {paths}"
            )));
        }

        let mut steps: Vec<_> = self
            .removed
            .iter()
            .map(|(path, version)| Step::Remove(path.clone(), *version))
            .collect();
        steps.append(&mut old_folders);
        steps.extend(new_folders.into_iter().map(|folder| Step::CreateFolder(folder.into())));
        for path in &self.created {
            let waiting = files::at(&journal.new_files(), path);
            let found = waiting.symlink_metadata().cannot_at("read", &waiting)?;
            if found.is_file() {
                journal::sync(&waiting)?;
            }
            steps.push(Step::Create(path.clone(), Version::of(&found)));
        }
        Ok(steps)
    }
}
