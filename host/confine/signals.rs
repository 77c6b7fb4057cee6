//! Before Linux 6.12, Landlock cannot keep signals inside a run, so the supervisor rules on each.

use std::os::fd::{AsRawFd, OwnedFd};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Pid, getpgid, getpid};

use crate::sys::process::{parent_of, with_descendants};

/// Answers on a thread of its own, until the last confined process has gone.
pub fn referee_signals(listener: OwnedFd) {
    std::thread::spawn(move || {
        loop {
            let mut waiting = [PollFd::new(&listener, PollFlags::IN)];
            if poll(&mut waiting, None).is_ok() && !waiting[0].revents().contains(PollFlags::IN) {
                return;
            }
            // SAFETY: the structure is all numbers, and the kernel wants it zeroed.
            let mut call: libc::seccomp_notif = unsafe { std::mem::zeroed() };
            // SAFETY: the listener is open, and `call` has the type that this request fills.
            let mut receive = || unsafe {
                libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut call)
            };
            if waiting[0].revents().is_empty() || receive() < 0 {
                continue;
            }
            let (error, flags) = match ruling(call.data.args[0] as i32) {
                Ok(()) => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
                Err(errno) => (-errno, 0),
            };
            let answer = libc::seccomp_notif_resp { id: call.id, val: 0, error, flags };
            // SAFETY: as above. It fails only if the caller has died meanwhile.
            unsafe {
                libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &raw const answer)
            };
        }
    });
}

/// The target is in a register, so the caller cannot change it after the ruling.
fn ruling(target: i32) -> Result<(), i32> {
    let supervisor = getpid();
    match Pid::from_raw(target.saturating_abs()) {
        // Its own process group.
        None => Ok(()),
        Some(_) if target == -1 => Err(libc::EPERM),
        Some(group) if target < 0 => {
            let mut own = with_descendants(vec![supervisor]).into_iter().skip(1);
            if own.any(|pid| getpgid(Some(pid)) == Ok(group)) && group != supervisor {
                Ok(())
            } else {
                Err(libc::ESRCH)
            }
        }
        Some(process) if is_descendant(process, supervisor) => Ok(()),
        Some(process) if getpgid(Some(process)).is_err() => Err(libc::ESRCH),
        Some(_) => Err(libc::EPERM),
    }
}

fn is_descendant(process: Pid, ancestor: Pid) -> bool {
    std::iter::successors(parent_of(process), |&pid| parent_of(pid)).any(|pid| pid == ancestor)
}
