//! Commits one repository's edits, and brings the commits into the user's repository.

use bstr::ByteSlice;

use super::combine::{Combined, Combining};
use super::edits::{Gathered, Gathering};
use super::{Found, Saving};
use crate::base::error::Result;
use crate::git::Edit;
use crate::model::Authority;
use crate::workspace::Saved;
use crate::workspace::source::Source;

impl Gathering<'_> {
    /// Returns the commit that stands for the workspace's files, and adds the rest to `found`.
    pub async fn save(
        mut self,
        saving: &Saving<'_>,
        gathered: Gathered,
        found: &mut Found,
    ) -> Result<String> {
        let Gathered { edits, aside, left_out, .. } = gathered;
        let Combined { result, mut kept, undoes_the_start } = self.combine(saving, &edits).await?;
        found.undoes_the_start |= undoes_the_start;
        found.has_stray_work |= !self.history.side_tips.is_empty() || !aside.is_empty();
        kept.append(&mut self.history.side_tips);
        if let Some(commit) = self.commit_aside(&result, aside).await? {
            kept.push(("files".into(), commit));
        }
        found.kept_refs.extend(self.import(saving.task_id, &result, kept, edits.len()).await?);
        found.unfinished = found.unfinished.or(self.history.unfinished);
        found.left_out.extend(left_out.iter().map(|path| self.source.in_project(path)));
        found.changed.extend(edits.iter().map(|edit| self.source.in_project(&edit.path)));
        Ok(result)
    }

    async fn combine(&self, saving: &Saving<'_>, edits: &[Edit]) -> Result<Combined> {
        let is_submodule = self.position > 0;
        let start = &self.source.commit;
        let combining = Combining {
            staging: self.staging,
            history: &self.history,
            start,
            base: if is_submodule { start } else { saving.base },
            keeps_commits: is_submodule || saving.authority >= Authority::Commit,
            message: &saving.message,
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
        task: &str,
        result: &str,
        kept: Vec<(String, String)>,
        files: usize,
    ) -> Result<Vec<String>> {
        let Source { git, commit: start, prefix, .. } = self.source;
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
        if result != start {
            refs.push((Saved::ref_name(task), Some(result.into())));
        }
        let tips: Vec<_> = refs.iter().filter_map(|(_, commit)| commit.clone()).collect();
        if !tips.is_empty() {
            self.staging.send_objects(&tips, start, git, files).await?;
            git.update_refs(&refs).await?;
        }
        Ok(names)
    }
}
