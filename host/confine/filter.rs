//! Building and installing seccomp filters.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{FromRawFd, OwnedFd};

use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

/// A set of system calls. One of another architecture kills its process.
#[derive(Default)]
pub struct Filter(BTreeMap<i64, Vec<SeccompRule>>);

impl Filter {
    pub fn always(&mut self, calls: &[i64]) {
        self.0.extend(calls.iter().map(|&call| (call, Vec::new())));
    }

    /// Where all of the conditions hold.
    pub fn when(&mut self, call: i64, conditions: impl IntoIterator<Item = SeccompCondition>) {
        let rule = SeccompRule::new(conditions.into_iter().collect()).expect("a condition");
        self.0.entry(call).or_default().push(rule);
    }

    /// From now on, this thread's matching calls fail with `errno`. With 0 they succeed, and do nothing.
    pub fn fail_with(self, errno: i32) -> io::Result<()> {
        if self.0.is_empty() {
            return Ok(());
        }
        install(&self.compile(SeccompAction::Errno(errno as u32))?, 0).map(drop)
    }

    /// From now on, this thread's matching calls wait for an answer on the listener that is returned.
    /// A process can have only one.
    pub fn ask(self, more_flags: libc::c_ulong) -> io::Result<Option<OwnedFd>> {
        if self.0.is_empty() {
            return Ok(None);
        }
        // seccompiler has no action for asking a supervisor, so another is put in its place.
        let mut program = self.compile(SeccompAction::Trace(0))?;
        for step in &mut program {
            if step.code == libc::BPF_RET as u16 && step.k == libc::SECCOMP_RET_TRACE {
                step.k = libc::SECCOMP_RET_USER_NOTIF;
            }
        }
        let listener = install(&program, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | more_flags)?;
        // SAFETY: with that flag the call returned a new descriptor.
        Ok(Some(unsafe { OwnedFd::from_raw_fd(listener) }))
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
    SeccompCondition::new(argument, SeccompCmpArgLen::Dword, comparison, (value as u32).into())
        .expect("a valid argument")
}

pub fn equal(argument: u8, value: i32) -> SeccompCondition {
    condition(argument, SeccompCmpOp::Eq, value)
}

pub fn other_than(argument: u8, value: i32) -> SeccompCondition {
    condition(argument, SeccompCmpOp::Ne, value)
}

/// Of the bits in `mask`, just those of `value` are set.
pub fn masked(argument: u8, mask: i32, value: i32) -> SeccompCondition {
    condition(argument, SeccompCmpOp::MaskedEq(mask as u64), value)
}

pub fn has_bits(argument: u8, bits: i32) -> SeccompCondition {
    masked(argument, bits, bits)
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
