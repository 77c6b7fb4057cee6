//! The project as a run's commands see it, and the way of an agent's work back to the user.
//!
//! A workspace is a checkout of one commit, with a private `.git` and the user's ignored files lent
//! to it. The agent, and then the check, each get one of their own. Between commands a task holds no
//! checkout: what the agent changed is parked in the task's folder, and the checkout is used again.

mod adopt;
mod agent_repository;
mod apply;
mod checkout;
mod conceal;
mod deliver;
mod excludes;
mod fill;
mod filtered_files;
mod folder;
mod installed_copy;
mod lend;
mod mask;
mod mirror;
mod moved_out;
mod neighbour;
mod originals;
mod outside_environment;
mod overwrite;
mod park;
mod pool;
mod preview;
mod private_repository;
mod repoint;
mod risky;
mod runs_by_itself;
mod save;
mod saved;
mod scan;
pub mod snapshot;
mod source;
mod stale;
mod transfer;
pub mod usual;
mod uv;
mod view;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

pub use apply::undo_interrupted;
use bstr::BString;
use checkout::Checkout;
pub use conceal::concealed_in;
pub use deliver::Delivery;
use fill::Differences;
pub use folder::Folder;
pub use installed_copy::InstalledCopy;
use lend::Lent;
use mask::Mask;
pub use neighbour::Neighbour;
pub use pool::Pool;
pub use preview::preview;
pub use save::{Found, Saving};
pub use scan::Changes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use source::Source;
pub use view::View;

use crate::base::error::{IoContext, Result};
use crate::disk::files::{self, Moment};
use crate::disk::hidden::Hidden;
use crate::disk::private;
use crate::git::Identity;
use crate::model::{Saved, Snapshot};

/// What every workspace of one task is made from.
#[derive(Clone)]
pub struct Project {
    pub root: PathBuf,
    pub hidden: Hidden,
    /// Without mounts, a workspace lies at a path of its own, and all that is lent is copied.
    pub can_mount: bool,
    pub is_confined: bool,
    pub pool: Pool,
}

impl Project {
    /// Unconfined, its tools could obey a file that another user has left in `/var/tmp`.
    fn is_moved_out(&self) -> bool {
        !self.can_mount && self.is_confined
    }
}

pub struct Workspace {
    folder: Folder,
    project: Project,
    /// The project's repository, then those of its submodules.
    sources: Vec<Source>,
    checkout: Checkout,
    record: Record,
    /// Made for the first command.
    mask: Option<Mask>,
    /// From the user's tree, as it was when this process made the workspace.
    differences: Differences,
    /// The tracked files that errand itself has written over.
    given: Changes,
}

/// What outlives the process that made a workspace.
#[derive(Serialize, Deserialize)]
struct Record {
    snapshot: Snapshot,
    created: Moment,
    lent: Lent,
    /// The state of each private `.git` before any command ran, by its source's key.
    untouched: Vec<(String, String)>,
    /// Untracked files that set-up made, which are not the agent's work.
    from_setup: Vec<BString>,
    setup_ended: Moment,
    /// What the last save put on side refs.
    kept_refs: Vec<String>,
}

impl Workspace {
    fn new(
        project: &Project,
        folder: &Folder,
        sources: Vec<Source>,
        checkout: Checkout,
        record: Record,
    ) -> Self {
        Self {
            folder: folder.clone(),
            project: project.clone(),
            sources,
            checkout,
            record,
            mask: None,
            differences: Differences::default(),
            given: Changes::default(),
        }
    }

    /// A fresh one. Those of the user's ignored folders that are in `to_copy` are copied, however large.
    pub async fn create(
        project: &Project,
        folder: &Folder,
        snapshot: Snapshot,
        to_copy: &[BString],
    ) -> Result<Self> {
        private::remove_tree(&folder.0)?;
        private::create_dir(&folder.0)?;
        let created = files::now();
        let (sources, mut checkout) = arrange_checkout(project, folder, &snapshot.commit).await?;
        // Build outputs come first, so that each source is then dated against the outputs that it got.
        let lendable =
            sources.iter().flat_map(|source| source.ignored.iter()).chain(&snapshot.unstored);
        let lent = Lent::new(project, &checkout, lendable, to_copy)?;
        let differences = checkout.fill(&project.root, &sources).await?;

        let record = Record {
            snapshot,
            created,
            lent,
            untouched: Vec::new(),
            from_setup: Vec::new(),
            setup_ended: created,
            kept_refs: Vec::new(),
        };
        let mut workspace = Self::new(project, folder, sources, checkout, record);
        workspace.differences = differences;
        workspace.repoint_lent()?;
        workspace.add_repositories().await?;
        workspace.carry_over_uv_installs();
        Ok(workspace)
    }

    /// The one that an earlier run left in `folder`, if one did.
    pub async fn reopen(project: &Project, folder: &Folder) -> Result<Option<Self>> {
        let is_in_use = folder.is_in_use();
        if !is_in_use && !folder.parked_list().exists() {
            return Ok(None);
        }
        let record: Record = read_json(&folder.record())?;
        let commit = &record.snapshot.commit;
        let (sources, checkout) = if is_in_use {
            folder.bring_files_back()?;
            let mut checkout = Checkout::open(&folder.checkout())?;
            if project.is_moved_out() {
                checkout.move_out();
            }
            (source::load(project, commit).await?.0, checkout)
        } else {
            let (sources, mut checkout) = arrange_checkout(project, folder, commit).await?;
            checkout.fill(&project.root, &sources).await?;
            checkout.write_index(sources[0].hash())?;
            (sources, checkout)
        };
        let workspace = Self::new(project, folder, sources, checkout, record);
        if !is_in_use {
            workspace.unpark()?;
        }
        Ok(Some(workspace))
    }

