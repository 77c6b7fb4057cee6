//! What became of the changes that a task made.

use serde::{Deserialize, Serialize};

use super::Authority;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Work {
    /// What was checked out for it.
    pub start_commit: Option<String>,
    /// What its changes are measured from.
    pub base_commit: Option<String>,
    pub result_commit: Option<String>,
    /// Holds the result until it is applied or on a branch.
    pub saved_ref: Option<String>,
    /// Side branches, stashes and files that are not part of the result. In a submodule: `PATH:REF`.
    pub kept_refs: Vec<String>,
    /// The command that passed, and the commit that it passed on.
    pub check: Option<String>,
    pub checked_commit: Option<String>,
    pub branch: Option<String>,
    pub branch_commit: Option<String>,
    /// The remote.
    pub pushed_to: Option<String>,
    /// They are in the working tree.
    pub applied: bool,
    /// What last went to the working tree. It may be of an earlier run, or an earlier task.
    pub last_applied: Option<Saved>,
    /// The agent left or rewrote its starting commit, and the result lacks part of that.
    pub undoes_the_start: bool,
    /// Git was in the middle of a merge or the like when they were saved.
    pub unfinished: bool,
    /// They hold one of the user's credentials, and are neither delivered nor shown with it.
    pub holds_credential: bool,
    /// They are only in the checkout.
    pub unsaved: bool,
    /// The changes of the finished tasks that this one follows up, oldest first.
    pub earlier: Vec<Saved>,
}

/// Changes, as two commits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Saved {
    pub base: String,
    pub result: String,
}

#[derive(Clone, Debug)]
pub enum WorkChange {
    CheckedOut {
        start: String,
        base: String,
    },
    /// Replaces what was saved before. An agent that took all its work back leaves no result.
    Saved {
        result: Option<String>,
        saved_ref: String,
        kept_refs: Vec<String>,
        unfinished: bool,
        undoes_the_start: bool,
        holds_credential: bool,
    },
    SaveFailed,
    Checked {
        command: String,
        commit: Option<String>,
    },
    Applied(Saved),
    Branched {
        name: String,
        commit: String,
    },
    Pushed {
        remote: String,
    },
    /// The work is where it belongs, and needs its ref no more.
    Delivered,
}

impl Work {
    pub fn has_changes(&self) -> bool {
        self.result_commit.is_some() || !self.kept_refs.is_empty()
    }

    /// Whether `task diff` may have something to show.
    pub fn has_patch(&self) -> bool {
        self.has_changes() || !self.earlier.is_empty()
    }

    /// This task's own changes.
    pub fn saved(&self) -> Option<Saved> {
        Some(Saved { base: self.base_commit.clone()?, result: self.result_commit.clone()? })
    }

    /// What a completion delivers. If the agent took back work that the user had already applied,
    /// that is a result without changes, which undoes it.
    pub fn to_deliver(&self, authority: Authority) -> Option<Saved> {
        let base = self.base_commit.clone()?;
        let delivered = if authority > Authority::Edit {
            self.branch_commit.clone()
        } else {
            self.in_working_tree().map(|applied| applied.result)
        };
        let is_withdrawn = delivered.is_some_and(|commit| commit != base);
        self.saved().or(is_withdrawn.then(|| Saved { base: base.clone(), result: base }))
    }

    /// What last went to the working tree. Store format 1 says only that the result did.
    pub fn in_working_tree(&self) -> Option<Saved> {
        self.last_applied.clone().or(self.saved().filter(|_| self.applied))
    }

    pub fn apply(&mut self, change: WorkChange) {
        match change {
            WorkChange::CheckedOut { start, base } => {
                self.start_commit = Some(start);
                self.base_commit = Some(base);
            }
            WorkChange::Saved {
                result,
                saved_ref,
                kept_refs,
                unfinished,
                undoes_the_start,
                holds_credential,
            } => {
                self.holds_credential = holds_credential;
                self.last_applied = self.in_working_tree();
                self.undoes_the_start = undoes_the_start;
                self.applied = false;
                self.saved_ref = result.is_some().then_some(saved_ref);
                self.result_commit = result;
                self.kept_refs = kept_refs;
                self.unfinished = unfinished;
                self.unsaved = false;
                self.check = None;
                self.checked_commit = None;
            }
            WorkChange::SaveFailed => self.unsaved = true,
            WorkChange::Checked { command, commit } => {
                self.check = Some(command);
                self.checked_commit = commit;
            }
            WorkChange::Applied(saved) => {
                self.applied = self.has_patch();
                self.last_applied = self.applied.then_some(saved);
            }
            WorkChange::Branched { name, commit } => {
                // Signing gives a commit another id, and leaves its files as they are.
                if self.checked_commit == self.result_commit {
                    self.checked_commit = Some(commit.clone());
                }
                self.result_commit = Some(commit.clone());
                self.branch = Some(name);
                self.branch_commit = Some(commit);
            }
            WorkChange::Pushed { remote } => self.pushed_to = Some(remote),
            WorkChange::Delivered => self.saved_ref = None,
        }
    }
}
