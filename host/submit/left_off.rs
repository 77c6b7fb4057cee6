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
        }
        let flaw = if work.unfinished {
            Some("stopped in the middle of a merge, so its work may have conflict markers")
        } else {
            work.undoes_the_start.then_some("undid part of the commit that it started from")
        };
        if let Some(flaw) = flaw.filter(|_| work.saved_ref.is_some()) {
            return Err(Code::NotApplicable.error(format!("task {id} {flaw}")).hint(format!(
                "`errand task diff {id}` shows its work, and `errand task apply {id}` takes it as it is"
            )));
        }
        let has_reported = task.settled().is_some_and(|settled| settled.cause.accepts_the_report());
        Ok(match work.saved() {
            Some(saved) if !is_delivered(work, launch) => Self::Undelivered(saved),
            None if launch.base.is_some() && !has_reported => Self::WhereItBegan,
            _ if launch.authority == Authority::Edit => Self::InTheWorkingTree,
            _ => Self::OnItsBranch,
        })
    }
}

fn is_delivered(work: &Work, launch: &Launch) -> bool {
    let is_in_place =
        launch.authority == Authority::Edit || work.branch_commit == work.result_commit;
    work.result_commit.is_some() && work.saved_ref.is_none() && is_in_place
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
        let is_merged = git.adds_nothing(head, commit).await?;
        Ok(Some(if is_merged { Self::Merged } else { Self::Dropped(commit.clone()) }))
    }
}

/// The changes in a task's start that came from other tasks, and that it has not delivered either.
pub fn inherited_undelivered(task: &Task, launch: &Launch) -> Vec<Saved> {
    if is_delivered(task.work(), launch) { Vec::new() } else { launch.undelivered.clone() }
}
