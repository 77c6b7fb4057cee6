//! Before Linux 6.12, Landlock cannot keep signals inside a run.

use rustix::io::Errno;
use rustix::process::{Pid, getpgid, getpid};

use super::call::{Answer, Call, Ruling};
use crate::sys::process::{descendants, parent_of};

/// The target is in a register, so the caller cannot change it after the ruling.
pub fn rule(call: &Call) -> Ruling {
    let target = call.int(0);
    let supervisor = getpid();
    match Pid::from_raw(target.saturating_abs()) {
        // Its own process group.
        None => Ok(Answer::Proceed),
        Some(_) if target == -1 => Err(Errno::PERM),
        Some(group) if target < 0 => {
            let is_its_own = descendants().into_iter().any(|pid| getpgid(Some(pid)) == Ok(group));
            if is_its_own && group != supervisor { Ok(Answer::Proceed) } else { Err(Errno::SRCH) }
        }
        Some(process) if is_descendant(process, supervisor) => Ok(Answer::Proceed),
        Some(process) if getpgid(Some(process)).is_err() => Err(Errno::SRCH),
        Some(_) => Err(Errno::PERM),
    }
}

fn is_descendant(process: Pid, ancestor: Pid) -> bool {
    std::iter::successors(parent_of(process), |&pid| parent_of(pid)).any(|pid| pid == ancestor)
}
