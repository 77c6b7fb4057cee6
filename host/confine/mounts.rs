//! What a command finds at a path, in place of what is really there.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags};
use rustix::mount::{
    self, FsMountFlags, FsOpenFlags, MountAttrFlags, MoveMountFlags, OpenTreeFlags,
};
use serde::{Deserialize, Serialize};

use super::files::Grant;
use crate::base::error::Result;
use crate::disk::{files, private};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mount {
    pub target: PathBuf,
    source: Source,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Source {
    ReadOnly(PathBuf),
    /// A folder of errand's own.
    Writable(PathBuf),
    /// Writes go to `upper`, and whatever it lacks comes from `lower`, topmost first.
    Overlay {
        lower: Vec<PathBuf>,
        upper: PathBuf,
        work: PathBuf,
    },
}

impl Mount {
    pub fn read_only(source: PathBuf, target: PathBuf) -> Self {
        Self { target: crate::disk::home::resolve(&target), source: Source::ReadOnly(source) }
    }

    pub fn writable(source: PathBuf, target: PathBuf) -> Self {
        Self { target, source: Source::Writable(source) }
    }

    /// Also makes `upper` if it is missing, and `work` afresh: a used one cannot be mounted again.
    pub fn overlay(
        lower: Vec<PathBuf>,
        upper: PathBuf,
        work: PathBuf,
        target: PathBuf,
    ) -> Result<Self> {
        private::remove_tree(&work)?;
        private::create_dir(&work)?;
        private::create_dir(&upper)?;
        Ok(Self { target, source: Source::Overlay { lower, upper, work } })
    }

    pub fn is_writable(&self) -> bool {
        !matches!(self.source, Source::ReadOnly(_))
    }
}

pub enum Failure {
    /// The overlay for this path.
    Overlay(PathBuf, io::Error),
    Other(io::Error),
}

impl<E: Into<io::Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::Other(error.into())
    }
}

/// A mount that is made, and not yet attached anywhere.
struct Detached {
    handle: OwnedFd,
    target: PathBuf,
    /// Whether it is errand's own, so that mount points may be made in it.
    is_own: bool,
}

/// Attaches `mounts`. Unless `grants` is `None`, all else that they do not make writable becomes
/// read-only: Landlock does not govern a file's mode or times.
pub fn arrange(mounts: &[Mount], grants: Option<&[Grant]>) -> Result<(), Failure> {
    set_on_all_mounts(0, libc::MS_PRIVATE)?;
    let mut all = Vec::new();
    for Mount { target, source } in mounts {
        let handle = match source {
            Source::ReadOnly(source) => read_only(clone(source)?)?,
            Source::Writable(source) => clone(source)?,
            Source::Overlay { lower, upper, work } => overlay(lower, upper, work)
                .map_err(|error| Failure::Overlay(target.clone(), error))?,
        };
        all.push(Detached {
            handle,
            target: target.clone(),
            is_own: !matches!(source, Source::ReadOnly(_)),
        });
    }
    if let Some(grants) = grants {
        all.extend(mounts_for(grants, mounts)?);
        if !grants.iter().any(|grant| grant.is_writable && grant.path == Path::new("/")) {
            set_on_all_mounts(libc::MOUNT_ATTR_RDONLY, 0)?;
        }
    }
    all.sort_by(|a, b| a.target.cmp(&b.target));
    for (position, Detached { handle, target, .. }) in all.iter().enumerate() {
        let holder = all[..position].iter().rfind(|holder| target.starts_with(&holder.target));
        if let Some(holder) = holder.filter(|holder| holder.is_own) {
            make_mount_point(&holder.target, target, handle)?;
        }
        let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_SYMLINKS;
        mount::move_mount(handle, "", CWD, target, flags)?;
    }
    Ok(())
}

