//! Process control that only Linux has.

use std::collections::{HashMap, HashSet};
use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{self, Pid, PidfdFlags, Signal};

use crate::base::error::{IoContext, Result};

/// Makes every orphan below this process its child, so that not even `setsid` gets away.
pub fn adopt_orphans() -> io::Result<()> {
    Ok(process::set_child_subreaper(Some(process::getpid()))?)
}

/// The running program, or if an upgrade has replaced it, the one now in its place.
pub fn own_program() -> Result<PathBuf> {
    let program = std::env::current_exe().cannot("find the errand program")?;
    Ok(program
        .to_str()
        .and_then(|path| path.strip_suffix(" (deleted)"))
        .map_or(program.clone(), PathBuf::from))
}

/// Cuts a child loose from the caller's terminal, and from any pipe that the caller inherited.
pub fn detach() -> io::Result<()> {
    process::setsid()?;
    // SAFETY: this only marks descriptors to be closed by `exec`.
    unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) };
    Ok(())
}

/// For a process that holds a connection for each of many tasks.
pub fn raise_file_limit() {
    let limit = process::getrlimit(process::Resource::Nofile);
    let _ = process::setrlimit(
        process::Resource::Nofile,
        process::Rlimit { current: limit.maximum, ..limit },
    );
}

fn processes() -> impl Iterator<Item = Pid> {
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?))
}

fn proc_file(pid: Pid, name: &str) -> Vec<u8> {
    std::fs::read(format!("/proc/{}/{name}", pid.as_raw_pid())).unwrap_or_default()
}

pub fn parent_of(pid: Pid) -> Option<Pid> {
    // The name in brackets may hold anything, so the fields are counted from its end.
    let stat = proc_file(pid, "stat");
    let fields = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?;
    Pid::from_raw(fields.split_whitespace().nth(1)?.parse().ok()?)
}

/// `roots` and every process below them.
pub fn with_descendants(mut roots: Vec<Pid>) -> Vec<Pid> {
    let mut children: HashMap<_, Vec<_>> = HashMap::new();
    for pid in processes() {
        children.entry(parent_of(pid)).or_default().push(pid);
    }
    let mut visited = 0;
    while let Some(&parent) = roots.get(visited) {
        roots.extend(children.remove(&Some(parent)).unwrap_or_default());
        visited += 1;
    }
    roots
}

/// Lets each stopped process go on that has one of `variables`, each as `NAME=VALUE`, in its environment.
pub fn continue_marked(variables: &HashSet<String>) {
    let is_marked = |pid: &Pid| {
        let environment = proc_file(*pid, "environ");
        let mut entries = environment.split(|&byte| byte == 0);
        entries.any(|entry| str::from_utf8(entry).is_ok_and(|entry| variables.contains(entry)))
    };
    for pid in processes().filter(is_marked) {
        let _ = process::kill_process(pid, Signal::CONT);
    }
}

/// Kills what a dead supervisor left: each process that has `variable` in its environment or `mount`
/// among its mounts, which a confined one cannot shed, and their descendants. Returns when they are gone.
pub fn kill_marked(variable: &str, mount: &str) {
    const ROUNDS: usize = 10;
    let is_marked = |pid: &Pid| {
        proc_file(*pid, "environ")
            .split(|&byte| byte == 0)
            .any(|entry| entry == variable.as_bytes())
            || memchr::memmem::find(&proc_file(*pid, "mountinfo"), mount.as_bytes()).is_some()
    };
    for _ in 0..ROUNDS {
        let mut leftovers = with_descendants(processes().filter(is_marked).collect());
        leftovers.retain(|pid| *pid != process::getpid());
        let killed: Vec<OwnedFd> = leftovers.into_iter().filter_map(kill).collect();
        if killed.is_empty() {
            return;
        }
        for process in killed {
            let _ = poll(
                &mut [PollFd::new(&process, PollFlags::IN)],
                Some(&Timespec { tv_sec: 1, tv_nsec: 0 }),
            );
        }
    }
}

fn kill(pid: Pid) -> Option<OwnedFd> {
    let handle = process::pidfd_open(pid, PidfdFlags::empty()).ok()?;
    process::pidfd_send_signal(&handle, Signal::KILL).ok().map(|()| handle)
}
