//! What this machine can enforce, and how to mend what it cannot.

use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::AsRawFd;
use std::sync::OnceLock;

use rustix::process::{self, PidfdFlags, PidfdGetfdFlags};
use rustix::thread::CapabilitySet;

use super::filter::Filter;
use super::seccomp::SIGNALS_ABI;
use super::{Referee, namespaces};
use crate::base::error::{Code, Result};
use crate::base::text::shell_word;

/// The newest that errand uses.
const KNOWN_ABI: i32 = 9;
const LEAVE_THE_SANDBOX: &str = "run errand outside that sandbox";

/// Zero if there is no Landlock. `ERRAND_LANDLOCK_ABI` lowers it, to try an older kernel's
/// behaviour.
pub fn landlock_abi() -> i32 {
    const VERSION_FLAG: u32 = 1;
    // SAFETY: with this flag the call reads no memory.
    let abi =
        unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0, 0, VERSION_FLAG) } as i32;
    let cap = std::env::var("ERRAND_LANDLOCK_ABI").ok().and_then(|cap| cap.parse().ok());
    abi.min(cap.unwrap_or(KNOWN_ABI)).clamp(0, KNOWN_ABI)
}

/// What a command needs of the machine, besides that its files are confined.
#[derive(Clone, Copy)]
pub struct Needs {
    /// It is a real agent, and not errand's own `echo`.
    pub is_real_work: bool,
    pub has_limited_network: bool,
}

/// Fails, with the cause and its fix, unless a command can be confined here and still do its work.
pub fn check_can_confine(needs: Needs) -> Result<()> {
    let refuse = |cause: &str, fix: &str| Err(Code::Denied.error(cause).hint(fix));
    if landlock_abi() == 0 {
        let fix = "use Linux 5.13 or later with `landlock` in its lsm= list";
        return refuse("this kernel has no Landlock, so the agent cannot be confined", fix);
    } else if !needs.is_real_work {
        return Ok(());
    } else if needs.has_limited_network && !has_sockets() {
        let cause = "errand is inside a sandbox that forbids the network, even loopback";
        return refuse(cause, &format!("{LEAVE_THE_SANDBOX}, or allow the network in it"));
    }
    let Err(why) = namespaces() else { return Ok(()) };
    let what = match referee() {
        Referee::Absent | Referee::SignalsOnly if needs.has_limited_network => "network",
        Referee::Absent if landlock_abi() < SIGNALS_ABI => "signals",
        _ => return Ok(()),
    };
    let besides = match referee() {
        Referee::Absent => "a sandbox around errand has taken or forbids the seccomp listener",
        _ => "kernel.yama.ptrace_scope keeps errand from reading the agent's system calls",
    };
    refuse(&format!("the agent's {what} cannot be held: {why}, and {besides}"), &namespace_fix())
}

/// What the supervisor can do here. It is found out once.
pub fn referee() -> Referee {
    static FOUND: OnceLock<Referee> = OnceLock::new();
    *FOUND.get_or_init(|| {
        let has_namespaces = namespaces().is_ok();
        let may_trace = rustix::thread::capabilities(None)
            .is_ok_and(|own| own.effective.contains(CapabilitySet::SYS_PTRACE));
        let is_privileged = has_namespaces || may_trace;
        let can_read = match setting("kernel/yama/ptrace_scope").as_deref() {
            Some("2") => is_privileged,
            scope => scope != Some("3"),
        };
        if !can_listen() {
            Referee::Absent
        } else if !can_read || !has_sockets() {
            Referee::SignalsOnly
        } else if can_copy_descriptors() {
            Referee::TakesSockets
        } else if has_namespaces {
            // Sockets that it made would belong to the machine's network.
            Referee::SignalsOnly
        } else {
            Referee::MakesSockets
        }
    })
}

/// Whether TCP can be used at all. Codex's sandbox, for one, can forbid it.
pub fn has_sockets() -> bool {
    let is_forbidden = |error: std::io::Error| error.raw_os_error() == Some(libc::EPERM);
    !is_filtered() || !TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).is_err_and(is_forbidden)
}

