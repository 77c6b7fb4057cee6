//! A user, mount and network namespace for one command.

use std::ffi::CStr;
use std::io;
use std::net::{Ipv4Addr, UdpSocket};
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use rustix::fs::{Mode, OFlags};
use rustix::mount::{self, MountFlags, MountPropagationFlags};
use rustix::process::{getegid, geteuid};
use rustix::thread::{UnshareFlags, unshare_unsafe};

use super::Confinement;
use crate::base::error::{IoContext, Result};

pub struct PrivateMount {
    pub folder: &'static str,
    file_system: &'static str,
    options: &'static CStr,
}

/// Each run gets empty ones: the machine's hold the user's terminals and shared memory.
const PRIVATE_MOUNTS: &[PrivateMount] = &[
    PrivateMount {
        folder: "/dev/pts",
        file_system: "devpts",
        options: c"newinstance,ptmxmode=0666",
    },
    PrivateMount { folder: "/dev/shm", file_system: "tmpfs", options: c"mode=1777" },
];

/// Those that this command gets. A folder that holds something granted is left as it is.
pub fn private_mounts(confinement: &Confinement) -> impl Iterator<Item = &'static PrivateMount> {
    PRIVATE_MOUNTS.iter().filter(|mount| {
        confinement.namespaces
            && confinement.landlock_abi > 0
            && Path::new(mount.folder).is_dir()
            && !holds_a_grant(mount.folder, confinement)
    })
}

fn holds_a_grant(folder: &str, confinement: &Confinement) -> bool {
    let targets = confinement.mounts.iter().map(|mount| &mount.target);
    let mut granted = confinement.readable.iter().chain(&confinement.writable).chain(targets);
    granted.any(|path| path.starts_with(folder))
}

pub fn is_turned_off() -> bool {
    std::env::var_os("ERRAND_NO_NAMESPACES").is_some_and(|value| !value.is_empty())
}

/// Tries them in a child process, since no setting tells for certain. An error says why not.
pub fn has_namespaces() -> Result<(), String> {
    const IT_WORKED: i32 = libc::ECANCELED;
    if is_turned_off() {
        return Err("ERRAND_NO_NAMESPACES is set".into());
    }
    let maps = id_maps();
    let attempt = move || {
        unshare(UnshareFlags::empty(), &maps)?;
        mount::mount_change(c"/", MountPropagationFlags::PRIVATE)?;
        // Failing keeps the child from starting a program, which would take longer than all this.
        Err(io::Error::from_raw_os_error(IT_WORKED))
    };
    let mut child = Command::new("/");
    // SAFETY: the hook makes only system calls and allocates nothing.
    match unsafe { child.pre_exec(attempt) }.spawn() {
        Err(error) if error.raw_os_error() != Some(IT_WORKED) => {
            Err(format!("cannot make namespaces: {error}"))
        }
        _ => Ok(()),
    }
}

pub fn enter(confinement: &Confinement) -> Result<()> {
    let mut kinds = UnshareFlags::empty();
    kinds.set(UnshareFlags::NEWIPC, confinement.landlock_abi > 0);
    kinds.set(UnshareFlags::NEWNET, confinement.ports.is_some());
    unshare(kinds, &id_maps()).cannot("make namespaces")
}

type IdMaps = [(&'static CStr, String); 3];

/// The user stays who they are.
fn id_maps() -> IdMaps {
    let user = geteuid().as_raw();
    let group = getegid().as_raw();
    [
        (c"/proc/self/setgroups", "deny".into()),
        (c"/proc/self/uid_map", format!("{user} {user} 1")),
        (c"/proc/self/gid_map", format!("{group} {group} 1")),
    ]
}

/// Enters a user and a mount namespace, and those of `kinds`.
fn unshare(kinds: UnshareFlags, maps: &IdMaps) -> io::Result<()> {
    // SAFETY: the table of descriptors stays shared, which is all that this could get wrong.
    unsafe { unshare_unsafe(kinds | UnshareFlags::NEWUSER | UnshareFlags::NEWNS) }?;
    for (file, content) in maps {
        let file = rustix::fs::open(*file, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?;
        rustix::io::write(file, content.as_bytes())?;
    }
    Ok(())
}

/// Gives the namespaces their own devices and network.
pub fn set_up_devices_and_network(confinement: &Confinement) -> Result<()> {
    for &PrivateMount { folder, file_system, options } in private_mounts(confinement) {
        mount::mount(file_system, folder, file_system, MountFlags::NOSUID, options)
            .cannot_at("mount", folder)?;
    }
    if confinement.has_own_network() && super::has_sockets() {
        raise_loopback().cannot("set up a network namespace")?;
    }
    Ok(())
}

fn raise_loopback() -> io::Result<()> {
    let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?;
    let mut name = [0; libc::IFNAMSIZ];
    name[0] = b'l' as _;
    name[1] = b'o' as _;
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

pub fn check(returned: libc::c_long) -> io::Result<()> {
    if returned < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
