//! System calls that lead around Landlock, or that neither it nor a namespace governs here.

use std::io;
use std::os::fd::OwnedFd;

use super::filter::{Filter, equal, has_bits, masked, other_than};
use super::referee::system_v;
use super::{Confinement, Referee};

/// It came with Linux 5.19, as did a wait for the referee that only a kill can break.
const KILLABLE_WAIT_ABI: i32 = 2;
const TRUNCATION_ABI: i32 = 3;
pub const SIGNALS_ABI: i32 = 6;
const UNIX_SOCKETS_ABI: i32 = 9;

/// Each takes the process that it signals as its first argument.
pub const SIGNALLING: &[i64] = &[
    libc::SYS_kill,
    libc::SYS_tkill,
    libc::SYS_tgkill,
    libc::SYS_rt_sigqueueinfo,
    libc::SYS_rt_tgsigqueueinfo,
];
/// Ways to make the kernel send a signal later.
const F_SETOWN_EX: i32 = 15;
const FIOSETOWN: i32 = 0x8901;
const SIOCSPGRP: i32 = 0x8902;
/// The bits of a socket's type that are not flags.
const TYPE_BITS: i32 = 0xf;
/// Each way to open a file, with the position of its flags.
const OPENING: &[(i64, u8)] = &[
    (libc::SYS_openat, 2),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, 1),
];

/// The calls that fail in each way, and those that the referee is asked about.
#[derive(Default)]
struct Calls {
    refused: Filter,
    absent: Filter,
    /// Programs carry on without a kind of socket that the machine does not have.
    unsupported: Filter,
    ignored: Filter,
    asked: Filter,
}

/// Returns the descriptor on which the referee must answer, if there is anything to ask it.
pub fn restrict(
    confinement: &Confinement,
    has_own_process_list: bool,
) -> io::Result<Option<OwnedFd>> {
    let abi = confinement.landlock_abi;
    let referee = confinement.referee;
    let mut calls = Calls::default();
    calls.shut_side_doors();
    if !has_own_process_list {
        // Lowering another process's limits can kill it.
        calls.refused.when(libc::SYS_prlimit64, [other_than(0, 0)]);
    }
    if abi < TRUNCATION_ABI {
        calls.hold_truncation();
    }
    if abi < SIGNALS_ABI && !has_own_process_list {
        calls.hold_signals(referee);
    }
    if abi < UNIX_SOCKETS_ABI {
        calls.hold_unix_sockets(referee);
    }
    if confinement.has_network_by_seccomp() {
        calls.hold_network(referee);
    }
    if referee >= Referee::MakesSockets {
        if abi < UNIX_SOCKETS_ABI || confinement.has_network_by_seccomp() {
            calls.ask_about_sockets(confinement);
        }
        if !confinement.namespaces {
            calls.ask_about_devices();
        }
    }
    if !confinement.namespaces {
        calls.hold_system_v(referee);
    }
    // A signal would otherwise make the caller repeat what the referee has already done for it.
    let flags =
        if abi >= KILLABLE_WAIT_ABI { libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV } else { 0 };
    let listener = calls.asked.ask(flags)?;
    calls.ignored.fail_with(0)?;
    calls.unsupported.fail_with(libc::EAFNOSUPPORT)?;
    calls.absent.fail_with(libc::ENOSYS)?;
    if listener.is_some() {
        // Once the referee had died, a listener of the command's own could overrule it.
        let new_listener = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER as i32;
        calls.refused.when(libc::SYS_seccomp, [has_bits(1, new_listener)]);
    }
    calls.refused.fail_with(libc::EPERM)?;
    Ok(listener)
}

impl Calls {
    fn shut_side_doors(&mut self) {
        self.absent.always(&[
            libc::SYS_io_uring_setup,
            libc::SYS_keyctl,
            libc::SYS_add_key,
            libc::SYS_request_key,
        ]);
        self.refused.when(libc::SYS_socket, [equal(0, libc::AF_VSOCK)]);
    }

    fn hold_truncation(&mut self) {
        self.refused.always(&[libc::SYS_truncate]);
        self.absent.always(&[libc::SYS_openat2]);
        for mode in [libc::O_RDONLY, libc::O_ACCMODE] {
            for &(call, flags) in OPENING {
                let bits = libc::O_ACCMODE | libc::O_TRUNC;
                self.refused.when(call, [masked(flags, bits, mode | libc::O_TRUNC)]);
            }
        }
    }

    fn hold_signals(&mut self, referee: Referee) {
        self.absent.always(&[libc::SYS_pidfd_send_signal]);
        for command in [libc::F_SETOWN, F_SETOWN_EX] {
            self.refused.when(libc::SYS_fcntl, [equal(1, command)]);
        }
        for request in [FIOSETOWN, SIOCSPGRP] {
            self.refused.when(libc::SYS_ioctl, [equal(1, request)]);
        }
        if referee == Referee::Absent {
            self.refused.always(SIGNALLING);
        } else {
            self.asked.always(SIGNALLING);
        }
    }

