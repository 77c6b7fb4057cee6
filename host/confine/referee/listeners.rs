//! The servers that a command has started.

use std::collections::{HashMap, HashSet};

use rustix::io::Errno;
use socket2::Socket;

use super::call::errno_of;
use crate::base::logging::OrLog;
use crate::sys::listeners;
use crate::sys::process::sockets_of_descendants;

#[derive(Default)]
pub struct Listeners {
    /// The inodes of each TCP port's. Some may have been closed since.
    by_port: HashMap<u16, HashSet<u64>>,
    /// Those with an abstract name. Each type of socket has its own names.
    by_name: HashMap<(i32, Vec<u8>), u64>,
}

pub fn inode_of(socket: &Socket) -> Result<u64, Errno> {
    Ok(rustix::fs::fstat(socket)?.st_ino)
}

impl Listeners {
    pub fn add(&mut self, socket: &Socket) -> Result<(), Errno> {
        let address = socket.local_addr().map_err(errno_of)?;
        if let Some(address) = address.as_socket() {
            self.by_port.entry(address.port()).or_default().insert(inode_of(socket)?);
        } else if let Some(name) = address.as_abstract_namespace() {
            self.by_name.insert(key_of(socket, name)?, inode_of(socket)?);
        }
        Ok(())
    }

    /// Whether it listens on this port now, and nobody else does on any address.
    pub fn has_port(&self, port: u16) -> bool {
        let Some(own) = self.by_port.get(&port) else { return false };
        let all =
            listeners::on_port(port).or_log("list the listeners on a port").unwrap_or_default();
        !all.is_empty() && all.iter().all(|inode| own.contains(inode))
    }

    /// Whether `client` would reach it under this name. A name is kept as long as its socket is open.
    pub fn has_name(&self, client: &Socket, name: &[u8]) -> Result<bool, Errno> {
        let inode = self.by_name.get(&key_of(client, name)?);
        Ok(inode.is_some_and(|inode| sockets_of_descendants().contains(inode)))
    }
}

fn key_of(socket: &Socket, name: &[u8]) -> Result<(i32, Vec<u8>), Errno> {
    Ok((socket.r#type().map_err(errno_of)?.into(), name.into()))
}
