//! A process namespace for one command. The helper stays outside it, and exits as the command does.
//!
//! The first process inside only collects orphans. The kernel ends all the others with it.

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::mem::MaybeUninit;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::mount::{self, MountFlags};
use rustix::process::{self, Pid, Resource, Rlimit, Signal, WaitOptions};

const TIME_FOR_THE_REST: Duration = Duration::from_secs(5);

/// Returns whether the calling code now runs in a new process list. That is not possible where a
/// container hides parts of `/proc`. The processes that it leaves behind close `inherited`, and
/// never return.
pub fn enter(inherited: i32) -> io::Result<bool> {
    let (mut from_first, to_helper) = io::pipe()?;
    let (terminal_is_free, holding_terminal) = io::pipe()?;
    // Keys and the supervisor signal every process, and those signals are meant for the command.
    let usual_signals = block_signals();
    let first = match fork(libc::CLONE_NEWPID) {
        Ok(Some(first)) => first,
        Ok(None) => {
            drop((from_first, holding_terminal));
            be_first_process(to_helper, terminal_is_free, inherited)?;
            lead_the_terminal()?;
            set_blocked(&usual_signals);
            return Ok(true);
        }
        Err(_) => {
            set_blocked(&usual_signals);
            return Ok(false);
        }
    };
    drop(to_helper);
    if from_first.read_exact(&mut [0]).is_ok() {
        // SAFETY: the request takes no argument. It fails only where there is no terminal.
        unsafe { libc::ioctl(libc::STDOUT_FILENO, libc::TIOCNOTTY) };
        drop(holding_terminal);
        close(inherited);
        exit_as_reported(from_first);
    }
    process::waitpid(Some(first), WaitOptions::empty())?;
    set_blocked(&usual_signals);
    Ok(false)
}

/// Returns only in its child.
fn be_first_process(
    mut to_helper: PipeWriter,
    mut terminal_is_free: PipeReader,
    inherited: i32,
) -> io::Result<()> {
    process::set_parent_process_death_signal(Some(Signal::KILL))?;
    let flags = MountFlags::NOSUID
        | MountFlags::NODEV
        | MountFlags::NOEXEC
        | MountFlags::RDONLY
        | access_time_flags()?;
    // The write also fails if the helper died before its death could be signalled.
    if mount::mount("proc", "/proc", "proc", flags, None).is_err()
        || to_helper.write_all(&[0]).is_err()
    {
        exit(1);
    }
    terminal_is_free.read_to_end(&mut Vec::new())?;
    let Some(command) = fork(0)? else { return Ok(()) };
    close(inherited);
    loop {
        match process::wait(WaitOptions::empty()) {
            Ok(Some((pid, status))) if pid == command => {
                // What the command left running may outlast the helper.
                let _ = process::set_parent_process_death_signal(None);
                let _ = to_helper.write_all(&status.as_raw().to_ne_bytes());
                exit_after_the_rest();
            }
            Ok(_) | Err(Errno::INTR) => {}
            Err(_) => exit(0),
        }
    }
}

/// The supervisor ends them sooner, unless it has died.
fn exit_after_the_rest() -> ! {
    let deadline = Instant::now() + TIME_FOR_THE_REST;
    while let Ok(ended) = process::wait(WaitOptions::NOHANG)
        && Instant::now() < deadline
    {
        if ended.is_none() {
            std::thread::sleep(Duration::from_millis(2));
        }
    }
    exit(0)
}

/// The kernel refuses a new `/proc` whose flags for access times differ from the old one's.
fn access_time_flags() -> io::Result<MountFlags> {
    let old = rustix::fs::statvfs("/proc")?.f_flag.bits();
    let mut flags = MountFlags::empty();
    flags.set(MountFlags::NOATIME, old & libc::ST_NOATIME != 0);
    flags.set(MountFlags::NODIRATIME, old & libc::ST_NODIRATIME != 0);
    flags.set(MountFlags::STRICTATIME, old & (libc::ST_NOATIME | libc::ST_RELATIME) == 0);
    Ok(flags)
}

/// In the helper's place. Its session has no number in here, and Ctrl-Z would stop any other group for good.
fn lead_the_terminal() -> io::Result<()> {
    process::setsid()?;
    match process::ioctl_tiocsctty(io::stdout()) {
        Err(Errno::NOTTY) => Ok(()),
        set => Ok(set?),
    }
}

fn exit_as_reported(mut from_first: PipeReader) -> ! {
    let mut status = libc::SIGKILL.to_ne_bytes();
    let _ = from_first.read_exact(&mut status);
    let status = i32::from_ne_bytes(status);
    if libc::WIFSIGNALED(status) {
        let _ = process::setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
        let signal = libc::WTERMSIG(status);
        // SAFETY: the set is initialised before it is read, and no handler is left to run.
        unsafe {
            let mut only = MaybeUninit::uninit();
            libc::sigfillset(only.as_mut_ptr());
            libc::sigdelset(only.as_mut_ptr(), signal);
            libc::signal(signal, libc::SIG_DFL);
            set_blocked(only.assume_init_ref());
            libc::raise(signal);
        }
    }
    exit(libc::WEXITSTATUS(status))
}

/// `None` in the child.
fn fork(flags: i32) -> io::Result<Option<Pid>> {
    // SAFETY: the helper has one thread. With no stack given, the child goes on with a copy of this one.
    let child = unsafe { libc::syscall(libc::SYS_clone, flags | libc::SIGCHLD, 0, 0, 0, 0) };
    super::namespaces::check(child).map(|()| Pid::from_raw(child as i32))
}

/// Returns those that were blocked before.
fn block_signals() -> libc::sigset_t {
    let mut all = MaybeUninit::uninit();
    // SAFETY: the first call initialises the set.
    set_blocked(unsafe {
        libc::sigfillset(all.as_mut_ptr());
        all.assume_init_ref()
    })
}

fn set_blocked(signals: &libc::sigset_t) -> libc::sigset_t {
    let mut before = *signals;
    // SAFETY: both sets are valid.
    unsafe { libc::sigprocmask(libc::SIG_SETMASK, signals, &raw mut before) };
    before
}

fn close(descriptor: i32) {
    // SAFETY: this process never returns to the code that owns it.
    unsafe { libc::close(descriptor) };
}

fn exit(code: i32) -> ! {
    // SAFETY: the buffers and files that it skips are the command's process's too.
    unsafe { libc::_exit(code) }
}
