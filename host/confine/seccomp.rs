//! System calls that lead around Landlock, or that an older Landlock does not govern.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{FromRawFd, OwnedFd};

use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

const TRUNCATION_ABI: i32 = 3;
const SIGNALS_ABI: i32 = 6;
const UNIX_SOCKETS_ABI: i32 = 9;

/// Each takes the process that it signals as its first argument.
const SIGNALLING: &[i64] = &[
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

/// Returns the descriptor on which the supervisor must rule on signals, if Landlock cannot.
pub fn restrict(abi: i32) -> io::Result<Option<OwnedFd>> {
    let mut refused = Filter::default();
    let mut absent = Filter::default();
    absent.always(&[
        libc::SYS_io_uring_setup,
        libc::SYS_keyctl,
        libc::SYS_add_key,
        libc::SYS_request_key,
    ]);
    refused.when(libc::SYS_socket, [equal(0, libc::AF_VSOCK)]);
    // Lowering another process's limits can kill it.
    refused.when(libc::SYS_prlimit64, [condition(0, SeccompCmpOp::Ne, 0)]);
    if abi < UNIX_SOCKETS_ABI {
        refused.when(libc::SYS_socket, [equal(0, libc::AF_UNIX)]);
        // Half of a datagram pair can still send to any address.
        for kind in [libc::SOCK_DGRAM, libc::SOCK_RAW] {
            refused.when(libc::SYS_socketpair, [condition(1, SeccompCmpOp::MaskedEq(0xf), kind)]);
        }
    }
    if abi < TRUNCATION_ABI {
        refused.always(&[libc::SYS_truncate]);
        absent.always(&[libc::SYS_openat2]);
        for mode in [libc::O_RDONLY, libc::O_ACCMODE] {
            let truncates = |flags| {
                condition(
                    flags,
                    SeccompCmpOp::MaskedEq((libc::O_ACCMODE | libc::O_TRUNC) as u64),
                    mode | libc::O_TRUNC,
                )
            };
            refused.when(libc::SYS_openat, [truncates(2)]);
            #[cfg(target_arch = "x86_64")]
            refused.when(libc::SYS_open, [truncates(1)]);
        }
    }
    if abi < SIGNALS_ABI {
        absent.always(&[libc::SYS_pidfd_send_signal]);
        refused
            .when(libc::SYS_fcntl, [libc::F_SETOWN, F_SETOWN_EX].map(|command| equal(1, command)));
        refused.when(libc::SYS_ioctl, [FIOSETOWN, SIOCSPGRP].map(|request| equal(1, request)));
    }
    install(&refused.compile(SeccompAction::Errno(libc::EPERM as u32))?, 0)?;
    install(&absent.compile(SeccompAction::Errno(libc::ENOSYS as u32))?, 0)?;
    if abi >= SIGNALS_ABI {
        return Ok(None);
    }

    let mut asked = Filter::default();
    asked.always(SIGNALLING);
    // seccompiler has no action for asking a supervisor, so another is put in its place.
    let mut program = asked.compile(SeccompAction::Trace(0))?;
    for step in &mut program {
        if step.code == libc::BPF_RET as u16 && step.k == libc::SECCOMP_RET_TRACE {
            step.k = libc::SECCOMP_RET_USER_NOTIF;
        }
    }
    let listener = install(&program, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER)?;
    // SAFETY: with that flag the call returned a new descriptor.
    Ok(Some(unsafe { OwnedFd::from_raw_fd(listener) }))
}

#[derive(Default)]
struct Filter(BTreeMap<i64, Vec<SeccompRule>>);

impl Filter {
    fn always(&mut self, calls: &[i64]) {
        self.0.extend(calls.iter().map(|&call| (call, Vec::new())));
    }

    /// Any one of the conditions is enough.
    fn when<const N: usize>(&mut self, call: i64, conditions: [SeccompCondition; N]) {
        let rules =
            conditions.map(|condition| SeccompRule::new(vec![condition]).expect("one condition"));
        self.0.entry(call).or_default().extend(rules);
    }

    fn compile(self, action: SeccompAction) -> io::Result<BpfProgram> {
        let architecture = std::env::consts::ARCH.try_into().map_err(io::Error::other)?;
        let filter = SeccompFilter::new(self.0, SeccompAction::Allow, action, architecture);
        let program: BpfProgram = filter.and_then(TryInto::try_into).map_err(io::Error::other)?;
        // x32 calls have other numbers under the same architecture, so none of them is allowed.
        let step = |code: u32, k, jf| seccompiler::sock_filter { code: code as u16, jt: 0, jf, k };
        let without_x32 = [
            step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
            step(libc::BPF_JMP | libc::BPF_JGE | libc::BPF_K, 0x4000_0000, 1),
            step(libc::BPF_RET, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32, 0),
        ];
        Ok(without_x32.into_iter().chain(program).collect())
    }
}

fn condition(argument: u8, comparison: SeccompCmpOp, value: i32) -> SeccompCondition {
    SeccompCondition::new(argument, SeccompCmpArgLen::Dword, comparison, value as u64)
        .expect("a valid argument")
}

fn equal(argument: u8, value: i32) -> SeccompCondition {
    condition(argument, SeccompCmpOp::Eq, value)
}

fn install(program: &BpfProgram, flags: libc::c_ulong) -> io::Result<i32> {
    let program =
        libc::sock_fprog { len: program.len() as u16, filter: program.as_ptr().cast_mut().cast() };
    // SAFETY: the kernel copies the program, whose steps have the layout of its own.
    match unsafe {
        libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program)
    } {
        ..0 => Err(io::Error::last_os_error()),
        returned => Ok(returned as i32),
    }
}
