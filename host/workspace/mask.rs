//! The overlay's middle layer, which hides all of the user's tree but what is lent from it.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use bstr::BString;
use rustix::fs::{CWD, FileType, Mode, inotify};
use tokio::io::unix::AsyncFd;
use tokio::task::JoinSet;

use super::{Project, lend};
use crate::{files, private};

pub struct Mask {
    pub folder: PathBuf,
    /// Hides what the user adds later, until this is dropped.
    _watcher: JoinSet<io::Result<()>>,
}

impl Mask {
    pub fn build(
        project: &Project,
        overlaid: &[BString],
        folder: &Path,
        checkout: &Path,
    ) -> io::Result<Self> {
        private::remove_tree(folder).map_err(io::Error::other)?;
        let mut holders = BTreeSet::from([&b""[..]]);
        holders.extend(overlaid.iter().flat_map(|path| files::folders_of(path)));
        let shown: BTreeSet<BString> =
            holders.iter().map(|&path| path.into()).chain(overlaid.iter().cloned()).collect();

        let events = inotify::init(inotify::CreateFlags::CLOEXEC | inotify::CreateFlags::NONBLOCK)?;
        let mut watched = HashMap::new();
        for holder in holders {
            let users = files::at(&project.root, holder);
            std::fs::create_dir(files::at(folder, holder))?;
            let arrivals = inotify::WatchFlags::CREATE | inotify::WatchFlags::MOVED_TO;
            // The user may have removed it since an earlier run.
            let Ok(watch) =
                inotify::add_watch(&events, &users, arrivals | inotify::WatchFlags::DONT_FOLLOW)
            else {
                continue;
            };
            watched.insert(watch, BString::from(holder));
            for entry in std::fs::read_dir(&users)? {
                let path = files::join(holder, entry?.file_name().as_encoded_bytes());
                if !shown.contains(&path) {
                    hide(folder, &path)?;
                }
            }
        }
        for path in overlaid {
            let concealed = lend::walk(project, path, !project.hidden.is_empty())
                .filter(|item| item.is_concealed);
            concealed.into_iter().try_for_each(|item| hide(folder, &item.path))?;
        }
        for path in &shown {
            // An earlier task may have replaced this folder, which then hides the layers below it.
            let _ = rustix::fs::lremovexattr(files::at(checkout, path), "user.overlay.opaque");
        }

        // SAFETY: it owns the descriptor, which so stays open and the same.
        let events = unsafe { AsyncFd::register(events) }?;
        let mut watcher = JoinSet::new();
        watcher.spawn(hide_arrivals(events, watched, shown, folder.to_owned()));
        Ok(Self { folder: folder.into(), _watcher: watcher })
    }
}

/// To an overlay, the device 0:0 means that a name does not exist.
fn hide(mask: &Path, path: &[u8]) -> io::Result<()> {
    let path = files::make_way(mask, path)?;
    match rustix::fs::mknodat(CWD, path, FileType::CharacterDevice, Mode::empty(), 0) {
        Ok(()) | Err(rustix::io::Errno::EXIST) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

async fn hide_arrivals(
    events: AsyncFd<OwnedFd>,
    watched: HashMap<i32, BString>,
    shown: BTreeSet<BString>,
    mask: PathBuf,
) -> io::Result<()> {
    loop {
        let mut ready = events.readable().await?;
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut reader = inotify::Reader::new(events.get_ref(), &mut buffer);
        while let Ok(event) = reader.next() {
            if let Some((folder, name)) = watched.get(&event.wd()).zip(event.file_name()) {
                let path = files::join(folder, name.to_bytes());
                if !shown.contains(&path) {
                    hide(&mask, &path)?;
                }
            }
        }
        ready.clear_ready();
    }
}
