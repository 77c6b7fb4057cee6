//! The files that a task's runs share.

use std::path::{Path, PathBuf};

use crate::base::error::{IoContext, Result};
use crate::disk::private;
use crate::model::{Snapshot, Work};
use crate::store::Store;
use crate::workspace::{Folder, Project, Workspace};

/// What a task's runs share. The agent can write in its home and `tmp`, but cannot replace them.
pub struct TaskFolder(PathBuf);

impl TaskFolder {
    pub fn of(store: &Store, task_id: &str) -> Self {
        Self(store.dir().join("tasks").join(task_id))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn home(&self) -> PathBuf {
        self.0.join("home")
    }

    pub fn tmp(&self) -> PathBuf {
        self.0.join("tmp")
    }

    pub fn workspace(&self) -> Folder {
        Folder(self.0.join("workspace"))
    }

    /// The same folders again, for a check.
    pub fn check(&self) -> Self {
        Self(self.0.join("check"))
    }

    /// What errand learned before the agent began, for its brief.
    pub fn brief_notes(&self) -> PathBuf {
        self.0.join("findings.md")
    }

    /// What the agent of a finished task wrote and git ignores.
    pub fn ignored_files(&self) -> PathBuf {
        self.0.join("ignored")
    }

    /// The agent's own record of a finished task's conversation, laid out as in its home.
    pub fn conversation(&self) -> PathBuf {
        self.0.join("conversation")
    }

    /// Whether a finished task has something here that stays for as long as the task does.
    pub fn has_lasting_files(&self) -> bool {
        self.ignored_files().exists() || self.conversation().exists()
    }

    /// The checkout that errand 0.1.0 kept for a task, if an agent worked in it.
    pub fn old_checkout(&self) -> Option<PathBuf> {
        Some(self.0.join("checkout"))
            .filter(|checkout| checkout.exists() && self.0.join("ready").exists())
    }

    /// Whether there is a checkout whose changes may not have been saved.
    pub fn may_hold_work(&self) -> bool {
        self.workspace().is_in_use() || self.old_checkout().is_some()
    }

    pub fn unsaved_work(&self) -> PathBuf {
        self.old_checkout().unwrap_or(self.workspace().files())
    }

    /// The agent's workspace, as an earlier run left it.
    pub async fn reopen(&self, project: &Project, work: &Work) -> Result<Option<Workspace>> {
        let old = self.old_checkout().zip(work.start_commit.clone());
        let workspace = match old {
            Some((old, commit)) if !self.workspace().is_in_use() => {
                let snapshot = Snapshot::at(commit, Some("errand".into()));
                Some(Workspace::adopt(project, &self.workspace(), snapshot, &old).await?)
            }
            _ => Workspace::reopen(project, &self.workspace()).await?,
        };
        if let Some(old) = self.old_checkout()
            && workspace.is_some()
        {
            // The mark goes first, so that half of a checkout is never taken for the agent's work.
            private::remove_tree(&self.0.join("ready"))?;
            private::remove_tree(&old)?;
        }
        Ok(workspace)
    }

    /// For a task that has ended, and whose work is saved.
    pub fn clear(&self) -> Result<()> {
        // `task diff` may be reading the checkout, and must not take half of one for the agent's work.
        self.workspace().mark_unused()?;
        let has_ignored = self.workspace().keep_ignored(&self.ignored_files())?;
        if !has_ignored && !self.conversation().exists() {
            return private::remove_tree(&self.0);
        }
        for entry in std::fs::read_dir(&self.0).cannot_at("read", &self.0)?.flatten() {
            let path = entry.path();
            if path != self.conversation() && path != self.ignored_files() {
                private::remove_tree(&path)?;
            }
        }
        Ok(())
    }
}
