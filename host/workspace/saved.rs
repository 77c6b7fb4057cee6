//! A task's work, once it is in the user's repository.

use std::collections::HashMap;
use std::fs::File;
use std::io::Write;
use std::path::Path;

use bstr::ByteSlice;

use crate::base::error::{IoContext, Result};
use crate::disk::files;
use crate::git::{Edit, Git, Mode};
use crate::model::{Saved, Work};

impl Saved {
    pub fn ref_name(task_id: &str) -> String {
        format!("refs/errand/tasks/{task_id}")
    }

    /// The commit's id is part of the name, so that a later save never takes the ref from it.
    pub(super) fn kept_ref_name(task_id: &str, label: &str, commit: &str) -> String {
        let label = label.chars().take(40).map(|c| if c.is_ascii_alphanumeric() { c } else { '-' });
        format!("refs/errand/kept/{task_id}/{}-{}", label.collect::<String>(), &commit[..8])
    }

    /// The repository that one of a task's `kept_refs` is in, its path there, and the ref's own name.
    pub fn locate<'a>(project: &Path, kept_ref: &'a str) -> Result<(Git, String, &'a str)> {
        let (submodule, name) = kept_ref.rsplit_once(':').unwrap_or(("", kept_ref));
        let prefix = if submodule.is_empty() { String::new() } else { format!("{submodule}/") };
        Ok((Git::at(&project.join(submodule))?, prefix, name))
    }

    /// The submodule that `edit` moves and its changes, if the user's clone of it has both commits.
    pub(super) async fn of_submodule(parent: &Git, edit: &Edit) -> Option<(Git, Self)> {
        let (old, new) = edit
            .old
            .zip(edit.new)
            .filter(|(old, new)| old.mode == Mode::Submodule && new.mode == old.mode)?;
        files::look(parent.root(), &edit.path).filter(std::fs::Metadata::is_dir)?;
        let git = Git::at(&files::at(parent.root(), &edit.path)).ok()?;
        let saved = Self { base: old.id.to_string(), result: new.id.to_string() };
        (git.has_object(&saved.base).await && git.has_object(&saved.result).await)
            .then_some((git, saved))
    }

    /// The changes of the tasks that a task follows up, and then its own, in as few pieces as can be.
    /// They fall apart only where the user changed something in between.
    pub async fn whole(git: &Git, work: &Work) -> Result<Vec<Self>> {
        if work.earlier.is_empty() {
            return Ok(Vec::from_iter(work.saved()));
        }
        let mut pieces = work.earlier.clone();
        if let Some(base) = &work.base_commit {
            let result = work.result_commit.as_ref().unwrap_or(base).clone();
            pieces.push(Self { base: base.clone(), result });
        }
        let mut joined: Vec<Self> = Vec::new();
        for (index, piece) in pieces.iter().enumerate() {
            // A task that went on from undelivered work has that work in its own.
            let is_in_the_next = pieces.get(index + 1).is_some_and(|next| next.base == piece.base);
            // Git drops the commits of applied changes after some weeks.
            if is_in_the_next || !git.has_object(&piece.result).await {
                continue;
            }
            match joined.last_mut() {
                Some(last) if !git.differ(&last.result, &piece.base).await? => {
                    last.result.clone_from(&piece.result);
                }
                _ => joined.push(piece.clone()),
            }
        }
        Ok(joined)
    }

    /// The same as one change, less the pieces that HEAD already has.
    pub async fn whole_in_one(git: &Git, work: &Work) -> Result<Option<Self>> {
        let mut pieces = Self::whole(git, work).await?;
        while pieces.len() > 1 && git.adds_nothing("HEAD", &pieces[0].result).await? {
            pieces.remove(0);
        }
        let mut pieces = pieces.into_iter();
        let Some(mut whole) = pieces.next() else { return Ok(None) };
        for piece in pieces {
            let replayed = git.replay(&piece.base, &piece.result, &whole.result).await;
            whole.result = replayed.map_err(|error| {
                error
                    .about("its changes depend on those that you made between its tasks")
                    .hint("merge its branch instead")
            })?;
        }
        Ok(Some(whole))
    }

    /// Where an earlier state of these changes was applied, they are measured from that. A file that
    /// is as it was before then has been put back by the user, and is measured from the beginning.
    pub async fn still_to_apply(&self, git: &Git, work: &Work) -> Result<Self> {
        let applied = match work.in_working_tree() {
            Some(applied) if applied.base == self.base && git.has_object(&applied.result).await => {
                applied
            }
            _ => return Ok(self.clone()),
        };
        let mut edits = git.edits(Some(&applied.base), &applied.result).await?;
        let found = |edit: &Edit| files::look(git.root(), &edit.path);
        edits.retain(|edit| edit.old.is_some() || found(edit).is_some());
        let on_disk = edits.iter().filter(|edit| found(edit).is_some_and(|file| file.is_file()));
        let paths: Vec<_> = on_disk.map(|edit| edit.path.clone()).collect();
        let ids = git.hash_files(&paths.iter().map(|path| &path[..]).collect::<Vec<_>>()).await?;
        let ids: HashMap<_, _> = paths.into_iter().zip(ids).collect();
        edits.retain(|edit| edit.old.is_none_or(|old| ids.get(&edit.path) != Some(&old.id)));
        let identity = git.config().await?.identity();
        let base = git.commit_edits(&[&self.base], &edits, "Applied before\n", &identity).await?;
        Ok(Self { base, result: self.result.clone() })
    }

    /// Writes all of a task's work. What is only kept is in comments, which `git apply` passes over.
    pub async fn write_patch(project: &Path, work: &Work, file: &File) -> Result<()> {
        for piece in Self::whole(&Git::at(project)?, work).await? {
            piece.write_changes(project, file).await?;
        }
        Self::write_kept_refs(project, work, file).await
    }

    /// Those in submodules too.
    pub async fn write_changes(self, project: &Path, file: &File) -> Result<()> {
        let mut pending = vec![(Git::at(project)?, self, String::new())];
        while let Some((git, saved, prefix)) = pending.pop() {
            git.write_patch(
                &saved.base,
                &saved.result,
                &prefix,
                file.try_clone().cannot("write the patch")?,
            )
            .await?;
            if git.root().join(".gitmodules").exists() {
                for edit in git.edits(Some(&saved.base), &saved.result).await? {
                    if let Some((submodule, inner)) = Self::of_submodule(&git, &edit).await {
                        pending.push((submodule, inner, format!("{prefix}{}/", edit.path)));
                    }
                }
            }
        }
        Ok(())
    }

    async fn write_kept_refs(project: &Path, work: &Work, mut file: &File) -> Result<()> {
        for kept_ref in &work.kept_refs {
            let (git, prefix, name) = Self::locate(project, kept_ref)?;
            let own = work.result_commit.as_ref().or(work.start_commit.as_ref());
            let known = if prefix.is_empty() { own } else { None };
            let shown =
                git.show_commits(name, known.map_or("HEAD", String::as_str), &prefix).await?;
            let mut comments =
                format!("# Not part of the result, and kept on {kept_ref}:\n").into_bytes();
            for line in shown.lines_with_terminator() {
                comments.extend([b"# ", line].concat());
            }
            file.write_all(&comments).cannot("write the patch")?;
        }
        Ok(())
    }
}