    fn hold_unix_sockets(&mut self, referee: Referee) {
        let is_unix = || equal(0, libc::AF_UNIX);
        // A datagram socket, even half of a pair, can send to any address without connecting.
        for kind in [libc::SOCK_DGRAM, libc::SOCK_RAW] {
            self.refused.when(libc::SYS_socket, [is_unix(), masked(1, TYPE_BITS, kind)]);
            self.refused.when(libc::SYS_socketpair, [masked(1, TYPE_BITS, kind)]);
        }
        if referee < Referee::MakesSockets {
            self.refused.when(libc::SYS_socket, [is_unix()]);
        }
    }

    /// Leaves TCP, whose every packet follows from a `connect` or a `listen`.
    fn hold_network(&mut self, referee: Referee) {
        let families = [libc::AF_UNIX, libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK];
        self.unsupported.when(libc::SYS_socket, families.map(|family| other_than(0, family)));
        self.unsupported.when(libc::SYS_socketpair, [other_than(0, libc::AF_UNIX)]);
        // Programs list the machine's addresses with the one that is left.
        let is_netlink = equal(0, libc::AF_NETLINK);
        self.unsupported.when(libc::SYS_socket, [is_netlink, other_than(2, libc::NETLINK_ROUTE)]);
        for family in [libc::AF_INET, libc::AF_INET6] {
            let has_tcp = referee >= Referee::MakesSockets;
            for kind in (0..=TYPE_BITS).filter(|&kind| kind != libc::SOCK_STREAM || !has_tcp) {
                self.unsupported
                    .when(libc::SYS_socket, [equal(0, family), masked(1, TYPE_BITS, kind)]);
            }
            let is_not_tcp = [equal(0, family), other_than(2, 0), other_than(2, libc::IPPROTO_TCP)];
            self.unsupported.when(libc::SYS_socket, is_not_tcp);
        }
        // Fast open connects as it sends.
        for (call, flags) in
            [(libc::SYS_sendto, 3), (libc::SYS_sendmsg, 2), (libc::SYS_sendmmsg, 3)]
        {
            self.refused.when(call, [has_bits(flags, libc::MSG_FASTOPEN)]);
        }
        for (level, option) in [
            // This puts off the connection until its port may be somebody else's.
            (libc::IPPROTO_TCP, libc::TCP_FASTOPEN_CONNECT),
            // A route of the sender's choosing can lead anywhere on its way to loopback.
            (libc::IPPROTO_IP, libc::IP_OPTIONS),
            (libc::IPPROTO_IPV6, libc::IPV6_RTHDR),
            (libc::IPPROTO_IPV6, libc::IPV6_2292RTHDR),
            (libc::IPPROTO_IPV6, libc::IPV6_2292PKTOPTIONS),
        ] {
            self.refused.when(libc::SYS_setsockopt, [equal(1, level), equal(2, option)]);
        }
    }

    /// Only a namespace keeps these from the user's.
    fn hold_system_v(&mut self, referee: Referee) {
        self.absent.always(&[libc::SYS_mq_open, libc::SYS_mq_unlink]);
        let filter = if referee == Referee::Absent { &mut self.absent } else { &mut self.asked };
        filter.always(&system_v::calls());
    }

    /// The referee cannot read the calls of a process that has hidden its memory.
    fn keep_readable(&mut self) {
        self.ignored.when(libc::SYS_prctl, [equal(0, libc::PR_SET_DUMPABLE)]);
    }

    fn ask_about_sockets(&mut self, confinement: &Confinement) {
        self.keep_readable();
        self.asked.always(&[libc::SYS_connect]);
        if !confinement.has_own_network() {
            self.asked.always(&[libc::SYS_listen]);
        }
        if confinement.referee == Referee::MakesSockets {
            self.asked.always(&[libc::SYS_socket, libc::SYS_bind]);
        }
    }

    /// Most files are opened only to be read or only to be written, and those calls are not slowed.
    fn ask_about_devices(&mut self) {
        self.keep_readable();
        for &(call, flags) in OPENING {
            self.asked.when(call, [masked(flags, libc::O_ACCMODE, libc::O_RDWR)]);
            // As `shm_open` does to read.
            let bits = libc::O_NOFOLLOW | libc::O_DIRECTORY | libc::O_PATH;
            self.asked.when(call, [masked(flags, bits, libc::O_NOFOLLOW)]);
        }
        self.asked.when(libc::SYS_ioctl, [equal(1, libc::TIOCGPTPEER as i32)]);
        #[cfg(target_arch = "x86_64")]
        self.asked.always(&[libc::SYS_link, libc::SYS_unlink]);
        #[cfg(not(target_arch = "x86_64"))]
        for call in [libc::SYS_linkat, libc::SYS_unlinkat] {
            self.asked.when(call, [equal(0, libc::AT_FDCWD)]);
        }
    }
}
