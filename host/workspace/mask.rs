//! The overlay's middle layer, which hides all of the user's tree but what is lent from it.

use std::collections::{BTreeSet, HashSet};
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bstr::BString;
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use rustix::fs::{CWD, FileType, Mode};
use tokio::io::unix::AsyncFd;
use tokio::task::JoinSet;

use super::{Project, lend};
use crate::disk::{files, private};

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
        let events = holders.watch().ok();
        holders.hide_the_rest()?;
        for path in overlaid {
            let items =
                lend::walk(&project.root, &project.hidden, path, !project.hidden.is_empty());
            items.filter(|item| item.is_concealed).try_for_each(|item| hide(folder, &item.path))?;
        }

        let mut watcher = JoinSet::new();
        watcher.spawn(async move {
            loop {
                next_arrival(events.as_ref()).await;
                // What cannot be hidden now is tried again at the next change.
                let _ = holders.hide_the_rest();
            }
        });
        Ok(Self { folder: folder.into(), _watcher: watcher })
    }
}

impl Holders {
    fn watch(&self) -> io::Result<AsyncFd<OwnedFd>> {
        let events = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
        for folder in &self.folders {
            inotify::add_watch(
                &events,
                files::at(&self.project, folder),
                WatchFlags::CREATE | WatchFlags::MOVED_TO,
            )?;
        }
        // SAFETY: it owns the descriptor, which so stays open and the same.
        Ok(unsafe { AsyncFd::register(events) }?)
    }

    fn hide_the_rest(&mut self) -> io::Result<()> {
        for folder in &self.folders {
            let entries = match std::fs::read_dir(files::at(&self.project, folder)) {
                Err(error)
                    if matches!(
                        error.kind(),
                        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
                    ) =>
                {
                    continue;
                }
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

async fn next_arrival(events: Option<&AsyncFd<OwnedFd>>) {
    if let Some(events) = events
        && let Ok(mut ready) = events.readable().await
    {
        while rustix::io::read(events.get_ref(), &mut [0; 4096]).is_ok() {}
        ready.clear_ready();
    } else {
        tokio::time::sleep(POLL).await;
    }
}

/// To an overlay, the device 0:0 means that a name does not exist.
pub fn hide(mask: &Path, path: &[u8]) -> io::Result<()> {
    Ok(rustix::fs::mknodat(
        CWD,
        files::make_way(mask, path)?,
        FileType::CharacterDevice,
        Mode::empty(),
        0,
    )?)
}
