//! The files of one run, and those that a task's runs share.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};

use crate::base::error::{IoContext, Result};
use crate::disk::private;
use crate::model::{Snapshot, Work};
use crate::store::Store;
use crate::workspace::{Folder, Project, Workspace};

/// A process's standard error, locked from before the process exists until it exits.
/// That is what proves that it lives: a process id can be reused.
pub struct Lifeline(PathBuf);

impl Lifeline {
    pub fn of_waiter(store: &Store, waiter: &str) -> Self {
        Self(store.dir().join("waiters").join(waiter))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Takes the lock, to be handed to the process.
    pub fn take(&self) -> Result<File> {
        private::create_dir(self.0.parent().unwrap_or(&self.0))?;
        let lock = private::open(&self.0)?;
        lock.lock().cannot_at("lock", &self.0)?;
        Ok(lock)
    }

    pub fn is_held(&self) -> bool {
        match File::open(&self.0) {
            Ok(lock) => matches!(
                lock.try_lock_shared(),
                Err(TryLockError::WouldBlock | TryLockError::Error(_))
            ),
            // Anything but a missing file, such as too many open files, proves nothing.
            Err(error) => error.kind() != std::io::ErrorKind::NotFound,
        }
    }

    /// Blocks until the process has exited.
    pub fn wait(&self) {
        let _ = File::open(&self.0).and_then(|lock| lock.lock_shared());
    }

    /// Why the process is gone, as far as can be told.
    pub fn cause_of_loss(&self, who: &str) -> String {
        match crate::base::text::one_line(
            &std::fs::read_to_string(&self.0).unwrap_or_default(),
            500,
        ) {
            said if said.is_empty() => format!("{who} was killed, or the machine stopped"),
            said => format!("{who} failed: {said}"),
        }
    }
}

pub struct RunFolder(PathBuf);

impl RunFolder {
    pub fn of(store: &Store, run: &str) -> Self {
        Self(store.dir().join("runs").join(run))
    }

    /// It holds the terminal's log.
    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn supervisor(&self) -> Lifeline {
        Lifeline(self.0.join("supervisor.log"))
    }

    pub fn control(&self) -> PathBuf {
        self.0.join("control")
    }

    /// What the agent is given: its brief, its way to report, and `errand` for its `PATH`.
    pub fn channel(&self) -> PathBuf {
        self.0.join("channel")
    }

    pub fn brief(&self) -> PathBuf {
        self.channel().join("brief.md")
    }

    pub fn output(&self) -> PathBuf {
        self.0.join("output")
    }
}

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
    pub fn findings(&self) -> PathBuf {
        self.0.join("findings.md")
    }

    /// What the agent of a finished task wrote and git ignores.
    pub fn ignored_files(&self) -> PathBuf {
        self.0.join("ignored")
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
        let workspace = match old.filter(|_| !self.workspace().is_in_use()) {
            Some((old, commit)) => {
                let snapshot =
                    Snapshot { commit, branch: Some("errand".into()), ..Snapshot::default() };
                Some(Workspace::adopt(project, &self.workspace(), snapshot, &old).await?)
            }
            None => Workspace::reopen(project, &self.workspace()).await?,
        };
        if let Some(old) = self.old_checkout().filter(|_| workspace.is_some()) {
            // The mark goes first, so that half of a checkout is never taken for the agent's work.
            private::remove_tree(&self.0.join("ready"))?;
            private::remove_tree(&old)?;
        }
        Ok(workspace)
    }

    /// For a task that has ended, and whose work is saved.
    pub fn clear(&self) -> Result<()> {
        if !self.workspace().keep_ignored(&self.ignored_files())? {
            return private::remove_tree(&self.0);
        }
        let entries = std::fs::read_dir(&self.0).cannot_at("read", &self.0)?.flatten();
        let mut others =
            entries.map(|entry| entry.path()).filter(|path| *path != self.ignored_files());
        others.try_for_each(|path| private::remove_tree(&path))
    }
}
