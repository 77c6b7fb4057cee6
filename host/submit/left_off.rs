//! Where a task's work is now, for a task that is to go on from it.

use crate::base::error::{Code, Result};
use crate::git::Git;
use crate::model::{Authority, Launch, Saved, Task, Work};

pub enum LeftOff {
    /// Only on a ref, or in the working tree though it was meant for a branch.
    Undelivered(Saved),
    /// It was given undelivered work, and failed before it changed any.
    WhereItBegan,
    InTheWorkingTree,
    /// If it has one.
    OnItsBranch,
}

impl LeftOff {
    /// Fails if nothing should be built on the work as it is. `launch` is the task's own.
    pub fn of(task: &Task, launch: &Launch) -> Result<Self> {
        let work = task.work();
        let id = &task.id;
        if work.unsaved {
            return Err(Code::NotApplicable
                .error(format!("the work of task {id} is not saved yet"))
                .hint(format!("`errand task apply {id}` tries again to save it")));
        } else if work.unfinished && work.saved_ref.is_some() {
            return Err(Code::NotApplicable
                .error(format!(
                    "task {id} stopped in the middle of a merge, so its work may have conflict markers"
                ))
                .hint(format!(
                    "`errand task retry {id}` starts afresh, and `errand task apply {id}` takes it as it is"
                )));
        }
        let is_edit = launch.authority == Authority::Edit;
        let is_delivered =
            work.saved_ref.is_none() && (is_edit || work.branch_commit == work.result_commit);
        let has_reported = task.settled().is_some_and(|settled| settled.cause.accepts_the_report());
        Ok(match work.saved() {
            Some(saved) if !is_delivered => Self::Undelivered(saved),
            None if launch.base.is_some() && !has_reported => Self::WhereItBegan,
            _ if is_edit => Self::InTheWorkingTree,
            _ => Self::OnItsBranch,
        })
    }
}

/// What the user has done with the branch that a task made.
pub enum BranchNow {
    /// They may have added to it.
    At { name: String, tip: String },
    /// It is deleted, and their HEAD has its changes.
    Merged,
    /// It is deleted, and this was its commit. Git may have dropped that since.
    Dropped(String),
}

impl BranchNow {
    /// `None` if the task made none. `head` is the user's.
    pub async fn of(git: &Git, work: &Work, head: &str) -> Result<Option<Self>> {
        let (Some(name), Some(commit)) = (&work.branch, &work.branch_commit) else {
            return Ok(None);
        };
        if let Some(tip) = git.tips(&[name]).await?.remove(name) {
            return Ok(Some(Self::At { name: name.clone(), tip: tip.commit }));
        }
        // Its commits are not among HEAD's if it was squashed or rebased, but it then adds nothing.
        let is_merged = git.has_object(commit).await
            && git.merge(head, commit).await? == Some(git.tree_of(head).await?);
        Ok(Some(if is_merged { Self::Merged } else { Self::Dropped(commit.clone()) }))
    }
}

/// The changes in a task's start that came from other tasks, and that it has not delivered either.
pub fn inherited_undelivered(task: &Task, launch: &Launch) -> Vec<Saved> {
    let work = task.work();
    let has_delivered = work.result_commit.is_some() && work.saved_ref.is_none();
    if has_delivered { Vec::new() } else { launch.undelivered.clone() }
}