    /// From now on, what changes in it is the agent's work.
    pub fn mark_in_use(&self) -> Result<()> {
        write_json(&self.folder.record(), &self.record)?;
        private::write(&self.folder.in_use_mark(), b"")
    }

    /// Takes the untracked files that are there now for set-up's.
    pub async fn note_setup(&mut self) -> Result<()> {
        self.record.setup_ended = files::next_moment().await;
        let added = self.changes()?.added;
        let is_own =
            |path: &BString| files::split(path).1 == b".git" || self.record.lent.covers(path);
        self.record.from_setup = added.into_iter().filter(|path| !is_own(path)).collect();
        self.write_excludes()
    }

    /// Those of `paths` that belong to one source, as it names them.
    fn own<'a>(&self, position: usize, paths: impl Iterator<Item = &'a BString>) -> Vec<BString> {
        let own = paths.filter(|path| source::owner(&self.sources, path) == position);
        own.map(|path| path[self.sources[position].prefix.len()..].into()).collect()
    }

    pub fn changes(&self) -> Result<Changes> {
        scan::scan(&self.checkout.files(), &self.checkout.entries)
    }

    /// Whether a tracked file, in any folder, has this name.
    pub fn tracks_any(&self, name: &str) -> bool {
        self.checkout.entries.iter().any(|entry| files::split(&entry.path).1 == name.as_bytes())
    }

    /// The same for a tracked file or any folder that leads to one, also if it is hidden.
    pub fn tracks_any_named(&self, name: &str) -> bool {
        let mut names =
            self.checkout.entries.iter().flat_map(|entry| entry.path.split(|byte| *byte == b'/'));
        names.any(|known| known == name.as_bytes())
    }

    /// What the user has, and it lacks because of its name.
    pub fn withheld(&self) -> Vec<BString> {
        [&self.record.snapshot.withheld[..], &self.record.lent.withheld].concat()
    }

    /// Whether the user has files that it lacks or has in another version, and that git does not ignore.
    pub fn lacks_users_changes(&self) -> bool {
        let ignored: HashSet<_> = self.sources.iter().flat_map(|source| &source.ignored).collect();
        let has_a_file = |path: &BString| {
            files::walk(&self.project.root, path).any(|entry| !entry.file_type().is_dir())
        };
        let is_untracked = |path: &&BString| {
            files::split(path).1 != b".git"
                && !ignored.contains(path)
                && !self.project.hidden.covers(path, true)
        };
        self.differences.has_other_files
            || self.differences.only_users.iter().filter(is_untracked).any(has_a_file)
    }

    pub fn snapshot(&self) -> &Snapshot {
        &self.record.snapshot
    }

    /// Who commits: the user.
    pub fn identity(&self) -> Identity {
        self.sources[0].config.identity()
    }

    /// The large lent folders in which the user has changed something since it was made.
    pub fn disturbed(&self) -> Vec<BString> {
        self.record.lent.changed_since(&self.project, self.record.created)
    }

    /// When it was made.
    pub fn created(&self) -> Moment {
        self.record.created
    }

    /// The lent links that stand for folders of packages elsewhere, as in a linked worktree.
    pub fn linked_packages(&self) -> Vec<PathBuf> {
        let packages = self.record.lent.all().filter(|path| usual::is_in_packages(path));
        packages
            .map(|path| files::at(&self.project.root, path))
            .filter(|path| path.is_symlink())
            .collect()
    }

    /// The user's Python environments among what is lent.
    pub fn environments(&self) -> Vec<PathBuf> {
        let lent = self.record.lent.all().map(|path| files::at(&self.project.root, path));
        lent.filter(|path| path.join("pyvenv.cfg").is_file()).collect()
    }
}

/// Takes a spare checkout, and leaves in it only what `commit` has too.
async fn arrange_checkout(
    project: &Project,
    folder: &Folder,
    commit: &str,
) -> Result<(Vec<Source>, Checkout)> {
    private::remove_tree(&folder.checkout())?;
    // The spare's index is read while git works.
    let take = async { project.pool.take(project, &folder.checkout()) };
    let ((sources, wanted), mut checkout) =
        tokio::try_join!(biased; source::load(project, commit), take)?;
    if project.is_moved_out() {
        checkout.move_out();
    }
    checkout.arrange(wanted)?;
    Ok((sources, checkout))
}

/// Nothing here is synced: what must outlast a power cut is in git and in the store.
fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    let draft = path.with_extension("draft");
    let write = || {
        std::fs::write(&draft, serde_json::to_vec(value)?)?;
        std::fs::rename(&draft, path)
    };
    write().cannot_at("write", path)
}

fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let bytes = std::fs::read(path).cannot_at("read", path)?;
    serde_json::from_slice(&bytes).cannot_at("read", path)
}

/// A short name that stands for `bytes` in a file's name.
fn key_of(bytes: &[u8]) -> String {
    use sha2::Digest;
    hex::encode(&sha2::Sha256::digest(bytes)[..8])
}
