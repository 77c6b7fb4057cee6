//! A command reaches its own servers and the proxy, and nobody else's.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustix::fs::{Mode, OFlags, ResolveFlags, openat2};
use rustix::io::Errno;
use socket2::{Domain, SockAddr, SockAddrStorage, Socket};

use super::Referee;
use super::call::{Answer, Call, Ruling, errno_of};
use super::listeners::Listeners;
use super::made_sockets::MadeSockets;
use crate::confine::Confinement;
use crate::disk::home;

const DNS_PORT: u16 = 53;
const LOOPBACK_DEVICE: &[u8] = b"lo";

pub struct Sockets {
    holds_the_network: bool,
    has_own_network: bool,
    /// Where a connection to one of these loopback ports really goes.
    ports: HashMap<u16, u16>,
    /// Folders, and whether the sockets in them are the command's. The innermost counts, and of equals the last.
    folders: Vec<(PathBuf, bool)>,
    listeners: Listeners,
    made: Option<Arc<Mutex<MadeSockets>>>,
}

/// Where a connection is allowed to go.
struct Target {
    address: SockAddr,
    /// The socket file that was checked, which the address names by its descriptor.
    _file: Option<OwnedFd>,
}

impl Target {
    fn connect(&self, socket: &Socket) -> std::io::Result<()> {
        socket.connect(&self.address)
    }
}

impl From<SockAddr> for Target {
    fn from(address: SockAddr) -> Self {
        Self { address, _file: None }
    }
}

impl Sockets {
    pub fn new(confinement: &Confinement, ports: HashMap<u16, u16>) -> Self {
        let readable = confinement.readable.iter().map(|path| (home::resolve(path), false));
        let writable = confinement.writable.iter().map(|path| (home::resolve(path), true));
        let closed = confinement.closed.iter().map(|path| (path.clone(), false));
        let mounted =
            confinement.mounts.iter().map(|mount| (mount.target.clone(), mount.is_writable()));
        Self {
            holds_the_network: confinement.has_network_by_seccomp(),
            has_own_network: confinement.has_own_network(),
            ports,
            folders: readable.chain(writable).chain(closed).chain(mounted).collect(),
            listeners: Listeners::default(),
            made: (confinement.referee == Referee::MakesSockets).then(Arc::default),
        }
    }

    pub fn create(&mut self, call: &Call) -> Ruling {
        lock(&self.made).map_or(Ok(Answer::Proceed), |mut made| made.create(call))
    }

    /// Any address may be bound: a socket is of no use before it listens or connects.
    pub fn prepare_to_bind(&mut self) -> Answer {
        if let Some(mut made) = lock(&self.made) {
            made.forget_closed();
        }
        Answer::Proceed
    }

    /// `None` if it was made here, and has listened or connected since.
    fn socket_of(&self, call: &Call) -> Result<Option<Socket>, Errno> {
        match lock(&self.made) {
            Some(made) => made.find(call),
            None => Ok(Some(call.descriptor()?.into())),
        }
    }

    pub fn listen(&mut self, call: &Call) -> Ruling {
        let Some(socket) = self.socket_of(call)? else { return Ok(Answer::SUCCESS) };
        let is_inward =
            self.holds_the_network && socket.domain().map_err(errno_of)? != Domain::UNIX;
        let is_on_loopback =
            || socket.device().is_ok_and(|name| name.as_deref() == Some(LOOPBACK_DEVICE));
        // Whatever address it is bound to, no other machine can then connect to it.
        if is_inward && !is_on_loopback() {
            socket.bind_device(Some(LOOPBACK_DEVICE)).map_err(errno_of)?;
        }
        socket.listen(call.int(1)).map_err(errno_of)?;
        // Binding a link's own address meanwhile would have moved it to that link.
        if is_inward && !is_on_loopback() {
            socket.shutdown(std::net::Shutdown::Both).map_err(errno_of)?;
            return Err(Errno::ACCESS);
        }
        self.listeners.add(&socket)?;
        let_go(&self.made, &socket);
        Ok(Answer::SUCCESS)
    }

    pub fn connect(&mut self, call: &Call) -> Ruling {
        let socket = self.socket_of(call)?.ok_or(Errno::ISCONN)?;
        let address = address_of(call)?;
        let target = if socket.domain().map_err(errno_of)? == Domain::UNIX {
            self.unix_target(call, &socket, address)?
        } else if self.holds_the_network {
            self.loopback_target(address.as_socket().ok_or(Errno::AFNOSUPPORT)?)?
        } else {
            address.into()
        };
        let is_quick = socket.nonblocking().map_err(errno_of)?;
        let made = self.made.clone();
        let connect = move || {
            let outcome = target.connect(&socket);
            // After any other failure the command may try again.
            if outcome
                .as_ref()
                .err()
                .is_none_or(|error| error.raw_os_error() == Some(libc::EINPROGRESS))
            {
                let_go(&made, &socket);
            }
            outcome
        };
        if is_quick {
            connect().map(|()| Answer::SUCCESS).map_err(errno_of)
        } else {
            Ok(Answer::After(Box::new(connect)))
        }
    }