/// Whether this process is under somebody's seccomp filter.
fn is_filtered() -> bool {
    // SAFETY: the call takes no pointer.
    unsafe { libc::prctl(libc::PR_GET_SECCOMP) != 0 }
}

/// A filter stays with the thread that installs it, so one is started to try.
fn can_listen() -> bool {
    let attempt = || {
        let mut filter = Filter::default();
        filter.always(&[libc::SYS_reboot]);
        rustix::thread::set_no_new_privs(true).is_ok() && filter.ask(0).is_ok()
    };
    !is_filtered() || std::thread::spawn(attempt).join().unwrap_or(false)
}

/// Docker's default profile forbids it.
fn can_copy_descriptors() -> bool {
    process::pidfd_open(process::getpid(), PidfdFlags::empty())
        .and_then(|own| process::pidfd_getfd(&own, own.as_raw_fd(), PidfdGetfdFlags::empty()))
        .is_ok()
}

fn setting(name: &str) -> Option<String> {
    Some(std::fs::read_to_string(format!("/proc/sys/{name}")).ok()?.trim().into())
}

/// What would give errand user namespaces here.
pub fn namespace_fix() -> String {
    if namespaces::is_turned_off() {
        return "unset ERRAND_NO_NAMESPACES".into();
    } else if ["/.dockerenv", "/run/.containerenv"]
        .iter()
        .any(|mark| std::path::Path::new(mark).exists())
    {
        return "start the container with --security-opt seccomp=unconfined --security-opt apparmor=unconfined, \
                or with profiles that allow unshare and mount"
            .into();
    }
    let program = crate::sys::process::own_program().unwrap_or_default();
    fix_by_setting(setting, &program.to_string_lossy()).unwrap_or_else(|| {
        let fix =
            if is_filtered() { LEAVE_THE_SANDBOX } else { "use a kernel with user namespaces" };
        fix.into()
    })
}

fn fix_by_setting(setting: impl Fn(&str) -> Option<String>, program: &str) -> Option<String> {
    let is = |name, value: &str| setting(name).is_some_and(|found| found == value);
    if is("user/max_user_namespaces", "0") {
        Some("sudo sysctl user.max_user_namespaces=10000".into())
    } else if is("kernel/unprivileged_userns_clone", "0") {
        Some("sudo sysctl kernel.unprivileged_userns_clone=1".into())
    } else if is("kernel/apparmor_restrict_unprivileged_userns", "1") {
        // To AppArmor a path is a pattern.
        let is_special = |c| r#"\"*?[]{}^"#.contains(c);
        let path: String = program
            .chars()
            .flat_map(|c| is_special(c).then_some('\\').into_iter().chain([c]))
            .collect();
        let profile =
            format!("abi <abi/4.0>, profile errand \"{path}\" flags=(unconfined) {{ userns, }}");
        let profile = shell_word(&profile);
        Some(format!(
            "printf '%s\\n' {profile} | sudo tee /etc/apparmor.d/errand | sudo apparmor_parser -r"
        ))
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn on_ubuntu_the_fix_is_a_profile_for_this_program_alone() {
        let ubuntu =
            |name: &str| name.ends_with("restrict_unprivileged_userns").then(|| "1".into());
        let fix = super::fix_by_setting(ubuntu, "/my tools/*/errand").unwrap();
        let (write_profile, load) = fix.split_once(" | ").unwrap();
        let written =
            std::process::Command::new("sh").args(["-c", write_profile]).output().unwrap();
        let profile =
            r#"abi <abi/4.0>, profile errand "/my tools/\*/errand" flags=(unconfined) { userns, }"#;
        assert_eq!(written.stdout.trim_ascii(), profile.as_bytes());
        assert_eq!(load, "sudo tee /etc/apparmor.d/errand | sudo apparmor_parser -r");
        assert_eq!(super::fix_by_setting(|_| None, "/errand"), None);
    }
}
