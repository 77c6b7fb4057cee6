//! Process control that only Linux has.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::path::PathBuf;

use procfs::FromRead;
use procfs::process::{Process, Stat};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{self, Pid, PidfdFlags, Signal};

use crate::base::error::{IoContext, Result};
use crate::base::logging::OrLog;

/// Makes every orphan below this process its child, so that not even `setsid` gets away.
pub fn adopt_orphans() -> io::Result<()> {
    Ok(process::set_child_subreaper(Some(process::getpid()))?)
}

/// The running program, or if an upgrade has replaced it, the one now in its place.
pub fn own_program() -> Result<PathBuf> {
    let program = std::env::current_exe().cannot("find the errand program")?;
    match program.to_str().and_then(|path| path.strip_suffix(" (deleted)")) {
        Some(replaced) => Ok(replaced.into()),
        None => Ok(program),
    }
}

/// Cuts a child loose from the caller's terminal, and from any pipe that the caller inherited.
pub fn detach() -> io::Result<()> {
    process::setsid()?;
    // SAFETY: this only marks descriptors to be closed by `exec`.
    unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) };
    Ok(())
}

/// The limit on open files as it was before [`raise_file_limit`].
pub fn users_file_limit() -> Option<u64> {
    static LIMIT: std::sync::OnceLock<Option<u64>> = std::sync::OnceLock::new();
    *LIMIT.get_or_init(|| rustix::process::getrlimit(rustix::process::Resource::Nofile).current)
}

/// For a process that holds a connection for each of many tasks, or many of a command's sockets.
pub fn raise_file_limit() {
    users_file_limit();
    let limit = process::getrlimit(process::Resource::Nofile);
    let raised = process::Rlimit { current: limit.maximum, ..limit };
    process::setrlimit(process::Resource::Nofile, raised).or_log("raise the limit on open files");
}

/// Not `procfs::process::all_processes`, which also opens each one's folder. That makes a scan a
/// quarter slower, and every run ends with one.
fn processes() -> impl Iterator<Item = Pid> {
    let entries = std::fs::read_dir("/proc").or_log("list the processes");
    let names = entries.into_iter().flatten().flatten().map(|entry| entry.file_name());
    names.filter_map(|name| Pid::from_raw(name.to_str()?.parse().ok()?))
}

/// `None` if the process has ended.
pub fn parent_of(pid: Pid) -> Option<Pid> {
    let stat = Stat::from_file(format!("/proc/{}/stat", pid.as_raw_pid())).ok()?;
    Pid::from_raw(stat.ppid)
}

fn processes_where(is_wanted: impl Fn(&Process) -> bool) -> Vec<Pid> {
    let is_wanted = |pid: &Pid| Process::new(pid.as_raw_pid()).is_ok_and(|found| is_wanted(&found));
    processes().filter(is_wanted).collect()
}

/// Whether its environment has one of `variables`, each given as `NAME=VALUE`.
fn has_variable<'a>(process: &Process, variables: impl IntoIterator<Item = &'a str>) -> bool {
    let Ok(environment) = process.environ() else { return false };
    let mut wanted = variables.into_iter().filter_map(|variable| variable.split_once('='));
    wanted
        .any(|(name, value)| environment.get(OsStr::new(name)).is_some_and(|found| found == value))
}

/// Searches the bytes, since procfs refuses the whole table if one path in it is not UTF-8.
fn has_mount(process: &Process, mount: &str) -> bool {
    let Ok(mut file) = process.open_relative("mountinfo") else { return false };
    let mut table = Vec::new();
    file.read_to_end(&mut table).is_ok() && memchr::memmem::find(&table, mount.as_bytes()).is_some()
}

/// Every process below this one.
pub fn descendants() -> Vec<Pid> {
    with_descendants(vec![rustix::process::getpid()]).split_off(1)
}

/// The inodes of the sockets that they have open.
pub fn sockets_of_descendants() -> HashSet<u64> {
    let processes = descendants().into_iter().flat_map(|pid| Process::new(pid.as_raw_pid()));
    let files = processes.flat_map(|process| process.fd()).flatten().flatten();
    let inode = |file: procfs::process::FDInfo| match file.target {
        procfs::process::FDTarget::Socket(inode) => Some(inode),
        _ => None,
    };
    files.filter_map(inode).collect()
}

/// `roots` and every process below them.
fn with_descendants(mut roots: Vec<Pid>) -> Vec<Pid> {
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

/// Continues each stopped process that has one of `variables`, each given as `NAME=VALUE`.
pub fn continue_marked(variables: &HashSet<String>) {
    let is_marked = |process: &Process| has_variable(process, variables.iter().map(String::as_str));
    for pid in processes_where(is_marked) {
        send_signal(pid, Signal::CONT);
    }
}

/// A process that has already ended is no failure.
pub fn send_signal(pid: Pid, signal: Signal) {
    if let Err(error) = process::kill_process(pid, signal)
        && error != Errno::SRCH
    {
        tracing::warn!("cannot send {signal:?} to process {}: {error}", pid.as_raw_pid());
    }
}

/// Kills what a dead supervisor left: each process that has `variable` in its environment or
/// `mount` among its mounts, which a confined one cannot shed, and their descendants. Returns when
/// they are gone.
pub fn kill_marked(variable: &str, mount: &str) {
    const ROUNDS: usize = 10;
    const PATIENCE: Timespec = Timespec { tv_sec: 1, tv_nsec: 0 };
    let is_marked =
        |process: &Process| has_variable(process, [variable]) || has_mount(process, mount);
    for _ in 0..ROUNDS {
        let mut leftovers = with_descendants(processes_where(is_marked));
        leftovers.retain(|pid| *pid != process::getpid());
        let killed: Vec<OwnedFd> = leftovers.into_iter().filter_map(kill).collect();
        if killed.is_empty() {
            return;
        }
        for process in killed {
            poll(&mut [PollFd::new(&process, PollFlags::IN)], Some(&PATIENCE))
                .or_log("wait for a killed process");
        }
    }
    tracing::warn!("a dead supervisor's processes were still there after {ROUNDS} rounds of kills");
}

/// Returns a handle that becomes readable when the process is gone.
fn kill(pid: Pid) -> Option<OwnedFd> {
    let handle = process::pidfd_open(pid, PidfdFlags::empty()).ok()?;
    process::pidfd_send_signal(&handle, Signal::KILL).ok().map(|()| handle)
}

#[cfg(test)]
mod tests {
    use std::os::unix::ffi::OsStrExt;
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn a_process_with_an_odd_name_is_still_found() {
        let folder = tempfile::tempdir().unwrap();
        let program = folder.path().join(OsStr::from_bytes(b"a) S 1 (\xff\n"));
        std::os::unix::fs::symlink("/bin/sh", &program).unwrap();
        let mut child = Command::new(program).stdin(Stdio::piped()).spawn().unwrap();
        let pid = Pid::from_child(&child);
        assert_eq!(parent_of(pid), Some(process::getpid()));
        assert!(with_descendants(vec![process::getpid()]).contains(&pid));
        child.wait().unwrap();
        assert_eq!(parent_of(pid), None);
    }
}
