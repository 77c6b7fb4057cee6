//! What one earlier task adds to the start of a task that builds on it.

use std::collections::BTreeSet;

use super::left_off::{BranchNow, LeftOff, inherited_undelivered};
use crate::base::error::{Code, Result};
use crate::git::{Git, Layout};
use crate::model::{Authority, Launch, Saved, Snapshot, Start, Task};
use crate::workspace::snapshot;

/// A task that is built on.
pub struct Earlier {
    pub task: Task,
    pub launch: Launch,
    /// It was named with `--from`, and not only waited for.
    pub is_from: bool,
}

/// What one earlier task adds to the start.
pub enum Contribution {
    /// It changed nothing, and the user's HEAD has all that it worked on.
    Nothing,
    /// Its changes were applied there.
    WorkingTree,
    /// Its branch was merged there.
    Head,
    Commit(Box<Snapshot>),
    /// For an edit: just these, on top of the working tree.
    Changes(Saved),
}

impl Earlier {
    /// `launch` is the new task's. It is told of what comes along that the user has not accepted.
    pub async fn contribution(
        &self,
        git: &Git,
        launch: &mut Launch,
        head: &str,
    ) -> Result<Contribution> {
        let Self { task, is_from, .. } = self;
        let work = task.work();
        let has_work = work.result_commit.is_some() || !work.earlier.is_empty();
        if !self.shares_the_repository(git, launch).await {
            if *is_from && has_work {
                launch.notes.push(format!(
                    "the changes of task {} are in another repository, so it starts without them",
                    task.id
                ));
            }
            return Ok(Contribution::Nothing);
        }
        let left_off = LeftOff::of(task, &self.launch)?;
        let is_applied =
            work.applied || (has_work && matches!(left_off, LeftOff::InTheWorkingTree));
        let reads_the_working_tree = match launch.authority {
            Authority::Edit => true,
            Authority::Research => !is_from,
            _ => false,
        };
        if is_applied && reads_the_working_tree && self.launch.project == launch.project {
            return Ok(Contribution::WorkingTree);
        }
        let is_meant_for_the_tree =
            self.launch.authority == Authority::Edit || work.last_applied.is_some();
        if launch.authority == Authority::Edit
            && is_meant_for_the_tree
            && let Some(changes) = self.changes(git, &left_off).await?
        {
            return Ok(Contribution::Changes(changes.still_to_apply(git, work).await?));
        }
        // A review of a task is of what the task did, whatever has become of its branch.
        let follows_the_branch = matches!(left_off, LeftOff::OnItsBranch)
            && (launch.authority > Authority::Research || !is_from);
        let branch = if follows_the_branch { BranchNow::of(git, work, head).await? } else { None };
        let commit = match branch {
            Some(BranchNow::At { tip, .. }) => Some(tip),
            Some(BranchNow::Merged) => return Ok(Contribution::Head),
            Some(BranchNow::Dropped(commit)) => Some(commit),
            None => self.last_commit(&left_off).cloned(),
        };
        let Some(mut commit) = commit else { return Ok(Contribution::Nothing) };

        let its_start = self.launch.start.snapshot().cloned().unwrap_or_default();
        // Waiting for a task that only read is no reason to go back to what the user had then.
        let is_only_a_place = !has_work && (!is_from || launch.authority == Authority::Edit);
        if is_only_a_place && matches!(self.launch.start, Start::WorkingTree(_)) {
            commit = its_start.uncommitted_on.clone().unwrap_or(commit);
        }
        if !git.has_object(&commit).await {
            return Err(Code::NotFound
                .error(format!(
                    "the repository no longer has the commit where task {} stood",
                    task.id
                ))
                .hint("git drops commits that are on no branch after some weeks"));
        } else if is_only_a_place && git.is_ancestor(&commit, head).await? {
            return Ok(Contribution::Nothing);
        }
        let commit = self.with_uncommitted_changes(git, launch, commit, head).await?;
        // An edit's own changes are measured from the working tree, and so have these among them.
        if launch.authority != Authority::Edit {
            launch.undelivered.extend(inherited_undelivered(task, &self.launch));
            launch.undelivered.extend(self.own_undelivered(&left_off));
        }
        let branch = work.branch.clone().or(its_start.branch);
        Ok(Contribution::Commit(Snapshot::at(commit, branch).into()))
    }

