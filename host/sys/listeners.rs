//! Which sockets listen on a TCP port.
//!
//! The kernel is asked as `ss` asks it. `/proc/net/tcp` takes milliseconds, since it walks every connection.

use std::io::{self, Read, Write};

use socket2::{Socket, Type};

// From linux/sock_diag.h, linux/inet_diag.h and net/tcp_states.h.
const SOCK_DIAG_BY_FAMILY: u16 = 20;
const TCP_LISTEN: u32 = 10;
const REQUEST_BYTES: usize = 72;
/// Where a reply has its socket's inode.
const INODE: usize = 84;

/// Their inodes, for both IPv4 and IPv6.
pub fn on_port(port: u16) -> io::Result<Vec<u64>> {
    let mut kernel =
        Socket::new(libc::AF_NETLINK.into(), Type::DGRAM, Some(libc::NETLINK_SOCK_DIAG.into()))?;
    let mut inodes = Vec::new();
    for family in [libc::AF_INET, libc::AF_INET6] {
        kernel.write_all(&request(family, port))?;
        read_replies(&mut kernel, &mut inodes)?;
    }
    Ok(inodes)
}

fn request(family: i32, port: u16) -> Vec<u8> {
    let flags = (libc::NLM_F_REQUEST | libc::NLM_F_DUMP) as u16;
    let mut request = [
        &(REQUEST_BYTES as u32).to_ne_bytes()[..],
        &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
        &flags.to_ne_bytes(),
        &[0; 8],
        &[family as u8, libc::IPPROTO_TCP as u8, 0, 0],
        &(1_u32 << TCP_LISTEN).to_ne_bytes(),
        &port.to_be_bytes(),
    ]
    .concat();
    request.resize(REQUEST_BYTES, 0);
    request
}

fn read_replies(kernel: &mut Socket, inodes: &mut Vec<u64>) -> io::Result<()> {
    let mut buffer = [0; 8192];
    loop {
        let length = kernel.read(&mut buffer)?;
        let mut replies = &buffer[..length];
        while !replies.is_empty() {
            match i32::from(u16::from_ne_bytes(field(replies, 4)?)) {
                libc::NLMSG_DONE if i32::from_ne_bytes(field(replies, 16)?) == 0 => return Ok(()),
                libc::NLMSG_DONE | libc::NLMSG_ERROR => {
                    return Err(io::ErrorKind::Unsupported.into());
                }
                _ => inodes.push(u32::from_ne_bytes(field(replies, INODE)?).into()),
            }
            let size = u32::from_ne_bytes(field(replies, 0)?).next_multiple_of(4);
            replies = replies.get(size as usize..).unwrap_or_default();
        }
    }
}

fn field<const N: usize>(reply: &[u8], offset: usize) -> io::Result<[u8; N]> {
    let bytes = reply.get(offset..).and_then(|rest| rest.first_chunk());
    bytes.copied().ok_or(io::ErrorKind::InvalidData.into())
}
