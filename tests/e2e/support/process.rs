use std::fs::{self, File};
use std::io::Read;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, PidfdFlags, Signal, kill_process, pidfd_open};
use serde_json::Value;

use super::Outcome;

/// How long any one wait may take.
pub const PATIENCE: Duration = Duration::from_secs(90);
/// How much of a command's latest output a failure shows.
const SHOWN_BYTES: usize = 3000;

/// A command whose output is read only while a test waits for it. It is killed when dropped.
pub struct Running {
    child: Child,
    command_line: String,
    stdout: Stream,
    stderr: Stream,
}

/// One output of a command.
#[derive(Default)]
struct Stream {
    /// Until its end has been read.
    pipe: Option<File>,
    bytes: Vec<u8>,
    /// How many of them the test has had.
    taken: usize,
}

impl Stream {
    fn of(pipe: Option<impl Into<OwnedFd>>) -> Self {
        Self { pipe: pipe.map(|pipe| pipe.into().into()), ..Self::default() }
    }

    /// Reads a little of what has come, if anything has.
    fn read_some(&mut self) {
        let Some(pipe) = &mut self.pipe else { return };
        if !is_ready_by(&[pipe.as_fd()], Instant::now()) {
            return;
        }
        let mut buffer = [0; 8192];
        let length = pipe.read(&mut buffer).unwrap();
        self.bytes.extend(&buffer[..length]);
        if length == 0 {
            self.pipe = None;
        }
    }

    fn take_until(&mut self, end: usize) -> String {
        let start = std::mem::replace(&mut self.taken, end);
        String::from_utf8_lossy(&self.bytes[start..end]).into()
    }

    fn take_rest(&mut self) -> String {
        self.take_until(self.bytes.len())
    }

    fn latest(&self) -> String {
        String::from_utf8_lossy(&self.bytes[self.bytes.len().saturating_sub(SHOWN_BYTES)..]).into()
    }
}

impl Running {
    pub fn spawn(command: &mut Command) -> Self {
        Self::writing_to(command, Stdio::piped())
    }

    /// The same, with another standard output than a pipe to the test.
    pub fn writing_to(command: &mut Command, stdout: impl Into<Stdio>) -> Self {
        let mut child = command.stdout(stdout).stderr(Stdio::piped()).spawn().unwrap();
        let arguments = Vec::from_iter(command.get_args());
        Self {
            command_line: format!("{:?} {arguments:?}", command.get_program()),
            stdout: Stream::of(child.stdout.take()),
            stderr: Stream::of(child.stderr.take()),
            child,
        }
    }

    #[track_caller]
    pub fn line(&mut self) -> String {
        self.line_by(Instant::now() + PATIENCE, "a line")
    }

    #[track_caller]
    pub fn until_line_that(&mut self, is_wanted: impl Fn(&str) -> bool) {
        let deadline = Instant::now() + PATIENCE;
        while !is_wanted(&self.line_by(deadline, "a certain line")) {}
    }

    /// Reads `--ndjson` output up to an event of this type, and returns its `data`.
    #[track_caller]
    pub fn until_event(&mut self, kind: &str) -> Value {
        let deadline = Instant::now() + PATIENCE;
        let awaited = format!("the event {kind}");
        loop {
            let mut line: Value = serde_json::from_str(&self.line_by(deadline, &awaited)).unwrap();
            if line["data"]["event_type"] == kind {
                return line["data"].take();
            }
        }
    }

    #[track_caller]
    fn line_by(&mut self, deadline: Instant, awaited: &str) -> String {
        let mut searched = self.stdout.taken;
        loop {
            if let Some(offset) = memchr::memchr(b'\n', &self.stdout.bytes[searched..]) {
                return self.stdout.take_until(searched + offset + 1);
            }
            searched = self.stdout.bytes.len();
            if self.stdout.pipe.is_some() {
                self.read_by(deadline, awaited);
            } else if self.stdout.taken < searched {
                return self.stdout.take_rest();
            } else {
                let code = self.finish().code;
                panic!("it exited with {code:?} before {awaited}: {}", self.describe());
            }
        }
    }

