//! Where a run's commands work: the project as they see it, their own folders, and package stores.

use std::path::{Path, PathBuf};

use bstr::BString;

use super::job::Job;
use super::policy::Env;
use crate::confine::Mount;
use crate::confine::stores::{self, Loan, Store};
use crate::error::{Code, Result};
use crate::model::Snapshot;
use crate::workspace::{Changes, View, Workspace};
use crate::{home, private};

/// The agent has one, and each check gets another, so that nothing passes from one to the other.
pub struct Site {
    /// `None` for research that reads the project's folder as it is.
    pub workspace: Option<Workspace>,
    pub home: PathBuf,
    pub tmp: PathBuf,
    project: PathBuf,
    /// Takes what commands write to the package stores.
    writes: PathBuf,
    stores: Vec<Store>,
    /// The stores that commands can write to anyway.
    open_stores: Vec<Store>,
}

impl Site {
    /// Its own folders are in `folder`.
    pub fn new(job: &Job, folder: &Path, workspace: Option<Workspace>) -> Result<Self> {
        let project = job.launch.project.clone();
        let granted: Vec<_> =
            job.spec.recipe.writable.iter().map(|path| home::resolve(path)).collect();
        let is_open = |store: &Store| {
            granted.iter().chain([&project]).any(|open| store.path.starts_with(open))
        };
        let (open_stores, mut stores): (Vec<_>, Vec<_>) =
            stores::find().into_iter().partition(is_open);
        // A variable can name any folder, and one of these must not be shown through it.
        let mut private_folders = job.spec.settings.home.folders();
        private_folders.extend([project.clone(), home::resolve(&home::expand("~".as_ref()))]);
        stores.retain(|store| {
            !private_folders.iter().any(|private| private.starts_with(&store.path))
        });
        let site = Self {
            workspace,
            home: folder.join("home"),
            tmp: folder.join("tmp"),
            project,
            writes: folder.join("stores"),
            stores,
            open_stores,
        };
        private::create_dir(&site.home)?;
        private::create_dir(&site.tmp)?;
        Ok(site)
    }

    /// One for a check, with a fresh workspace in which the user's folders at `to_copy` are copies.
    pub async fn throwaway(
        job: &Job<'_>,
        snapshot: Option<Snapshot>,
        to_copy: &[BString],
    ) -> Result<Self> {
        let folder = job.task_folder.check();
        private::remove_tree(folder.path())?;
        let mut workspace = None;
        if let Some(snapshot) = snapshot {
            workspace = Some(
                Workspace::create(
                    &job.workspace_project()?,
                    &folder.workspace(),
                    snapshot,
                    to_copy,
                )
                .await?,
            );
        }
        Self::new(job, folder.path(), workspace)
    }

    /// `changes` are its workspace's, if they are known. A failure here costs only a spare checkout.
    pub fn throw_away(self, job: &Job, changes: Option<Changes>) {
        if let Some(workspace) = self.workspace {
            let changes = changes.map_or_else(|| workspace.changes(), Ok);
            let _ = changes.and_then(|changes| workspace.park(changes));
        }
        let _ = private::remove_tree(job.task_folder.check().path());
    }

    /// Where commands find the project.
    pub fn root(&self) -> PathBuf {
        self.workspace.as_ref().map_or(self.project.clone(), Workspace::root)
    }

    /// What the next command is given. `is_offline` says that it can download no package.
    pub fn view(&mut self, can_mount: bool, is_offline: bool) -> Result<(View, Env)> {
        let mut view =
            self.workspace.as_mut().map(Workspace::view).transpose()?.unwrap_or_default();
        let mut loan = Loan::default();
        for store in &self.stores {
            if can_mount {
                store.lend(&self.writes, &self.home, &mut loan)?;
            } else if is_offline {
                store.lend_read_only(&self.home, &mut loan);
            }
        }
        for store in self
            .open_stores
            .iter()
            .filter(|store| can_mount || !store.path.starts_with(&self.project))
        {
            store.name_in(&mut loan);
        }
        view.mounts.append(&mut loan.mounts);
        view.readable.append(&mut loan.readable);
        view.writable.extend([self.home.clone(), self.tmp.clone()]);
        if let Some(workspace) = &self.workspace {
            loan.env.extend(
                workspace.identity().variables().map(|(name, value)| (name.into(), value.into())),
            );
        }
        Ok((view, loan.env))
    }

    pub fn private_tmp(&self) -> Mount {
        Mount::writable(self.tmp.clone(), "/tmp".into())
    }

    /// Returns a warning if something is then not lent at all.
    pub fn do_without_overlay(&mut self, path: &Path) -> Result<Option<String>> {
        if let Some(workspace) = self.workspace.as_mut().filter(|_| path == self.project) {
            return workspace.do_without_overlay().map(|()| None);
        }
        let refused = format!("no overlay can be mounted on {}", path.display());
        let position = self.stores.iter().rposition(|store| path.starts_with(&store.path));
        self.stores.remove(position.ok_or_else(|| Code::Io.error(&refused))?);
        Ok(Some(format!("{refused}, so its packages were not lent")))
    }
}
