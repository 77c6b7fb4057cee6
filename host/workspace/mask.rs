//! The overlay's middle layer, which hides all of the user's tree but what is lent from it.

use std::collections::{BTreeSet, HashSet};
use std::io;
use std::io::ErrorKind::{NotADirectory, NotFound};
use std::path::{Path, PathBuf};
use std::time::Duration;

use bstr::BString;
use tokio::task::JoinSet;

use super::{Project, conceal};
use crate::base::logging::OrLog;
use crate::disk::{files, private};
use crate::sys::arrivals::Arrivals;
use crate::sys::overlay;

/// How often the user's folders are read, where the kernel has no watch left to give.
const POLL: Duration = Duration::from_millis(20);

pub struct Mask {
    pub folder: PathBuf,
    /// Hides what the user adds later, until this is dropped.
    _watcher: JoinSet<()>,
}

/// The user's folders that hold something lent, and so show through.
struct Holders {
    project: PathBuf,
    mask: PathBuf,
    folders: BTreeSet<BString>,
    /// What is to show, and what is hidden already.
    known: HashSet<BString>,
}

impl Mask {
    pub fn build(project: &Project, overlaid: &[BString], folder: &Path) -> io::Result<Self> {
        private::remove_tree(folder).map_err(io::Error::other)?;
        let mut folders = BTreeSet::from([BString::default()]);
        folders.extend(overlaid.iter().flat_map(|path| files::folders_of(path)).map(Into::into));
        for holder in &folders {
            std::fs::create_dir(files::at(folder, holder))?;
        }
        let known = folders.iter().chain(overlaid).cloned().collect();
        let mut holders =
            Holders { project: project.root.clone(), mask: folder.into(), folders, known };
        let arrivals = holders.watch().or_log("watch the project's folders");
        holders.hide_the_rest()?;
        for path in overlaid {
            let items =
                conceal::walk(&project.root, &project.hidden, path, !project.hidden.is_empty());
            for item in items.filter(|item| item.is_concealed) {
                hide(folder, &item.path)?;
            }
        }

        let mut watcher = JoinSet::new();
        watcher.spawn(async move {
            let mut is_failing = false;
            loop {
                next_arrival(arrivals.as_ref()).await;
                // What cannot be hidden now is tried again at the next change.
                let hidden = holders.hide_the_rest();
                // A failure that lasts is logged once, and not at every poll.
                let was_failing = std::mem::replace(&mut is_failing, hidden.is_err());
                if !was_failing {
                    hidden.or_log("hide the user's new files");
                }
            }
        });
        Ok(Self { folder: folder.into(), _watcher: watcher })
    }
}

impl Holders {
    fn watch(&self) -> io::Result<Arrivals> {
        Arrivals::watch(self.folders.iter().map(|folder| files::at(&self.project, folder)))
    }

    fn hide_the_rest(&mut self) -> io::Result<()> {
        for folder in &self.folders {
            let entries = match std::fs::read_dir(files::at(&self.project, folder)) {
                Err(error) if matches!(error.kind(), NotFound | NotADirectory) => continue,
                entries => entries?,
            };
            for entry in entries {
                let path = files::join(folder, entry?.file_name().as_encoded_bytes());
                if !self.known.contains(&path) {
                    hide(&self.mask, &path)?;
                    self.known.insert(path);
                }
            }
        }
        Ok(())
    }
}

async fn next_arrival(arrivals: Option<&Arrivals>) {
    if let Some(arrivals) = arrivals
        && arrivals.next().await.is_ok()
    {
        return;
    }
    tokio::time::sleep(POLL).await;
}

/// Makes `path` absent from an overlay that has `mask` among its layers.
pub fn hide(mask: &Path, path: &[u8]) -> io::Result<()> {
    overlay::make_whiteout(&files::make_way(mask, path)?)
}
