//! The conversation between a parent and the helper that confines itself and becomes the command.
//!
//! The parent sends an order. The helper answers with one letter, its descriptors and any error;
//! the socket closes when the command starts. Both use it as a plain file where they can, since a
//! sandbox around errand may forbid `send` and `shutdown`.

use std::fs::File;
use std::io::{self, BufRead, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::net::TcpListener;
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
use crate::sys::process;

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
    /// The user's limit, which the parent may have raised for itself.
    pub open_files: Option<u64>,
}

pub enum Entered {
    /// A listener for each of the confinement's ports.
    Yes(Vec<TcpListener>),
    /// The file systems will not take the overlay for this path.
    NoOverlay(PathBuf),
}

pub struct Handoff {
    ours: UnixStream,
    theirs: UnixStream,
    order: Order,
}

impl Handoff {
    pub fn new(argv: &[String], dir: &Path, confinement: Option<&Confinement>) -> Result<Self> {
        let (ours, theirs) = UnixStream::pair().cannot("make a socket")?;
        let order = Order {
            argv: argv.into(),
            dir: dir.into(),
            confinement: confinement.cloned(),
            open_files: process::users_file_limit(),
        };
        Ok(Self { ours, theirs, order })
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
        let Self { ours, theirs, order } = self;
        drop(theirs);
        let mut socket = File::from(OwnedFd::from(ours));
        let (letter, descriptors) = exchange(&mut socket, &order).cannot("start the command")?;
        // Starting the command may itself take a ruling.
        let listeners = start_referee(descriptors, order.confinement.unwrap_or_default());
        let mut error = String::new();
        socket.read_to_string(&mut error).cannot("start the command")?;
        match (letter, error) {
            (READY, error) if error.is_empty() => Ok(Entered::Yes(listeners)),
            (NO_OVERLAY, text) => {
                let (path, cause) = text.split_once('\0').unwrap_or((&text, ""));
                tracing::warn!("cannot mount an overlay at {path}: {cause}");
                Ok(Entered::NoOverlay(path.into()))
            }
            (_, error) if error.is_empty() => {
                Err(Code::Io.error("its helper died before it could start"))
            }
            (_, error) => Err(Code::Io.error(error)),
        }
    }
}

/// The descriptors are a listener for each port, then the seccomp listener if there is one.
fn start_referee(descriptors: Vec<OwnedFd>, confinement: Confinement) -> Vec<TcpListener> {
    let ports = confinement.ports.as_deref().unwrap_or_default();
    let mut descriptors = descriptors.into_iter();
    let listeners: Vec<_> = descriptors.by_ref().take(ports.len()).map(TcpListener::from).collect();
    if let Some(seccomp_listener) = descriptors.next() {
        let real_ports = listeners
            .iter()
            .map(|listener| listener.local_addr().map_or(0, |address| address.port()));
        super::referee::start(
            seccomp_listener,
            &confinement,
            ports.iter().copied().zip(real_ports).collect(),
        );
    }
    listeners
}

/// Sends the order, as one line. Returns the helper's letter and its descriptors.
fn exchange(socket: &mut File, order: &Order) -> io::Result<(u8, Vec<OwnedFd>)> {
    socket.write_all((serde_json::to_string(order)? + "\n").as_bytes())?;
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
    Ok((letter[0], descriptors))
}

/// The helper's end.
pub(super) struct Parent(File);

impl Parent {
    pub fn on(socket: RawFd) -> io::Result<Self> {
        // SAFETY: `Handoff::command` left this descriptor open for this process alone.
        let socket: File = unsafe { std::os::fd::FromRawFd::from_raw_fd(socket) };
        fcntl_setfd(&socket, FdFlags::CLOEXEC)?;
        Ok(Self(socket))
    }

    pub fn order(&mut self) -> io::Result<Order> {
        let mut line = String::new();
        io::BufReader::new(&self.0).read_line(&mut line)?;
        Ok(serde_json::from_str(&line)?)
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
