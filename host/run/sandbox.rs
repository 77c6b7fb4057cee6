//! Where a run's commands work: the project as they see it, their own folders, and package stores.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use bstr::BString;

use super::context::RunContext;
use super::policy::Env;
use super::short_tmp::ShortTmp;
use crate::base::error::{Code, Result};
use crate::base::logging::OrLog;
use crate::config::ProjectFile;
use crate::confine::stores::{self, Loan, Store};
use crate::confine::{self, Mount};
use crate::disk::hidden::Hidden;
use crate::disk::{home, private};
use crate::model::Snapshot;
use crate::workspace::{Changes, Neighbour, View, Workspace};

/// The agent has one, and each check gets another, so that nothing passes from one to the other.
pub struct Sandbox {
    /// `None` for research that reads the project's folder as it is.
    pub workspace: Option<Workspace>,
    pub home: PathBuf,
    pub tmp: PathBuf,
    pub is_for_a_check: bool,
    short_tmp: Option<ShortTmp>,
    project: PathBuf,
    /// Takes what commands write to the package stores and the neighbours.
    writes: PathBuf,
    /// For the overlays' own use.
    work: PathBuf,
    neighbours: Vec<Neighbour>,
    /// Where Cargo builds, if the user has told it to build outside the project.
    cargo_target: Option<PathBuf>,
    stores: Vec<Store>,
    /// The stores that commands can write to anyway.
    open_stores: Vec<Store>,
}

impl Sandbox {
    /// Its own folders are in `folder`.
    pub fn new(run: &RunContext, folder: &Path, workspace: Option<Workspace>) -> Result<Self> {
        let project = run.launch.project.clone();
        let granted: Vec<_> =
            run.spec.recipe.writable.iter().map(|path| home::resolve(path)).collect();
        let is_open =
            |path: &Path| granted.iter().chain([&project]).any(|open| path.starts_with(open));
        // A variable can name any folder, and one of these must not be shown through it.
        let mut private_folders = run.spec.settings.home.folders();
        private_folders.extend([project.clone(), home::resolve(&home::expand("~".as_ref()))]);
        let can_lend = |path: &Path| {
            path.is_dir() && !private_folders.iter().any(|private| private.starts_with(path))
        };
        if let Some(folder) = run.launch.lend.iter().find(|folder| !can_lend(folder)) {
            return Err(Code::Config.error(format!(
                "{} cannot be lent: it must be a folder, and hold neither the project, your home nor errand's state",
                folder.display()
            )));
        }

        let all = stores::find();
        let can_mount = confine::namespaces().is_ok();
        let cargo_target = stores::cargo_target(&all);
        let is_rust =
            || workspace.as_ref().is_some_and(|workspace| workspace.tracks_any("Cargo.toml"));
        let lent_target = cargo_target
            .as_deref()
            .map(home::resolve)
            .filter(|folder| can_mount && can_lend(folder) && is_rust());
        let is_target_lent = lent_target.is_some();
        let neighbours = run.launch.lend.iter().cloned().chain(lent_target);
        let neighbours: BTreeSet<_> =
            neighbours.filter(|folder| can_mount && !is_open(folder)).collect();
        let neighbours = neighbours.into_iter().map(|folder| {
            Ok(Neighbour { hidden: Hidden::new(&ProjectFile::read(&folder)?.hide)?, folder })
        });
        let (open_stores, mut stores): (Vec<_>, Vec<_>) =
            all.into_iter().partition(|store| is_open(&store.path));
        stores.retain(|store| can_lend(&store.path));
        let mut sandbox = Self {
            workspace,
            home: folder.join("home"),
            tmp: folder.join("tmp"),
            writes: folder.join("writes"),
            work: folder.join("overlays"),
            neighbours: neighbours.collect::<Result<_>>()?,
            cargo_target,
            stores,
            open_stores,
            project,
            is_for_a_check: false,
            short_tmp: None,
        };
        if !is_target_lent {
            sandbox.keep_cargo_target_apart();
        }
        private::create_dir(&sandbox.home)?;
        private::create_dir(&sandbox.tmp)?;
        Ok(sandbox)
    }

    /// Cargo then builds from nothing, in a folder of the sandbox's own.
    pub fn keep_cargo_target_apart(&mut self) {
        if let Some(target) = &mut self.cargo_target {
            let users = home::resolve(target);
            self.neighbours.retain(|neighbour| neighbour.folder != users);
            *target = self.home.join("cargo-target");
        }
    }

    /// One for a check, with a fresh workspace in which the user's folders at `to_copy` are copies.
    pub async fn throwaway(
        run: &RunContext<'_>,
        snapshot: Option<Snapshot>,
        to_copy: &[BString],
    ) -> Result<Self> {
        let folder = run.task_folder.check();
        private::remove_tree(folder.path())?;
        let mut workspace = None;
        if let Some(snapshot) = snapshot {
            workspace = Some(
                Workspace::create(
                    &run.project_for_a_check()?,
                    &folder.workspace(),
                    snapshot,
                    to_copy,
                )
                .await?,
            );
        }
        Ok(Self { is_for_a_check: true, ..Self::new(run, folder.path(), workspace)? })
    }