    /// Linked worktrees are different projects with the same commits.
    async fn shares_the_repository(&self, git: &Git, launch: &Launch) -> bool {
        let repository = |project| Layout::of(project)?.common_dir.canonicalize().ok();
        let work = self.task.work();
        match (repository(&self.launch.project), work.result_commit.as_ref()) {
            (Some(its), _) => Some(its) == repository(&launch.project),
            // Its folder has been moved or removed.
            (None, result) => match result.or(work.start_commit.as_ref()) {
                Some(commit) => git.has_object(commit).await,
                None => false,
            },
        }
    }

    /// `None` if it never had a workspace.
    fn last_commit(&self, left_off: &LeftOff) -> Option<&String> {
        let work = self.task.work();
        match left_off {
            LeftOff::WhereItBegan => self.launch.start.snapshot().map(|start| &start.commit),
            _ => work.result_commit.as_ref().or(work.base_commit.as_ref()),
        }
    }

    async fn changes(&self, git: &Git, left_off: &LeftOff) -> Result<Option<Saved>> {
        if self.launch.authority == Authority::Edit {
            Ok(self.own_undelivered(left_off))
        } else {
            Saved::whole_in_one(git, self.task.work()).await
        }
    }

    fn own_undelivered(&self, left_off: &LeftOff) -> Option<Saved> {
        match left_off {
            LeftOff::Undelivered(saved) => {
                self.task.work().saved_ref.is_some().then(|| saved.clone())
            }
            LeftOff::WhereItBegan => Some(Saved {
                base: self.launch.base.clone()?,
                result: self.last_commit(left_off)?.clone(),
            }),
            LeftOff::InTheWorkingTree | LeftOff::OnItsBranch => None,
        }
    }

    /// The commit to start from in place of `commit`, which may have changes that the user had not committed.
    async fn with_uncommitted_changes(
        &self,
        git: &Git,
        launch: &mut Launch,
        commit: String,
        head: &str,
    ) -> Result<String> {
        // An agent may have rewritten the history, so the launch remembers them too.
        let mut snapshots = snapshot::uncommitted_in(git, &commit, head).await?;
        snapshots.extend(self.launch.uncommitted.iter().cloned());
        if !snapshots.is_empty() && !git.differ(&commit, head).await? {
            // The user has since committed just that.
            return git.resolve(head).await;
        }
        let mut still_uncommitted = BTreeSet::new();
        for snapshot in snapshots {
            if !git.adds_nothing(head, &snapshot).await? {
                still_uncommitted.insert(snapshot);
            }
        }
        if !still_uncommitted.is_empty() && launch.authority > Authority::Research {
            let note = uncommitted_note(&self.task.id, launch.authority);
            if launch.authority == Authority::Push {
                return Err(Code::Denied.error(note).hint(
                    "commit them first, or pass --authority commit and push the branch yourself",
                ));
            }
            launch.notes.push(note);
        }
        launch.uncommitted.extend(still_uncommitted);
        match self.launch.start.snapshot() {
            // Its second parent, which stands for the user's index, has no place on a branch.
            Some(Snapshot { commit: start, staged: Some(_), head: Some(parent), .. })
                if *start == commit =>
            {
                let identity = git.config().await?.identity();
                git.copy_commit(start, start, std::slice::from_ref(parent), &identity, false).await
            }
            _ => Ok(commit),
        }
    }
}

pub(super) fn uncommitted_note(task_id: &str, authority: Authority) -> String {
    let effect = match authority {
        Authority::Push => "and they would be pushed too",
        Authority::Edit => "so your working tree gets any of them that it lacks",
        _ => "so the branch has them too, as a commit of their own",
    };
    format!("task {task_id} worked on changes that you had not committed, {effect}")
}
