//! The helper: confines itself, then becomes the command. It must have only one thread.

use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::{OwnedFd, RawFd};
use std::os::unix::process::CommandExt;

use rustix::process::{
    Resource, Rlimit, Signal, getrlimit, set_parent_process_death_signal, setrlimit,
};
use rustix::thread::{self, CapabilitySet, CapabilitySets};

use super::handoff::{FAILED, NO_OVERLAY, Order, Parent, READY};
use super::mounts::{self, Failure};
use super::{Confinement, files, namespaces, process_list, seccomp, watch};
use crate::base::error::{IoContext, Result};

/// Returns only if the command was not started. The parent is told why.
pub fn enter(socket: RawFd) -> Result<()> {
    follow_order(socket).cannot("talk to the supervisor")
}

fn follow_order(socket: RawFd) -> io::Result<()> {
    let mut parent = Parent::on(socket)?;
    let Order { argv, dir, confinement, open_files } = parent.order()?;
    set_parent_process_death_signal(Some(Signal::KILL))?;
    let descriptors =
        match confinement.as_ref().map_or(Ok(Vec::new()), |terms| confine(terms, socket)) {
            Ok(descriptors) => descriptors,
            Err((letter, why)) => {
                parent.answer(letter, &[])?;
                return parent.explain(&why);
            }
        };
    parent.answer(READY, &descriptors)?;
    drop(descriptors);
    setrlimit(Resource::Nofile, Rlimit { current: open_files, ..getrlimit(Resource::Nofile) })?;
    let Some((program, arguments)) = argv.split_first() else { return Ok(()) };
    // After the mounts, so that the folder is seen through them.
    if let Err(error) = std::env::set_current_dir(&dir) {
        return parent.explain(&format!("{}: {error}", dir.display()));
    }
    let error = std::process::Command::new(program).args(arguments).exec();
    parent.explain(&format!("{program}: {error}"))
}

/// An error is the letter to answer with, and the text that follows it.
fn confine(confinement: &Confinement, socket: RawFd) -> Result<Vec<OwnedFd>, (u8, String)> {
    let failed = |error: io::Error| (FAILED, format!("cannot confine it: {error}"));
    // Before the mounts, which put paths under the control of whoever wrote there last.
    let mut rules = None;
    if confinement.landlock_abi > 0 {
        // If the machine runs out of memory, the kernel is to kill the command first. A sandbox
        // around errand may not allow this.
        let _ = std::fs::write("/proc/self/oom_score_adj", "500");
        rules = Some(files::Rules::new(confinement).map_err(failed)?);
    }
    if confinement.namespaces {
        namespaces::enter(confinement).map_err(|error| (FAILED, error.to_string()))?;
        let grants = rules.as_ref().map(|rules| &rules.grants[..]);
        mounts::arrange(&confinement.mounts, grants).map_err(|failure| match failure {
            Failure::Overlay(path, error) => (NO_OVERLAY, format!("{}\0{error}", path.display())),
            Failure::Other(error) => (FAILED, format!("cannot mount in a namespace: {error}")),
        })?;
        namespaces::set_up_devices_and_network(confinement)
            .map_err(|error| (FAILED, error.to_string()))?;
    }
    let mut descriptors = listen_for_the_proxy(confinement)
        .map_err(|error| (FAILED, format!("cannot listen for the proxy: {error}")))?;
    if let Some(rules) = rules {
        descriptors.extend(restrict(rules, confinement, socket).map_err(failed)?);
    }
    Ok(descriptors)
}

/// On the machine's network any free port will do, since the referee sends connections there.
fn listen_for_the_proxy(confinement: &Confinement) -> io::Result<Vec<OwnedFd>> {
    let listen = |&port: &u16| {
        let port = if confinement.namespaces { port } else { 0 };
        TcpListener::bind((Ipv4Addr::LOCALHOST, port)).map(OwnedFd::from)
    };
    confinement.ports.iter().flatten().map(listen).collect()
}

/// Returns the seccomp listener, if there is one.
fn restrict(
    rules: files::Rules,
    confinement: &Confinement,
    socket: RawFd,
) -> io::Result<Option<OwnedFd>> {
    let has_own_process_list = confinement.namespaces && process_list::enter(socket)?;
    if let Some(limit) = confinement.max_processes {
        watch::cap_own_processes(limit)?;
    }
    thread::set_no_new_privs(true)?;
    rules.enforce(confinement)?;
    // Root keeps its name, but none of its powers; no_new_privs stops `exec` giving them back.
    let none = CapabilitySet::empty();
    thread::set_capabilities(
        None,
        CapabilitySets { effective: none, permitted: none, inheritable: none },
    )?;
    seccomp::restrict(confinement, has_own_process_list)
}