/// Each writable grant needs a mount, and so does a readable one that a private `/tmp` would hide.
fn mounts_for(grants: &[Grant], mounts: &[Mount]) -> io::Result<Vec<Detached>> {
    let mut places: Vec<_> =
        grants.iter().flat_map(|grant| [(&grant.path, grant), (&grant.named, grant)]).collect();
    places.sort_by_key(|(place, grant)| (*place, !grant.is_writable));
    let mut made: Vec<(Detached, bool)> = Vec::new();
    for (place, grant) in places {
        let must_be_writable = grant.is_writable && *place == grant.path;
        let cover = innermost_target(mounts, place);
        let is_wanted = match cover {
            Some(target) if target == Path::new("/tmp") => true,
            // The rest of a workspace or a package store is to be seen as it is.
            Some(target) => must_be_writable && place != target,
            None => must_be_writable && place != Path::new("/"),
        };
        let gives_it = |(earlier, is_writable): &(Detached, bool)| {
            place.starts_with(&earlier.target)
                && innermost_target(mounts, &earlier.target) == cover
                && (*is_writable || !must_be_writable)
        };
        if is_wanted && !made.iter().any(gives_it) {
            let mut handle = clone(&grant.path)?;
            if !grant.is_writable {
                handle = read_only(handle)?;
            }
            let mount = Detached { handle, target: place.clone(), is_own: false };
            made.push((mount, grant.is_writable));
        }
    }
    Ok(made.into_iter().map(|(mount, _)| mount).collect())
}

/// The target of the mount through which `path` is seen, if any is.
fn innermost_target<'a>(mounts: &'a [Mount], path: &Path) -> Option<&'a Path> {
    let targets = mounts.iter().map(|mount| mount.target.as_path());
    targets.filter(|target| path.starts_with(target)).max()
}

/// An earlier command may have left a link on the way, which must not be followed.
fn make_mount_point(holder: &Path, target: &Path, mount: &OwnedFd) -> io::Result<()> {
    let path = files::make_way(holder, &files::relative(holder, target).unwrap_or_default())?;
    if rustix::fs::FileType::from_raw_mode(rustix::fs::fstat(mount)?.st_mode).is_dir() {
        return files::force_folder(&path);
    } else if path.symlink_metadata().is_ok_and(|found| found.is_file()) {
        return Ok(());
    }
    private::remove_tree(&path).map_err(io::Error::other)?;
    std::fs::File::create_new(path).map(drop)
}

fn clone(path: &Path) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_RECURSIVE;
    Ok(mount::open_tree(CWD, path, flags)?)
}

fn overlay(lower: &[PathBuf], upper: &Path, work: &Path) -> io::Result<OwnedFd> {
    // By descriptor, since an option holds only 256 bytes and takes `,` and `:` for separators.
    let mut held = Vec::new();
    let mut name = |path: &Path| {
        let handle = rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        let name = format!("/proc/self/fd/{}", handle.as_raw_fd());
        held.push(handle);
        io::Result::Ok(name)
    };
    let lower = lower.iter().map(|layer| name(layer)).collect::<io::Result<Vec<_>>>()?;
    let options = [
        ("lowerdir", lower.join(":")),
        ("upperdir", name(upper)?),
        ("workdir", name(work)?),
        ("index", "off".into()),
    ];
    let context = mount::fsopen("overlay", FsOpenFlags::FSOPEN_CLOEXEC)?;
    for (key, value) in options {
        mount::fsconfig_set_string(&context, key, value)?;
    }
    // Without `volatile`, each unmount would sync the whole file system.
    for flag in ["userxattr", "volatile"] {
        mount::fsconfig_set_flag(&context, flag)?;
    }
    mount::fsconfig_create(&context)?;
    Ok(mount::fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, MountAttrFlags::empty())?)
}

fn read_only(mount: OwnedFd) -> io::Result<OwnedFd> {
    set_attributes(mount.as_raw_fd(), c"", libc::MOUNT_ATTR_RDONLY, 0).map(|()| mount)
}

fn set_on_all_mounts(flags: u64, propagation: u64) -> io::Result<()> {
    set_attributes(libc::AT_FDCWD, c"/", flags, propagation)
}

/// On a mount and all below it.
fn set_attributes(
    from: i32,
    path: &std::ffi::CStr,
    flags: u64,
    propagation: u64,
) -> io::Result<()> {
    let attributes = libc::mount_attr { attr_set: flags, attr_clr: 0, propagation, userns_fd: 0 };
    // SAFETY: the path and the attributes outlive the call, and the size is theirs.
    super::namespaces::check(unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            from,
            path.as_ptr(),
            libc::AT_RECURSIVE | libc::AT_EMPTY_PATH,
            &raw const attributes,
            size_of_val(&attributes),
        )
    })
}