    /// The errors are those of a machine with only loopback, and only the command's servers on it.
    fn loopback_target(&self, mut address: SocketAddr) -> Result<Target, Errno> {
        let host = address.ip().to_canonical();
        if !host.is_loopback() && !host.is_unspecified() {
            return Err(Errno::NETUNREACH);
        }
        match self.ports.get(&address.port()) {
            Some(&real) if host == Ipv4Addr::LOCALHOST => address.set_port(real),
            // Docker sends this port to its resolver, whoever listens on it.
            _ if address.port() != DNS_PORT && self.listeners.has_port(address.port()) => {}
            _ => return Err(Errno::CONNREFUSED),
        }
        Ok(SockAddr::from(address).into())
    }

    fn unix_target(
        &self,
        call: &Call,
        socket: &Socket,
        address: SockAddr,
    ) -> Result<Target, Errno> {
        if let Some(name) = address.as_abstract_namespace() {
            let is_its_own = self.has_own_network || self.listeners.has_name(socket, name)?;
            return if is_its_own { Ok(address.into()) } else { Err(Errno::CONNREFUSED) };
        }
        let file = open_as(call, &path_of(call)?)?;
        let by_descriptor = format!("/proc/self/fd/{}", file.as_raw_fd());
        let place = fs::read_link(&by_descriptor).map_err(errno_of)?;
        let around = self.folders.iter().filter(|(folder, _)| place.starts_with(folder));
        match around.max_by_key(|(folder, _)| folder.as_os_str().len()) {
            Some((_, true)) => Ok(Target {
                address: SockAddr::unix(by_descriptor).map_err(errno_of)?,
                _file: Some(file),
            }),
            _ => Err(Errno::ACCESS),
        }
    }
}

fn lock(made: &Option<Arc<Mutex<MadeSockets>>>) -> Option<MutexGuard<'_, MadeSockets>> {
    Some(made.as_ref()?.lock().unwrap_or_else(PoisonError::into_inner))
}

/// A copy would keep the socket open after the command has closed it.
fn let_go(made: &Option<Arc<Mutex<MadeSockets>>>, socket: &Socket) {
    if let Some(mut made) = lock(made) {
        made.let_go(socket);
    }
}

/// The address that `connect` was given.
fn address_bytes(call: &Call) -> Result<Vec<u8>, Errno> {
    let length = usize::try_from(call.int(2)).map_err(|_| Errno::INVAL)?;
    if !(size_of::<libc::sa_family_t>()..=size_of::<libc::sockaddr_storage>()).contains(&length) {
        return Err(Errno::INVAL);
    }
    let bytes = call.bytes(1, length)?;
    if bytes.len() == length { Ok(bytes) } else { Err(Errno::FAULT) }
}

fn address_of(call: &Call) -> Result<SockAddr, Errno> {
    let bytes = address_bytes(call)?;
    if bytes.starts_with(&(libc::AF_UNIX as u16).to_ne_bytes())
        && bytes.len() > size_of::<libc::sockaddr_un>()
    {
        return Err(Errno::INVAL);
    }
    let mut storage = SockAddrStorage::zeroed();
    // SAFETY: the storage has room for any address, and all bytes are a valid one of some family.
    unsafe {
        storage.view_as::<[u8; size_of::<libc::sockaddr_storage>()]>()[..bytes.len()]
            .copy_from_slice(&bytes);
        Ok(SockAddr::new(storage, bytes.len() as libc::socklen_t))
    }
}

/// It ends at a NUL or with the address. socket2 always takes the last byte for the NUL.
fn path_of(call: &Call) -> Result<PathBuf, Errno> {
    let bytes = address_bytes(call)?;
    let path = bytes[size_of::<libc::sa_family_t>()..].split(|&byte| byte == 0).next();
    Ok(OsStr::from_bytes(path.unwrap_or_default()).into())
}

/// Finds a file as the caller would, through its mounts and from its working folder.
fn open_as(call: &Call, path: &Path) -> Result<OwnedFd, Errno> {
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    let open = |entry: &str| rustix::fs::open(call.proc_path(entry), flags, Mode::empty());
    // Programs name a socket from its open folder if its whole path is too long.
    let below_descriptor =
        path.to_str().and_then(|path| path.strip_prefix("/proc/self/fd/")?.split_once('/'));
    let (top, path, bounds) = match below_descriptor {
        Some((number, rest)) if number.parse::<u32>().is_ok() => {
            (open(&format!("fd/{number}"))?, rest.into(), ResolveFlags::BENEATH)
        }
        _ => {
            let working_folder = fs::read_link(call.proc_path("cwd")).map_err(errno_of)?;
            (open("root")?, working_folder.join(path), ResolveFlags::IN_ROOT)
        }
    };
    loop {
        // A rename anywhere on the machine can make the kernel ask for another try.
        match openat2(&top, &path, flags, Mode::empty(), bounds) {
            Err(Errno::AGAIN) => {}
            opened => return opened,
        }
    }
}
