//! Delivers saved work as its authority says. The user's index and current branch are never touched.

use std::collections::HashMap;
use std::path::Path;

use bstr::BString;

use super::{Folder, Saved, apply, lend, risky, usual};
use crate::base::cancel;
use crate::base::error::{Code, Result};
use crate::disk::files;
use crate::git::{Config, Edit, Git, NewCommit, Tip};
use crate::model::{Authority, Launch, Work, WorkChange};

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
    /// Signing and pushing, which can wait on the user's own programs, stop when this is true.
    pub is_cancelled: &'a dyn Fn() -> bool,
}

/// The branch that a task's work goes to, and where it stands if it exists.
struct Branch {
    name: String,
    tip: Option<Tip>,
}

impl Delivery<'_> {
    /// `done` gains what was done, even if a later step fails.
    pub async fn deliver_unless_risky(&self, done: &mut Vec<WorkChange>) -> Result<()> {
        let git = Git::at(&self.launch.project)?;
        let Saved { base, result } = self.saved;
        let (config, edits, branch) =
            tokio::try_join!(git.config(), git.edits(Some(base), result), self.branch(&git))?;
        self.check_is_safe(&git, &config, self.saved, edits).await?;
        for earlier in &self.launch.undelivered {
            let edits = git.edits(Some(&earlier.base), &earlier.result).await?;
            let checked = self.check_is_safe(&git, &config, earlier, edits).await;
            checked.map_err(|error| error.about("it builds on work that was never delivered"))?;
        }
        self.deliver_with(&git, &config, branch, self.launch.authority, done).await
    }

    async fn check_is_safe(
        &self,
        git: &Git,
        config: &Config,
        saved: &Saved,
        edits: Vec<Edit>,
    ) -> Result<()> {
        let held_back = |why: String| {
            Err(Code::Denied.error(format!("its changes were held back, because {why}")))
        };
        let risky = risky::paths(git, config, saved, &edits).await?;
        if !risky.is_empty() {
            return held_back(format!("these would later run unconfined: {}", files::list(&risky)));
        }
        let packages =
            edits.iter().filter(|edit| edit.old.is_none() && usual::is_in_packages(&edit.path));
        let packages: Vec<_> = packages.map(|edit| edit.path.clone()).collect();
        // A project that commits its packages does not ignore them.
        if let Some(path) = git.ignored_among(&packages).await?.into_iter().min() {
            return held_back(format!("they commit installed packages, such as {path}"));
        }
        let untracked = self.users_files_among(git, edits).await?;
        if !untracked.is_empty() {
            let paths = files::list(&untracked);
            return held_back(format!(
                "they would replace files that you have and git does not keep: {paths}"
            ));
        }
        Ok(())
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
    pub async fn deliver(&self, authority: Authority, done: &mut Vec<WorkChange>) -> Result<()> {
        let git = Git::at(&self.launch.project)?;
        let (config, branch) = tokio::try_join!(git.config(), self.branch(&git))?;
        self.deliver_with(&git, &config, branch, authority, done).await
    }

    async fn deliver_with(
        &self,
        git: &Git,
        config: &Config,
        branch: Branch,
        authority: Authority,
        done: &mut Vec<WorkChange>,
    ) -> Result<()> {
        if self.work.holds_credential {
            return Err(Code::Denied
                .error("its changes were held back, because they hold one of your credentials")
                .hint("`errand task diff` shows it as [redacted], unless only an earlier commit has it; reply to have it taken out"));
        }
        // The ref is for work that is nowhere else.
        let saved_ref = Saved::ref_name(self.task_id);
        if authority <= Authority::Edit {
            let applied = apply::to_working_tree(git, self).await;
            applied.map_err(|error| error.about("its changes were not applied"))?;
            done.push(WorkChange::Applied(self.saved.clone()));
            git.forget_ref(&saved_ref);
        } else {
            let is_pushed = authority == Authority::Push;
            let instead_of = (!is_pushed).then_some(saved_ref.as_str());
            let made = self.make_branch(git, config, &branch, instead_of).await;
            let commit = made.map_err(|error| error.about("its branch was not made"))?;
            let name = &branch.name;
            done.push(WorkChange::Branched { name: name.clone(), commit: commit.clone() });
            if is_pushed {
                let pushed = self.unless_cancelled(git.push(name, &commit)).await;
                let remote = pushed
                    .map_err(|error| error.about(format_args!("{name} could not be pushed")))?;
                done.push(WorkChange::Pushed { remote });
                git.forget_ref(&saved_ref);
            }
        }
        done.push(WorkChange::Delivered);
        Ok(())
    }

    async fn unless_cancelled<T>(&self, step: impl Future<Output = Result<T>>) -> Result<T> {
        let outcome = cancel::unless(self.is_cancelled, step).await;
        outcome.unwrap_or_else(|| Err(Code::Interrupted.error("it was cancelled")))
    }

    /// The branch that the task already has or goes on with, or else a new one. A follow-up gets a
    /// new one too if the user has since moved that branch or has it checked out.
    async fn branch(&self, git: &Git) -> Result<Branch> {
        let words = self.branch_words();
        let names = [format!("errand/{words}"), format!("errand-{words}")];
        let earlier = self.work.branch.as_deref();
        // As a pattern, it does not also list every branch below `errand/`.
        let mut tips =
            git.tips(&["erran[d]", &names[0], &names[1], earlier.unwrap_or(&names[0])]).await?;
        // Git cannot have both a branch `errand` and branches below it.
        let own = &names[usize::from(tips.contains_key("errand"))];
        let name = match earlier {
            Some(earlier) if self.can_go_on(git, tips.get(earlier)).await? => earlier,
            _ => own,
        };
        Ok(Branch { name: name.into(), tip: tips.remove(name) })
    }

    async fn can_go_on(&self, git: &Git, tip: Option<&Tip>) -> Result<bool> {
        let Some(tip) = tip else { return Ok(true) };
        if Some(&tip.commit) == self.work.branch_commit.as_ref() {
            return Ok(!tip.is_checked_out || tip.commit == self.saved.result);
        }
        // A delivery that was cut short may have moved it.
        Ok(!git.differ(&tip.commit, &self.saved.result).await?)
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
            self.unless_cancelled(self.sign(git, config))
                .await
                .map_err(|error| error.about("signing failed"))?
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
