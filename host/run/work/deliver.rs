//! Applies saved work as its authority says. The user's index and current branch are never touched.

use serde_json::{Value, json};

use super::{Saved, risky};
use crate::error::{Code, Result};
use crate::git::{Git, Kind};
use crate::model::{Authority, Launch, Work};
use crate::text::one_line;

pub struct Delivery<'a> {
    pub launch: &'a Launch,
    pub task_id: &'a str,
    pub work: &'a Work,
    pub saved: &'a Saved,
}

impl Delivery<'_> {
    /// `facts` gains what was done, even if a later step fails.
    pub async fn deliver_unless_risky(&self, facts: &mut Value) -> Result<()> {
        match &self.risky_paths().await?[..] {
            [] => self.deliver(self.launch.authority, facts).await,
            paths => {
                let paths = one_line(&paths.join(", "), 500);
                Err(Code::Denied.error(format!(
                    "its changes were held back, because these would later run unconfined: {paths}"
                )))
            }
        }
    }

    async fn risky_paths(&self) -> Result<Vec<String>> {
        let git = Git::at(&self.launch.project)?;
        let (hooks, mut paths) = (git.hooks_folder().await?, Vec::new());
        for change in git.changes(&self.saved.base, &self.saved.result).await? {
            let path = String::from_utf8_lossy(&change.path).into_owned();
            let is_risky = match change.kind {
                _ if risky::is_risky_path(&path, hooks.as_deref()) => true,
                Kind::Link => risky::link_leaves_tree(&path, &git.blob_text(&change.id).await?),
                Kind::Submodule => true,
                Kind::Other => false,
            };
            paths.extend(is_risky.then_some(path));
        }
        Ok(paths)
    }

    /// Doing this again changes nothing more.
    pub async fn deliver(&self, authority: Authority, facts: &mut Value) -> Result<()> {
        let (git, Saved { base, result }) = (Git::at(&self.launch.project)?, self.saved);
        if authority <= Authority::Edit {
            git.merge_into_working_tree(base, result)
                .await
                .map_err(|error| error.about("its changes were not applied"))?;
            facts["applied"] = true.into();
        } else {
            let branch = self.work.branch.clone().unwrap_or_else(|| self.branch_name());
            git.set_branch(&branch, result, self.work.branch_commit.as_deref())
                .await
                .map_err(|error| error.about("its branch was not made"))?;
            (facts["branch"], facts["branch_commit"]) = (json!(branch), json!(result));
            if authority == Authority::Push {
                facts["pushed_to"] = git
                    .push(&branch, result)
                    .await
                    .map_err(|error| error.about(format_args!("{branch} could not be pushed")))?
                    .into();
            }
        }
        // The ref is for work that is nowhere else. One that cannot be removed does no harm.
        let _ = git.delete_ref(&Saved::ref_name(self.task_id)).await;
        facts["saved_ref"] = Value::Null;
        Ok(())
    }

    fn branch_name(&self) -> String {
        let title = self.launch.title.to_ascii_lowercase();
        let words =
            title.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let words: Vec<_> = words
            .take(5)
            .map(|word| &word[..word.len().min(16)])
            .chain([&self.task_id[..8]])
            .collect();
        format!("errand/{}", words.join("-"))
    }
}
