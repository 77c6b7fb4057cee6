//! A user, mount and network namespace for one command.

use std::io;
use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;

use rustix::fs::CWD;
use rustix::mount::{self, MountFlags, MoveMountFlags, OpenTreeFlags};
use rustix::process::{getegid, geteuid};
use rustix::thread::{UnshareFlags, unshare_unsafe};

use super::Confinement;
use crate::error::{Code, IoContext, Result};

/// Each run gets empty ones: the machine's hold the user's terminals and shared memory.
const PRIVATE_MOUNTS: &[(&str, &str, &std::ffi::CStr)] =
    &[("/dev/pts", "devpts", c"newinstance,ptmxmode=0666"), ("/dev/shm", "tmpfs", c"mode=1777")];

/// The folders that get a private mount. One that holds something granted is left as it is.
pub fn private_folders(
    confinement: &Confinement,
) -> impl Iterator<Item = &(&'static str, &'static str, &'static std::ffi::CStr)> {
    let holds_a_grant = |folder| {
        confinement
            .readable
            .iter()
            .chain(&confinement.writable)
            .any(|path| path.starts_with(folder))
    };
    PRIVATE_MOUNTS.iter().filter(move |(folder, ..)| {
        confinement.namespaces && Path::new(folder).is_dir() && !holds_a_grant(folder)
    })
}

/// Returns a listener for each of the confinement's ports.
pub fn enter(confinement: &Confinement) -> Result<Vec<OwnedFd>> {
    if std::env::var_os("ERRAND_NO_NAMESPACES").is_some_and(|value| !value.is_empty()) {
        return Err(Code::Denied.error("ERRAND_NO_NAMESPACES is set"));
    }
    let (user, group) = (geteuid().as_raw(), getegid().as_raw());
    let mut kinds = UnshareFlags::NEWUSER | UnshareFlags::NEWNS | UnshareFlags::NEWIPC;
    kinds.set(UnshareFlags::NEWNET, confinement.ports.is_some());
    // SAFETY: the table of descriptors stays shared, which is all that this could get wrong.
    unsafe { unshare_unsafe(kinds) }.cannot("make namespaces")?;
    for (file, content) in [
        ("setgroups", "deny".into()),
        ("uid_map", format!("{user} {user} 1")),
        ("gid_map", format!("{group} {group} 1")),
    ] {
        std::fs::write(format!("/proc/self/{file}"), content)
            .cannot("map the user into a namespace")?;
    }
    remount(confinement).cannot("mount in a namespace")?;
    let Some(ports) = &confinement.ports else { return Ok(Vec::new()) };
    raise_loopback().cannot("set up a network namespace")?;
    ports
        .iter()
        .map(|&port| {
            TcpListener::bind((Ipv4Addr::LOCALHOST, port))
                .map(Into::into)
                .cannot("listen for the proxy")
        })
        .collect()
}

/// Landlock does not govern a file's mode or times; a read-only mount does.
fn remount(confinement: &Confinement) -> io::Result<()> {
    set_on_all_mounts(libc::mount_attr {
        attr_set: 0,
        attr_clr: 0,
        propagation: libc::MS_PRIVATE,
        userns_fd: 0,
    })?;
    let copy = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_RECURSIVE;
    let writable =
        confinement.writable.iter().filter(|path| path.exists() && *path != Path::new("/"));
    let copies: Vec<_> = writable
        .map(|path| Ok((mount::open_tree(CWD, path, copy)?, path)))
        .collect::<io::Result<_>>()?;
    if !confinement.writable.iter().any(|path| path == Path::new("/")) {
        set_on_all_mounts(libc::mount_attr {
            attr_set: libc::MOUNT_ATTR_RDONLY,
            attr_clr: 0,
            propagation: 0,
            userns_fd: 0,
        })?;
    }
    for (copy, path) in copies {
        mount::move_mount(
            copy,
            "",
            CWD,
            path,
            MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_SYMLINKS,
        )?;
    }
    for (folder, kind, options) in private_folders(confinement) {
        mount::mount(*kind, *folder, *kind, MountFlags::NOSUID, *options)?;
    }
    Ok(())
}

fn set_on_all_mounts(attributes: libc::mount_attr) -> io::Result<()> {
    let size = size_of_val(&attributes);
    // SAFETY: the path and the attributes outlive the call, and the size is theirs.
    check(unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            libc::AT_FDCWD,
            c"/".as_ptr(),
            libc::AT_RECURSIVE,
            &raw const attributes,
            size,
        )
    })
}

fn raise_loopback() -> io::Result<()> {
    let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?;
    let mut name = [0; libc::IFNAMSIZ];
    (name[0], name[1]) = (b'l' as _, b'o' as _);
    let request = libc::ifreq {
        ifr_name: name,
        ifr_ifru: libc::__c_anonymous_ifr_ifru { ifru_flags: libc::IFF_UP as _ },
    };
    // SAFETY: the socket is open, and the request outlives the call.
    check(
        unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &raw const request) }
            .into(),
    )
}

fn check(returned: libc::c_long) -> io::Result<()> {
    if returned < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
