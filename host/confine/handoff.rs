//! The conversation between a parent and the helper that confines itself and becomes the command.
//!
//! The parent sends an order. The helper answers with one letter, its descriptors and any error;
//! the socket closes when the command starts.

use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::io::{FdFlags, fcntl_setfd};
use rustix::net::{
    self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};
use serde::{Deserialize, Serialize};

use super::Confinement;
use crate::base::error::{Code, IoContext, Result};

pub(super) const READY: u8 = b'R';
/// Followed by the path, a NUL and the cause.
pub(super) const NO_OVERLAY: u8 = b'O';
pub(super) const FAILED: u8 = b'F';
const DESCRIPTOR_SPACE: usize = rustix::cmsg_space!(ScmRights(250));

#[derive(Serialize, Deserialize)]
pub(super) struct Order {
    pub argv: Vec<String>,
    pub dir: PathBuf,
    pub confinement: Option<Confinement>,
}

pub enum Entered {
    /// A listener for each of the confinement's ports, then the seccomp listener if there is one.
    Yes(Vec<OwnedFd>),
    /// The file systems will not take the overlay for this path.
    NoOverlay(PathBuf),
}

pub struct Handoff {
    ours: UnixStream,
    theirs: UnixStream,
    order: Vec<u8>,
}

impl Handoff {
    pub fn new(argv: &[String], dir: &Path, confinement: Option<&Confinement>) -> Result<Self> {
        let (ours, theirs) = UnixStream::pair().cannot("make a socket")?;
        let order = Order { argv: argv.into(), dir: dir.into(), confinement: confinement.cloned() };
        Ok(Self { ours, theirs, order: serde_json::to_vec(&order).cannot("describe the command")? })
    }

    /// The helper. Give it the environment and standard streams that the command should have.
    pub fn command(&self) -> Result<Command> {
        let socket = self.theirs.as_raw_fd();
        let mut command = crate::sys::spawn::this_errand()?;
        command.args(["internal", "confine", &socket.to_string()]);
        // SAFETY: the hook makes one system call, on a descriptor that `self` keeps open.
        unsafe {
            command.pre_exec(move || {
                Ok(fcntl_setfd(BorrowedFd::borrow_raw(socket), FdFlags::empty())?)
            })
        };
        Ok(command)
    }

    /// Call this once the helper is spawned. It returns when the command has started, or cannot.
    pub fn finish(self) -> Result<Entered> {
        let Self { mut ours, theirs, order } = self;
        drop(theirs);
        match exchange(&mut ours, &order).cannot("start the command")? {
            (READY, descriptors, error) if error.is_empty() => Ok(Entered::Yes(descriptors)),
            (NO_OVERLAY, _, text) => {
                let (path, cause) = text.split_once('\0').unwrap_or((&text, ""));
                tracing::warn!("cannot mount an overlay at {path}: {cause}");
                Ok(Entered::NoOverlay(path.into()))
            }
            (_, _, error) if error.is_empty() => {
                Err(Code::Io.error("its helper died before it could start"))
            }
            (_, _, error) => Err(Code::Io.error(error)),
        }
    }
}

/// Sends the order. Returns the helper's letter, its descriptors and any error.
fn exchange(socket: &mut UnixStream, order: &[u8]) -> io::Result<(u8, Vec<OwnedFd>, String)> {
    socket.write_all(order)?;
    socket.shutdown(std::net::Shutdown::Write)?;
    let mut letter = [FAILED];
    let mut space = [MaybeUninit::uninit(); DESCRIPTOR_SPACE];
    let mut ancillary = RecvAncillaryBuffer::new(&mut space);
    rustix::io::retry_on_intr(|| {
        let buffers = &mut [IoSliceMut::new(&mut letter)];
        net::recvmsg(&*socket, buffers, &mut ancillary, RecvFlags::CMSG_CLOEXEC)
    })?;
    let mut descriptors = Vec::new();
    for message in ancillary.drain() {
        if let RecvAncillaryMessage::ScmRights(received) = message {
            descriptors.extend(received);
        }
    }
    let mut error = String::new();
    socket.read_to_string(&mut error)?;
    Ok((letter[0], descriptors, error))
}

/// The helper's end.
pub(super) struct Parent(UnixStream);

impl Parent {
    pub fn on(socket: RawFd) -> io::Result<Self> {
        // SAFETY: `Handoff::command` left this descriptor open for this process alone.
        let socket: UnixStream = unsafe { std::os::fd::FromRawFd::from_raw_fd(socket) };
        fcntl_setfd(&socket, FdFlags::CLOEXEC)?;
        Ok(Self(socket))
    }

    pub fn order(&mut self) -> io::Result<Order> {
        Ok(serde_json::from_reader(io::BufReader::new(&self.0))?)
    }

    pub fn answer(&mut self, letter: u8, descriptors: &[OwnedFd]) -> io::Result<()> {
        let borrowed: Vec<_> = descriptors.iter().map(AsFd::as_fd).collect();
        let mut space = [MaybeUninit::uninit(); DESCRIPTOR_SPACE];
        let mut ancillary = SendAncillaryBuffer::new(&mut space);
        if !borrowed.is_empty() && !ancillary.push(SendAncillaryMessage::ScmRights(&borrowed)) {
            return Err(io::Error::other("too many loopback ports are granted"));
        }
        net::sendmsg(&self.0, &[IoSlice::new(&[letter])], &mut ancillary, SendFlags::empty())?;
        Ok(())
    }

    pub fn explain(&mut self, error: &str) -> io::Result<()> {
        self.0.write_all(error.as_bytes())
    }
}
