//! A command's PTY, and the threads that move its output to the log and keys to it.

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use pty_process::blocking::{Pts, Pty};
use rustix::termios::{self, OptionalActions, OutputModes};
use tokio::sync::oneshot;

use super::log::LogWriter;
use crate::base::error::{Code, IoContext, Result};
use crate::base::secrets::Secrets;

/// Rows and columns, until a viewer asks for others.
pub const USUAL_SIZE: (u16, u16) = (40, 120);
/// Only a process outside the run could hold the terminal open for longer.
const DRAIN_LIMIT: Duration = Duration::from_secs(2);
const MAX_WAITING_KEYS: usize = 256;

pub struct Terminal {
    pty: Arc<Pty>,
    /// Held so that the PTY outlives any moment when the command has it closed.
    pts: Pts,
    keys: Option<mpsc::SyncSender<Vec<u8>>>,
    drained: oneshot::Receiver<io::Result<()>>,
}

impl Terminal {
    pub fn open(log: LogWriter, secrets: Secrets, size: (u16, u16)) -> Result<Self> {
        let (pty, pts) = pty_process::blocking::open()
            .map_err(|error| Code::Io.error("cannot open a terminal").because(error))?;
        keep_line_ends(&pts).cannot("set up the terminal")?;
        let pty = Arc::new(pty);
        let (done, drained) = oneshot::channel();
        let terminal = Self { pty: pty.clone(), pts, keys: None, drained };
        terminal.resize(size);
        // A thread of its own, so that neither a commit nor a slow disk stalls the other.
        std::thread::spawn(move || done.send(pump(&pty, log, &secrets)));
        Ok(terminal)
    }

    /// Makes a command the leader of a new session on this terminal.
    pub fn adopt(&self, command: &mut Command) -> io::Result<()> {
        let pts = || self.pts.as_fd().try_clone_to_owned().map(Stdio::from);
        command.stdout(pts()?).stderr(pts()?);
        let lead = || {
            rustix::process::setsid()?;
            // SAFETY: standard output is open, as set above.
            Ok(rustix::process::ioctl_tiocsctty(unsafe { BorrowedFd::borrow_raw(1) })?)
        };
        // SAFETY: the hook makes two system calls and allocates nothing.
        unsafe { command.pre_exec(lead) };
        Ok(())
    }

    pub fn resize(&self, (rows, columns): (u16, u16)) {
        let _ = self.pty.resize(pty_process::Size::new(rows, columns));
    }

    /// Never blocks: keys that a command will not read are dropped.
    pub fn press(&mut self, keys: Vec<u8>) {
        let typist = self.keys.get_or_insert_with(|| {
            let pty = self.pty.clone();
            let (sender, receiver) = mpsc::sync_channel::<Vec<u8>>(MAX_WAITING_KEYS);
            std::thread::spawn(move || {
                receiver.iter().try_for_each(|keys| (&*pty).write_all(&keys))
            });
            sender
        });
        let _ = typist.try_send(keys);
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

/// Reads on after a failed write, since a command whose output is not read would hang.
fn pump(mut pty: &Pty, mut log: LogWriter, secrets: &Secrets) -> io::Result<()> {
    let mut buffer = vec![0; 64 * 1024];
    let mut pending = Vec::new();
    let mut written = Ok(());
    loop {
        match pty.read(&mut buffer) {
            Ok(length @ 1..) => pending.extend(&buffer[..length]),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            // Linux reports the last close as an error.
            Ok(0) | Err(_) => return written.and_then(|()| log.append(&pending)),
        }
        // In a flood, fewer and larger writes leave more time for reading.
        if pending.len() < buffer.len()
            && rustix::io::ioctl_fionread(pty).is_ok_and(|waiting| waiting > 0)
        {
            continue;
        }
        let ready = secrets.hide_in_stream(&mut pending);
        written = written.and_then(|()| log.append(&pending[..ready]));
        pending.drain(..ready);
    }
}