    /// `changes` are its workspace's, if they are known. A failure here costs only a spare checkout.
    pub fn throw_away(self, run: &RunContext, changes: Option<Changes>) {
        if let Some(workspace) = self.workspace {
            let changes = changes.map_or_else(|| workspace.changes(), Ok);
            changes
                .and_then(|changes| workspace.park(changes))
                .or_log("give the check's checkout back");
        }
        private::remove_tree(run.task_folder.check().path()).or_log("remove the check's folder");
    }

    /// Where commands find the project.
    pub fn root(&self) -> PathBuf {
        self.workspace.as_ref().map_or(self.project.clone(), Workspace::root)
    }

    /// What the next command is given. `is_offline` says that it can download no package.
    pub fn view(&mut self, can_mount: bool, is_offline: bool) -> Result<(View, Env)> {
        let mut view = self
            .workspace
            .as_mut()
            .map(|workspace| workspace.view(&self.work))
            .transpose()?
            .unwrap_or_default();
        let mut loan = Loan::default();
        for store in &self.stores {
            if can_mount {
                store.lend(&self.writes, &self.work, &self.home, &mut loan)?;
            } else {
                let tracks = |name: &str| self.workspace.iter().any(|own| own.tracks_any(name));
                store.lend_unmounted(&self.writes, &self.home, is_offline, tracks, &mut loan)?;
            }
        }
        for store in self
            .open_stores
            .iter()
            .filter(|store| can_mount || !store.path.starts_with(&self.project))
        {
            store.name_in(&mut loan);
        }
        for neighbour in &self.neighbours {
            view.mounts.push(neighbour.lend(&self.writes, &self.work)?);
        }
        if let Some(folder) = &self.cargo_target {
            loan.env.push(("CARGO_TARGET_DIR".into(), folder.into()));
        }
        view.readable.extend(self.workspace.iter().flat_map(Workspace::linked_packages));
        view.mounts.append(&mut loan.mounts);
        view.readable.append(&mut loan.readable);
        view.writable.append(&mut loan.writable);
        view.writable.extend([self.home.clone(), self.tmp.clone()]);
        if let Some(workspace) = &self.workspace {
            loan.moved.iter().try_for_each(|store| workspace.follow_store(store))?;

            loan.env.extend(
                workspace.identity().variables().map(|(name, value)| (name.into(), value.into())),
            );
        }
        Ok((view, loan.env))
    }

    /// The neighbours in which the user has changed something since the workspace was made.
    pub fn disturbed_neighbours(&self) -> Vec<&Path> {
        let Some(created) = self.workspace.as_ref().map(Workspace::created) else {
            return Vec::new();
        };
        let changed =
            self.neighbours.iter().filter(|neighbour| neighbour.has_changed_since(created));
        changed.map(|neighbour| neighbour.folder.as_path()).collect()
    }

    /// When its last command has ended. The kernel leaves folders there that nobody can read.
    pub fn into_workspace(self) -> Option<Workspace> {
        private::remove_tree(&self.work).or_log("remove the overlays' folder");
        self.workspace
    }

    /// It lasts as long as the sandbox.
    pub fn make_short_tmp(&mut self, run_id: &str) -> Option<&Path> {
        self.short_tmp = self.short_tmp.take().or_else(|| ShortTmp::create(run_id));
        self.short_tmp.as_ref().map(ShortTmp::path)
    }

    /// What its commands can fill besides the task's own folder.
    pub fn folders_elsewhere(&self, run: &RunContext) -> Vec<PathBuf> {
        let tmp = self.short_tmp.as_ref().map(|tmp| tmp.path().into());
        let files = self.workspace.as_ref().map(Workspace::files);
        files
            .filter(|files| !files.starts_with(run.task_folder.path()))
            .into_iter()
            .chain(tmp)
            .collect()
    }

    pub fn private_tmp(&self) -> Mount {
        Mount::writable(self.tmp.clone(), "/tmp".into())
    }

    /// Returns a warning if something is then not lent at all.
    pub fn do_without_overlay(&mut self, path: &Path) -> Result<Option<String>> {
        if path == self.project
            && let Some(workspace) = &mut self.workspace
        {
            return workspace.do_without_overlay().map(|()| None);
        }
        let refused = format!("no overlay can be mounted on {}", path.display());
        if self.cargo_target.as_deref().is_some_and(|target| home::resolve(target) == path) {
            self.keep_cargo_target_apart();
            return Ok(Some(format!("{refused}, so Cargo builds without it")));
        } else if self.neighbours.iter().any(|neighbour| neighbour.folder == path) {
            return Err(Code::Io.error(refused));
        }
        let position = self.stores.iter().rposition(|store| path.starts_with(&store.path));
        self.stores.remove(position.ok_or_else(|| Code::Io.error(&refused))?);
        Ok(Some(format!("{refused}, so its packages were not lent")))
    }
}
