//! The agent's PTY, and the thread that moves its output to the log.

use std::fs::File;
use std::io::{self, Read, Write};
use std::time::Duration;

use pty_process::blocking::{Command, Pts, Pty};
use rustix::process::Pid;
use rustix::termios::{self, OptionalActions, OutputModes};
use tokio::sync::oneshot;

use super::command::AgentCommand;
use super::folder::RunFolder;
use super::linux;
use crate::error::{Code, Error, IoContext, Result};
use crate::private;
use crate::secrets::Secrets;

const ROWS: u16 = 40;
const COLUMNS: u16 = 120;
/// Only a process outside the run could hold the terminal open for longer.
const DRAIN_LIMIT: Duration = Duration::from_secs(2);

pub struct Terminal {
    /// Held so that the PTY outlives any moment when the agent has it closed.
    pts: Pts,
    drained: oneshot::Receiver<io::Result<()>>,
}

impl Terminal {
    pub fn open(folder: &RunFolder, secrets: Secrets) -> Result<Self> {
        let (pty, pts) = pty_process::blocking::open().map_err(pty_error)?;
        pty.resize(pty_process::Size::new(ROWS, COLUMNS)).map_err(pty_error)?;
        keep_line_ends(&pts).cannot("set up the terminal")?;
        let log = private::open(&folder.terminal_log())?;
        let (done, drained) = oneshot::channel();
        // A thread of its own, so that neither a commit nor a slow disk stalls the other.
        std::thread::spawn(move || done.send(pump(&pty, log, &secrets)));
        Ok(Self { pts, drained })
    }

    /// Starts the agent as the leader of a new session on this terminal.
    pub fn spawn(&self, agent: &AgentCommand, brief: File) -> Result<Pid> {
        let command = Command::new(&agent.argv[0]).args(&agent.argv[1..]).stdin(brief);
        let command = command.env_clear().envs(agent.env.iter().cloned()).current_dir(&agent.dir);
        // SAFETY: the hook makes one system call and allocates nothing.
        let mut command = unsafe { command.pre_exec(linux::die_with_parent) };
        let child = command
            .spawn_borrowed(&self.pts)
            .map_err(|error| pty_error(error).about(&agent.argv[0]))?;
        Ok(Pid::from_child(&child))
    }

    /// Returns once the last of the output is in the log.
    pub async fn close(self) -> Result<()> {
        drop(self.pts);
        let drained = tokio::time::timeout(DRAIN_LIMIT, self.drained).await;
        drained.ok().and_then(Result::ok).unwrap_or(Ok(())).cannot("write the terminal log")
    }
}

/// While the kernel turns LF into CRLF it passes output on a line at a time, several times slower.
fn keep_line_ends(pts: &Pts) -> rustix::io::Result<()> {
    let mut settings = termios::tcgetattr(pts)?;
    settings.output_modes.remove(OutputModes::ONLCR);
    termios::tcsetattr(pts, OptionalActions::Now, &settings)
}

fn pty_error(error: pty_process::Error) -> Error {
    Code::Io.error(error.to_string())
}

/// Reads on after a failed write, since an agent whose output is not read would hang.
fn pump(mut pty: &Pty, mut log: File, secrets: &Secrets) -> io::Result<()> {
    let (mut buffer, mut pending) = (vec![0; 64 * 1024], Vec::new());
    let mut written = Ok(());
    loop {
        match pty.read(&mut buffer) {
            Ok(length @ 1..) => pending.extend(&buffer[..length]),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            // Linux reports the last close as an error.
            Ok(0) | Err(_) => return written.and_then(|()| log.write_all(&pending)),
        }
        let ready = secrets.hide_in_stream(&mut pending);
        written = written.and_then(|()| log.write_all(&pending[..ready]));
        pending.drain(..ready);
    }
}
