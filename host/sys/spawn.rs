//! Starting processes: errand's own, and what a child inherits.

use std::fmt::Write;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::{self, Signal};

use super::process::own_program;
use crate::base::error::Result;

const RUNNING_PROGRAM: &str = "/proc/self/exe";

/// The very program that is running, even if an upgrade has put another in its place. The two
/// might not read each other's data.
pub fn this_errand() -> Result<Command> {
    let path = own_program()?;
    let is_replaced = identity(path.as_ref()) != identity(RUNNING_PROGRAM.as_ref());
    if !is_replaced {
        return Ok(Command::new(path));
    }
    let mut command = Command::new(RUNNING_PROGRAM);
    command.arg0(path);
    Ok(command)
}

/// Has the kernel kill the child if this process dies first.
pub fn die_with_parent(command: &mut Command) {
    // SAFETY: the hook makes one system call and allocates nothing.
    unsafe {
        command.pre_exec(|| Ok(process::set_parent_process_death_signal(Some(Signal::KILL))?));
    }
}

/// All that a child gets from this process besides its environment: the program, user, namespaces,
/// control group, limits and restrictions. Two processes with the same text start the same children.
pub fn inherited_traits() -> String {
    const STATUS_FIELDS: &[&str] =
        &["Umask", "Uid", "Gid", "Groups", "Cap", "NoNewPrivs", "Seccomp", "Cpus_allowed:"];
    let read = |name| std::fs::read_to_string(format!("/proc/self/{name}")).unwrap_or_default();
    let mut traits = ["cgroup", "limits", "attr/current", "oom_score_adj"].map(read).concat();
    for line in read("status").lines() {
        if STATUS_FIELDS.iter().any(|field| line.starts_with(field)) {
            traits += line;
        }
    }
    for name in ["exe", "root", "ns/cgroup", "ns/ipc", "ns/mnt", "ns/net", "ns/pid", "ns/user"] {
        let _ = write!(traits, "{:?}", identity(format!("/proc/self/{name}").as_ref()));
    }
    let _ = write!(traits, "{:?}", process::getpriority_process(None));
    traits
}

fn identity(path: &std::path::Path) -> Option<(u64, u64)> {
    path.metadata().ok().map(|file| (file.dev(), file.ino()))
}
