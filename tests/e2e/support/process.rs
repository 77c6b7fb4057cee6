use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::process::{Child, ChildStdout, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::Outcome;

/// A command whose output is read as it comes. It is killed when dropped.
pub struct Running {
    child: Child,
    stdout: BufReader<ChildStdout>,
}

impl Running {
    pub fn spawn(command: &mut Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        Self { stdout: BufReader::new(child.stdout.take().unwrap()), child }
    }

    #[track_caller]
    pub fn line(&mut self) -> String {
        let mut line = String::new();
        if self.stdout.read_line(&mut line).unwrap() == 0 {
            panic!("it ended too soon: {:?}", self.finish());
        }
        line
    }

    /// Reads `--ndjson` output up to an event of this type, and returns its `data`.
    #[track_caller]
    pub fn until_event(&mut self, kind: &str) -> Value {
        loop {
            let mut line: Value = serde_json::from_str(&self.line()).unwrap();
            if line["data"]["event_type"] == kind {
                return line["data"].take();
            }
        }
    }

    pub fn signal(&self, signal: Signal) {
        kill(self.child.id() as i32, signal);
    }

    pub fn resident_mib(&self) -> u64 {
        let pages = fs::read_to_string(format!("/proc/{}/statm", self.child.id())).unwrap();
        pages.split(' ').nth(1).unwrap().parse::<u64>().unwrap() / 256
    }

    /// Waits for the exit, and returns the output not read yet.
    pub fn finish(&mut self) -> Outcome {
        let (mut stdout, mut stderr) = (String::new(), String::new());
        self.stdout.read_to_string(&mut stdout).unwrap();
        self.child.stderr.take().unwrap().read_to_string(&mut stderr).unwrap();
        Outcome { code: self.child.wait().unwrap().code(), stdout, stderr }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// After KILL, returns only when the process is dead.
pub fn kill(pid: i32, signal: Signal) {
    use rustix::event::{PollFd, PollFlags, poll};
    let pid = Pid::from_raw(pid).unwrap();
    let handle = rustix::process::pidfd_open(pid, rustix::process::PidfdFlags::empty());
    if let (Ok(handle), Ok(()), Signal::KILL) = (handle, kill_process(pid, signal), signal) {
        poll(&mut [PollFd::new(&handle, PollFlags::IN)], None).unwrap();
    }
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
