//! Shared memory and terminals of the command's own, where none can be mounted for it.
//!
//! Landlock keeps the machine's `/dev/shm` and `/dev/pts` shut, so any call here may safely proceed.

use std::collections::HashMap;
use std::fs;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;
use std::sync::Arc;

use rustix::fs::{MemfdFlags, Mode, OFlags, memfd_create};
use rustix::io::Errno;

use super::call::{Answer, Call, Ruling};
use crate::confine::Confinement;
use crate::sys::process::descendants;

const SHARED_MEMORY: &str = "/dev/shm/";
const TERMINALS: &str = "/dev/pts/";
/// Each is a descriptor of the supervisor's.
const MAX_SHARED_FILES: usize = 512;

pub struct Devices {
    /// By name. `None` if the user has granted the machine's own.
    shared_memory: Option<HashMap<String, Arc<OwnedFd>>>,
}

impl Devices {
    pub fn new(confinement: &Confinement) -> Self {
        let is_granted =
            confinement.writable.iter().any(|path| Path::new(SHARED_MEMORY).starts_with(path));
        Self { shared_memory: (!is_granted).then(HashMap::new) }
    }

    pub fn rule(&mut self, call: &Call) -> Ruling {
        let ruling = match call.number() {
            libc::SYS_ioctl => terminal_of(&call.proc_path(&format!("fdinfo/{}", call.int(0))))
                .map(|number| open_terminal(number, call.int(2))),
            libc::SYS_openat => self.open(call, 1),
            libc::SYS_linkat => self.link(call, [1, 3]),
            libc::SYS_unlinkat => self.unlink(call, 1),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_open => self.open(call, 0),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_link => self.link(call, [0, 1]),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_unlink => self.unlink(call, 0),
            _ => Some(Err(Errno::NOSYS)),
        };
        ruling.unwrap_or(Ok(Answer::Proceed))
    }

    /// The flags follow the path. Here and below, `None` means that the call is about another file.
    fn open(&mut self, call: &Call, path_position: usize) -> Option<Ruling> {
        let path = call.path(path_position)?;
        let flags = call.int(path_position + 1);
        if let Some(number) = path.strip_prefix(TERMINALS) {
            return Some(open_terminal(number.parse().ok()?, flags));
        }
        let name = shared_name(&path)?;
        Some(open_shared(self.shared_memory.as_mut()?, name, flags))
    }

    fn link(&mut self, call: &Call, [old, new]: [usize; 2]) -> Option<Ruling> {
        let files = self.shared_memory.as_mut()?;
        let old = shared_name(&call.path(old)?)?;
        let new = shared_name(&call.path(new)?)?;
        Some(match files.get(&old).cloned() {
            None => Err(Errno::NOENT),
            Some(_) if files.contains_key(&new) => Err(Errno::EXIST),
            Some(_) if files.len() >= MAX_SHARED_FILES => Err(Errno::NOSPC),
            Some(file) => {
                files.insert(new, file);
                Ok(Answer::SUCCESS)
            }
        })
    }

    fn unlink(&mut self, call: &Call, position: usize) -> Option<Ruling> {
        let removed = self.shared_memory.as_mut()?.remove(&shared_name(&call.path(position)?)?);
        Some(removed.map(|_| Answer::SUCCESS).ok_or(Errno::NOENT))
    }
}

fn shared_name(path: &str) -> Option<String> {
    path.strip_prefix(SHARED_MEMORY)
        .filter(|name| !name.is_empty() && !name.contains('/'))
        .map(Into::into)
}

fn open_shared(files: &mut HashMap<String, Arc<OwnedFd>>, name: String, flags: i32) -> Ruling {
    let is_new = libc::O_CREAT | libc::O_EXCL;
    let file = match files.get(&name) {
        Some(_) if flags & is_new == is_new => return Err(Errno::EXIST),
        Some(file) => file.clone(),
        None if flags & libc::O_CREAT == 0 => return Err(Errno::NOENT),
        None if files.len() >= MAX_SHARED_FILES => return Err(Errno::NOSPC),
        None => Arc::new(memfd_create("shared", MemfdFlags::CLOEXEC)?),
    };
    let answer = open_for_caller(&format!("/proc/self/fd/{}", file.as_raw_fd()), flags);
    files.insert(name, file);
    answer
}

/// Only a terminal whose other side one of the command's processes holds.
fn open_terminal(number: u32, flags: i32) -> Ruling {
    let is_its_own = || {
        let folders =
            descendants().into_iter().map(|pid| format!("/proc/{}/fdinfo", pid.as_raw_pid()));
        let mut files = folders.flat_map(fs::read_dir).flatten().flatten();
        files.any(|file| terminal_of(&file.path()) == Some(number))
    };
    if !is_its_own() {
        return Err(Errno::ACCESS);
    }
    let answer = open_for_caller(&format!("{TERMINALS}{number}"), flags)?;
    // Until it was open, its number could have passed to a terminal of the user's.
    if is_its_own() { Ok(answer) } else { Err(Errno::ACCESS) }
}

/// The number of the terminal that a descriptor is the other side of.
fn terminal_of(fdinfo: &Path) -> Option<u32> {
    let info = fs::read_to_string(fdinfo).ok()?;
    info.lines().find_map(|line| line.strip_prefix("tty-index:"))?.trim().parse().ok()
}

fn open_for_caller(path: &str, flags: i32) -> Ruling {
    let kept = libc::O_ACCMODE | libc::O_NONBLOCK | libc::O_APPEND | libc::O_TRUNC;
    let own = OFlags::from_bits_retain((flags & kept) as u32) | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = rustix::fs::open(path, own, Mode::empty())?;
    Ok(Answer::Give { file, closes_on_exec: flags & libc::O_CLOEXEC != 0 })
}
