//! Delivers saved work as its authority says. The user's index and current branch are never touched.

use std::collections::HashMap;
use std::path::Path;

use bstr::BString;
use serde_json::{Value, json};

use super::{Folder, Saved, apply, lend, risky, usual};
use crate::base::error::{Code, Result};
use crate::disk::files;
use crate::git::{Config, Edit, Git, NewCommit, Tip};
use crate::model::{Authority, Launch, Work};

pub struct Delivery<'a> {
    pub launch: &'a Launch,
    pub task_id: &'a str,
    pub work: &'a Work,
    pub saved: &'a Saved,
    /// The agent's workspace.
    pub folder: &'a Folder,
    /// The store's folder.
    pub store: &'a Path,
    /// Where lines conflict, the working tree gets both sides between markers.
    pub marks_conflicts: bool,
}

/// The branch that a task's work goes to, and where it stands if it exists.
struct Branch {
    name: String,
    tip: Option<Tip>,
}

impl Delivery<'_> {
    /// `facts` gains what was done, even if a later step fails.
    pub async fn deliver_unless_risky(&self, facts: &mut Value) -> Result<()> {
        let git = Git::at(&self.launch.project)?;
        let Saved { base, result } = self.saved;
        let (config, edits, branch) =
            tokio::try_join!(git.config(), git.edits(Some(base), result), self.branch(&git))?;
        let risky = risky::paths(&git, &config, self.saved, &edits).await?;
        if !risky.is_empty() {
            let paths = files::list(&risky);
            return Err(Code::Denied.error(format!(
                "its changes were held back, because these would later run unconfined: {paths}"
            )));
        }
        let packages =
            edits.iter().filter(|edit| edit.old.is_none() && usual::is_in_packages(&edit.path));
        let packages: Vec<_> = packages.map(|edit| edit.path.clone()).collect();
        // A project that commits its packages does not ignore them.
        if let Some(path) = git.ignored_among(&packages).await?.into_iter().min() {
            return Err(Code::Denied.error(format!(
                "its changes were held back, because they commit installed packages, such as {path}"
            )));
        }
        let untracked = self.users_files_among(&git, edits).await?;
        if !untracked.is_empty() {
            let paths = files::list(&untracked);
            return Err(Code::Denied.error(format!(
                "its changes were held back, because they would replace files that you have and git does not keep: {paths}"
            )));
        }
        self.deliver_with(&git, &config, branch, self.launch.authority, facts).await
    }

    /// The new paths where the user has a file that was only lent to the agent.
    async fn users_files_among(&self, git: &Git, edits: Vec<Edit>) -> Result<Vec<BString>> {
        let added = edits.into_iter().filter(|edit| edit.old.is_none()).map(|edit| edit.path);
        let mut existing: Vec<_> = added
            .filter(|path| files::look(git.root(), path).is_some_and(|found| !found.is_dir()))
            .collect();
        if self.launch.authority > Authority::Edit {
            // Git replaces an ignored file without a word when its branch is checked out.
            let ignored = git.ignored_among(&existing).await?;
            existing.retain(|path| ignored.contains(path));
        } else {
            // Applying would refuse to replace any other.
            let unstored =
                self.folder.snapshot().map(|snapshot| snapshot.unstored).unwrap_or_default();
            existing.retain(|path| lend::is_among(&unstored, path));
        }
        Ok(existing)
    }

    /// Doing this again changes nothing more.
    pub async fn deliver(&self, authority: Authority, facts: &mut Value) -> Result<()> {
        let git = Git::at(&self.launch.project)?;
        let (config, branch) = tokio::try_join!(git.config(), self.branch(&git))?;
        self.deliver_with(&git, &config, branch, authority, facts).await
    }

    async fn deliver_with(
        &self,
        git: &Git,
        config: &Config,
        branch: Branch,
        authority: Authority,
        facts: &mut Value,
    ) -> Result<()> {
        // The ref is for work that is nowhere else.
        let saved_ref = Saved::ref_name(self.task_id);
        if authority <= Authority::Edit {
            let applied = apply::to_working_tree(git, self).await;
            applied.map_err(|error| error.about("its changes were not applied"))?;
            facts["applied"] = true.into();
            git.forget_ref(&saved_ref);
        } else {
            let is_pushed = authority == Authority::Push;
            let made = self
                .make_branch(git, config, &branch, Some(&*saved_ref).filter(|_| !is_pushed))
                .await;
            let commit = made.map_err(|error| error.about("its branch was not made"))?;
            facts["branch"] = json!(branch.name);
            facts["branch_commit"] = json!(commit);
            // Signing gives a commit another id, and leaves its files as they are.
            facts["result_commit"] = json!(commit);
            if self.work.checked_commit.as_ref() == Some(&self.saved.result) {
                facts["checked_commit"] = json!(commit);
            }
            if is_pushed {
                let remote = git.push(&branch.name, &commit).await;
                facts["pushed_to"] = remote
                    .map_err(|error| {
                        error.about(format_args!("{} could not be pushed", branch.name))
                    })?
                    .into();
                git.forget_ref(&saved_ref);
            }
        }
        facts["saved_ref"] = Value::Null;
        Ok(())
    }

    async fn branch(&self, git: &Git) -> Result<Branch> {
        let words = self.branch_words();
        let names = [format!("errand/{words}"), format!("errand-{words}")];
        let earlier = self.work.branch.as_deref();
        // As a pattern, it does not also list every branch below `errand/`.
        let mut tips = git.tips(&["erran[d]", &names[1], earlier.unwrap_or(&names[0])]).await?;
        // Git cannot have both a branch `errand` and branches below it.
        let name = earlier.unwrap_or(&names[usize::from(tips.contains_key("errand"))]);
        Ok(Branch { name: name.into(), tip: tips.remove(name) })
    }

    /// Makes the branch, or moves it on if the user has neither moved it nor checked it out.
    /// The ref `instead_of` goes in the same step. Returns the branch's commit.
    async fn make_branch(
        &self,
        git: &Git,
        config: &Config,
        Branch { name, tip }: &Branch,
        instead_of: Option<&str>,
    ) -> Result<String> {
        let result = &self.saved.result;
        if let Some(tip) = tip {
            let is_earlier_work = Some(&tip.commit) == self.work.branch_commit.as_ref();
            // A delivery that was cut short may have left it, signed.
            if tip.commit == *result
                || (!is_earlier_work && git.edits(Some(&tip.commit), result).await?.is_empty())
            {
                if let Some(name) = instead_of {
                    git.forget_ref(name);
                }
                return Ok(tip.commit.clone());
            } else if !is_earlier_work || tip.is_checked_out {
                return Err(
                    Code::AlreadyExists.error(format!("{name} has been changed or is checked out"))
                );
            }
        }
        let commit = if config.flag("commit.gpgsign") == Some(true) {
            self.sign(git, config).await.map_err(|error| error.about("signing failed"))?
        } else {
            result.clone()
        };
        git.move_branch(name, tip.as_ref().map(|tip| tip.commit.as_str()), &commit, instead_of)
            .await?;
        Ok(commit)
    }

    /// Signed copies of the commits that are new to the user. Returns the result's.
    async fn sign(&self, git: &Git, config: &Config) -> Result<String> {
        let Saved { base, result } = self.saved;
        let mut signed: HashMap<String, String> = HashMap::new();
        for NewCommit { id, parents } in git.new_commits(std::slice::from_ref(result), base).await?
        {
            let parents: Vec<_> =
                parents.iter().map(|parent| signed.get(parent).unwrap_or(parent).clone()).collect();
            let copy = git.copy_commit(&id, &id, &parents, &config.identity(), true).await?;
            signed.insert(id, copy);
        }
        Ok(signed.remove(result).unwrap_or(result.clone()))
    }

    fn branch_words(&self) -> String {
        let title = self.launch.title.to_ascii_lowercase();
        let words =
            title.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let words: Vec<_> = words
            .take(5)
            .map(|word| &word[..word.len().min(16)])
            .chain([&self.task_id[..8]])
            .collect();
        words.join("-")
    }
}
