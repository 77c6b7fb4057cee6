//! A system call that a confined thread is waiting in.

use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

/// Each takes a thread and descriptors of the supervisor's.
const MAX_SLOW_CALLS: usize = 512;

#[derive(Clone)]
pub struct Call {
    listener: Arc<OwnedFd>,
    notice: libc::seccomp_notif,
}

pub enum Answer {
    /// The kernel makes the call, under the caller's own restrictions.
    Proceed,
    Return(i32),
    Fail(Errno),
    /// It returns a new descriptor.
    Give {
        file: OwnedFd,
        closes_on_exec: bool,
    },
    /// It ends as this does, which may take long.
    After(Box<dyn FnOnce() -> io::Result<()> + Send>),
}

impl Answer {
    pub const SUCCESS: Self = Self::Return(0);
}

pub type Ruling = Result<Answer, Errno>;

pub fn errno_of(error: io::Error) -> Errno {
    Errno::from_io_error(&error).unwrap_or(Errno::IO)
}

/// A signal can interrupt a call until it is received. From Linux 6.6, this makes that time shorter.
pub fn wake_at_once(listener: &OwnedFd) {
    const SYNC_WAKE_UP: libc::c_ulong = 1;
    // SAFETY: this request takes a number.
    unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP) };
}

impl Call {
    /// `None` once no process is left to make one.
    pub fn next(listener: &Arc<OwnedFd>) -> Option<Self> {
        loop {
            let mut waiting = [PollFd::new(listener, PollFlags::IN)];
            let events = poll(&mut waiting, None).map_or(PollFlags::ERR, |_| waiting[0].revents());
            if events.intersects(PollFlags::HUP | PollFlags::NVAL) {
                return None;
            } else if !events.contains(PollFlags::IN) {
                // A signal came.
                continue;
            }
            // SAFETY: the structure is all numbers, and the kernel wants it zeroed.
            let mut notice: libc::seccomp_notif = unsafe { std::mem::zeroed() };
            // SAFETY: this request fills a value of that type. It fails if the caller has gone.
            if unsafe { request(listener, libc::SECCOMP_IOCTL_NOTIF_RECV, &mut notice) }.is_ok() {
                return Some(Self { listener: listener.clone(), notice });
            }
        }
    }

    pub fn number(&self) -> i64 {
        self.notice.data.nr.into()
    }

    pub fn argument(&self, position: usize) -> u64 {
        self.notice.data.args[position]
    }

    /// An argument of C's type `int`.
    pub fn int(&self, position: usize) -> i32 {
        self.argument(position) as i32
    }

    /// An entry of the caller's folder in `/proc`.
    pub fn proc_path(&self, entry: &str) -> PathBuf {
        format!("/proc/{}/{entry}", self.notice.pid).into()
    }

    /// Up to `most` bytes that an argument points to.
    pub fn bytes(&self, position: usize, most: usize) -> Result<Vec<u8>, Errno> {
        let memory = File::open(self.proc_path("mem")).map_err(errno_of)?;
        self.check_is_waiting()?;
        let mut bytes = vec![0; most];
        let address = self.argument(position);
        let length = memory.read_at(&mut bytes, address).map_err(|_| Errno::FAULT)?;
        bytes.truncate(length);
        Ok(bytes)
    }

    /// A short path that an argument points to.
    pub fn path(&self, position: usize) -> Option<String> {
        let bytes = self.bytes(position, 300).ok()?;
        Some(CStr::from_bytes_until_nul(&bytes).ok()?.to_str().ok()?.into())
    }

    /// A copy of the descriptor that is the first argument.
    pub fn descriptor(&self) -> Result<OwnedFd, Errno> {
        // procfs refuses the file if the thread's name is cut in the middle of a character.
        let status = std::fs::read(self.proc_path("status")).map_err(errno_of)?;
        let status = String::from_utf8_lossy(&status);
        let process =
            status.lines().find_map(|line| line.strip_prefix("Tgid:")?.trim().parse().ok());
        let process =
            pidfd_open(process.and_then(Pid::from_raw).ok_or(Errno::SRCH)?, PidfdFlags::empty())?;
        self.check_is_waiting()?;
        pidfd_getfd(process, self.int(0), PidfdGetfdFlags::empty())
    }

    /// Had the caller died, its number could be another process's by now.
    fn check_is_waiting(&self) -> Result<(), Errno> {
        let mut id = self.notice.id;
        // SAFETY: this request reads an id.
        unsafe { request(&self.listener, libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &mut id) }.map(drop)
    }

    pub fn answer(self, answer: Answer) {
        match answer {
            Answer::Proceed => self.reply(Ok(0), libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            Answer::Return(value) => self.reply(Ok(value), 0),
            Answer::Fail(errno) => self.reply(Err(errno), 0),
            Answer::Give { file, closes_on_exec } => {
                if let Err(errno) = self.give(file, closes_on_exec) {
                    self.reply(Err(errno), 0);
                }
            }
            Answer::After(work) => {
                // Each call that is being answered has a share in the listener.
                let has_room = Arc::strong_count(&self.listener) < MAX_SLOW_CALLS;
                let call = self.clone();
                let finish = move || call.reply(work().map(|()| 0).map_err(errno_of), 0);
                if !has_room || std::thread::Builder::new().spawn(finish).is_err() {
                    self.reply(Err(Errno::AGAIN), 0);
                }
            }
        }
    }

    /// This is also the reply, so a signal cannot come between the two.
    fn give(&self, file: OwnedFd, closes_on_exec: bool) -> Result<i32, Errno> {
        let mut order = libc::seccomp_notif_addfd {
            id: self.notice.id,
            flags: libc::SECCOMP_ADDFD_FLAG_SEND as u32,
            srcfd: file.as_raw_fd() as u32,
            newfd: 0,
            newfd_flags: if closes_on_exec { libc::O_CLOEXEC as u32 } else { 0 },
        };
        // SAFETY: this request reads a value of that type.
        unsafe { request(&self.listener, libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut order) }
    }

    fn reply(&self, outcome: Result<i32, Errno>, flags: u32) {
        let mut reply = libc::seccomp_notif_resp {
            id: self.notice.id,
            val: outcome.unwrap_or(0).into(),
            error: outcome.err().map_or(0, |errno| -errno.raw_os_error()),
            flags,
        };
        // SAFETY: this request reads a value of that type. It fails only if the caller has gone.
        let _ = unsafe { request(&self.listener, libc::SECCOMP_IOCTL_NOTIF_SEND, &mut reply) };
    }
}

/// # Safety
/// `value` must have the type that the request takes.
unsafe fn request<T>(listener: &OwnedFd, name: libc::Ioctl, value: &mut T) -> Result<i32, Errno> {
    rustix::io::retry_on_intr(|| {
        // SAFETY: the listener is open, and the caller vouches for the type.
        match unsafe { libc::ioctl(listener.as_raw_fd(), name, &raw mut *value) } {
            ..0 => Err(errno_of(io::Error::last_os_error())),
            returned => Ok(returned),
        }
    })
}
