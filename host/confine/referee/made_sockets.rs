//! Sockets that the supervisor makes for a command, where it could not copy the command's own.

use std::collections::HashMap;
use std::os::unix::fs::{FileTypeExt, MetadataExt};

use rustix::io::Errno;
use socket2::{Socket, Type};

use super::call::{Answer, Call, Ruling, errno_of};
use super::listeners::inode_of;
use crate::sys::process::sockets_of_descendants;

/// With fewer copies than this, none is checked for having been closed.
const FEW: usize = 64;
/// Each is a descriptor of the supervisor's.
const MAX_COPIES: usize = 1024;

#[derive(Default)]
pub struct MadeSockets {
    /// Those that may yet listen or connect, by inode.
    copies: HashMap<u64, Socket>,
    /// How many were left after the last check.
    open: usize,
}

impl MadeSockets {
    pub fn create(&mut self, call: &Call) -> Ruling {
        let [domain, flags, protocol] = [0, 1, 2].map(|position| call.int(position));
        let kind = flags & !(libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK);
        // The supervisor may be root, and so makes only what anybody could.
        if ![libc::AF_UNIX, libc::AF_INET, libc::AF_INET6].contains(&domain)
            || ![libc::SOCK_STREAM, libc::SOCK_DGRAM, libc::SOCK_SEQPACKET].contains(&kind)
        {
            return Ok(Answer::Proceed);
        }
        if self.copies.len() >= (2 * self.open).clamp(FEW, MAX_COPIES) {
            self.forget_closed();
        }
        if self.copies.len() >= MAX_COPIES {
            return Err(Errno::MFILE);
        }
        let socket =
            Socket::new(domain.into(), flags.into(), Some(protocol.into())).map_err(errno_of)?;
        self.copies.insert(inode_of(&socket)?, socket.try_clone().map_err(errno_of)?);
        Ok(Answer::Give { file: socket.into(), closes_on_exec: flags & libc::SOCK_CLOEXEC != 0 })
    }

    /// The socket that is the call's first argument, unless it has been let go.
    pub fn find(&self, call: &Call) -> Result<Option<Socket>, Errno> {
        let found = call.proc_path(&format!("fd/{}", call.int(0))).metadata();
        let found = found.map_err(|_| Errno::BADF)?;
        if !found.file_type().is_socket() {
            return Err(Errno::NOTSOCK);
        }
        self.copies.get(&found.ino()).map(Socket::try_clone).transpose().map_err(errno_of)
    }

    /// A datagram socket can be connected again and again.
    pub fn let_go(&mut self, socket: &Socket) {
        if let Ok(inode) = inode_of(socket)
            && socket.r#type().is_ok_and(|kind| kind != Type::DGRAM)
        {
            self.copies.remove(&inode);
        }
    }

    /// A copy of one that the command has closed would keep its address taken.
    pub fn forget_closed(&mut self) {
        if self.copies.len() > 1 {
            let open = sockets_of_descendants();
            self.copies.retain(|inode, _| open.contains(inode));
            self.open = self.copies.len();
        }
    }
}