    /// Waits for more of either output, or for the end of one.
    #[track_caller]
    fn read_by(&mut self, deadline: Instant, awaited: &str) {
        let open = self.stdout.pipe.iter().chain(&self.stderr.pipe);
        let pipes: Vec<_> = open.map(File::as_fd).collect();
        if Instant::now() > deadline || !is_ready_by(&pipes, deadline) {
            self.give_up(awaited);
        }
        self.stdout.read_some();
        self.stderr.read_some();
    }

    #[track_caller]
    fn give_up(&self, awaited: &str) -> ! {
        panic!("waited {PATIENCE:?} for {awaited}: {}", self.describe());
    }

    fn describe(&self) -> String {
        format!(
            "{:.1000}\nstdout: {}\nstderr: {}",
            self.command_line,
            self.stdout.latest(),
            self.stderr.latest()
        )
    }

    pub fn signal(&self, signal: Signal) {
        kill(self.child.id() as i32, signal);
    }

    pub fn resident_mib(&self) -> u64 {
        let pages = fs::read_to_string(format!("/proc/{}/statm", self.child.id())).unwrap();
        pages.split(' ').nth(1).unwrap().parse::<u64>().unwrap() / 256
    }

    pub fn peak_mib(&self) -> u64 {
        let process = procfs::process::Process::new(self.child.id() as i32).unwrap();
        process.status().unwrap().vmhwm.unwrap() / 1024
    }

    /// Waits for the exit, and returns the output not read yet.
    #[track_caller]
    pub fn finish(&mut self) -> Outcome {
        let deadline = Instant::now() + PATIENCE;
        while self.stdout.pipe.is_some() || self.stderr.pipe.is_some() {
            self.read_by(deadline, "the end of its output");
        }
        if self.child.try_wait().unwrap().is_none() {
            let handle = pidfd_open(Pid::from_child(&self.child), PidfdFlags::empty()).unwrap();
            if !is_ready_by(&[handle.as_fd()], deadline) {
                self.give_up("its exit");
            }
        }
        let code = self.child.wait().unwrap().code();
        Outcome { code, stdout: self.stdout.take_rest(), stderr: self.stderr.take_rest() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            self.signal(Signal::KILL);
            // This only reaps it.
            let _ = self.child.try_wait();
        }
    }
}

/// After KILL, returns only when the process is dead.
#[track_caller]
pub fn kill(pid: i32, signal: Signal) {
    let process = Pid::from_raw(pid).unwrap();
    let handle = pidfd_open(process, PidfdFlags::empty());
    if kill_process(process, signal).is_ok()
        && signal == Signal::KILL
        && let Ok(handle) = handle
    {
        let has_died = is_ready_by(&[handle.as_fd()], Instant::now() + PATIENCE);
        // A second panic, while a failed test cleans up, would abort all the others.
        assert!(
            has_died || std::thread::panicking(),
            "waited {PATIENCE:?} for the killed process {pid} to die"
        );
    }
}

/// Waits until one of some pipes can be read, or one of some processes has exited.
pub fn is_ready_by(handles: &[BorrowedFd], deadline: Instant) -> bool {
    let mut polled: Vec<_> =
        handles.iter().map(|handle| PollFd::new(handle, PollFlags::IN)).collect();
    let wait = || {
        let left = Timespec::try_from(deadline.saturating_duration_since(Instant::now())).unwrap();
        poll(&mut polled, Some(&left))
    };
    rustix::io::retry_on_intr(wait).unwrap() > 0
}

/// A zombie has no command line, and counts as dead.
pub fn is_alive(pid: i32) -> bool {
    fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|line| !line.is_empty())
}

pub fn has_argument(pid: i32, word: &str) -> bool {
    fs::read(format!("/proc/{pid}/cmdline"))
        .is_ok_and(|line| line.split(|&byte| byte == 0).any(|argument| argument == word.as_bytes()))
}

/// The processes that have `marker` in their arguments, environment or mounts.
pub fn mentioning(marker: &str) -> Vec<i32> {
    let pids = fs::read_dir("/proc")
        .unwrap()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let has_marker = |pid: i32, file| {
        fs::read(format!("/proc/{pid}/{file}"))
            .is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains(marker))
    };
    pids.filter(|&pid| {
        ["cmdline", "environ", "mountinfo"].into_iter().any(|file| has_marker(pid, file))
    })
    .collect()
}
