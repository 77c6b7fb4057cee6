//! The helper: confines itself, then becomes the command. It must have only one thread.

use std::io;
use std::os::fd::{OwnedFd, RawFd};
use std::os::unix::process::CommandExt;

use rustix::process::{Signal, set_parent_process_death_signal};
use rustix::thread::{self, CapabilitySet, CapabilitySets};

use super::handoff::{FAILED, NO_OVERLAY, Order, Parent, READY};
use super::mounts::{self, Failure};
use super::{Confinement, files, namespaces, seccomp};
use crate::base::error::{IoContext, Result};

/// Returns only if the command was not started. The parent is told why.
pub fn enter(socket: RawFd) -> Result<()> {
    follow_order(socket).cannot("talk to the supervisor")
}

fn follow_order(socket: RawFd) -> io::Result<()> {
    let mut parent = Parent::on(socket)?;
    let Order { argv, dir, confinement } = parent.order()?;
    let descriptors = match confinement.as_ref().map_or(Ok(Vec::new()), confine) {
        Ok(descriptors) => descriptors,
        Err((letter, why)) => {
            parent.answer(letter, &[])?;
            return parent.explain(&why);
        }
    };
    set_parent_process_death_signal(Some(Signal::KILL))?;
    parent.answer(READY, &descriptors)?;
    drop(descriptors);
    let Some((program, arguments)) = argv.split_first() else { return Ok(()) };
    // After the mounts, so that the folder is seen through them.
    if let Err(error) = std::env::set_current_dir(&dir) {
        return parent.explain(&format!("{}: {error}", dir.display()));
    }
    let error = std::process::Command::new(program).args(arguments).exec();
    parent.explain(&format!("{program}: {error}"))
}

/// An error is the letter to answer with, and the text that follows it.
fn confine(confinement: &Confinement) -> Result<Vec<OwnedFd>, (u8, String)> {
    let failed = |error: io::Error| (FAILED, format!("cannot confine it: {error}"));
    // Before the mounts, which put paths under the control of whoever wrote there last.
    let mut rules = None;
    if confinement.landlock_abi > 0 {
        rules = Some(files::Rules::new(confinement).map_err(failed)?);
    }
    let mut descriptors = Vec::new();
    if confinement.namespaces {
        namespaces::enter(confinement).map_err(|error| (FAILED, error.to_string()))?;
        let grants = rules.as_ref().map(|rules| &rules.grants[..]);
        mounts::arrange(&confinement.mounts, grants).map_err(|failure| match failure {
            Failure::Overlay(path, error) => (NO_OVERLAY, format!("{}\0{error}", path.display())),
            Failure::Other(error) => (FAILED, format!("cannot mount in a namespace: {error}")),
        })?;
        descriptors = namespaces::set_up_devices_and_network(confinement)
            .map_err(|error| (FAILED, error.to_string()))?;
    }
    if let Some(rules) = rules
        && let Some(listener) = restrict(rules, confinement).map_err(failed)?
    {
        descriptors.push(listener);
    }
    Ok(descriptors)
}

/// Returns the seccomp listener, if there is one.
fn restrict(rules: files::Rules, confinement: &Confinement) -> io::Result<Option<OwnedFd>> {
    thread::set_no_new_privs(true)?;
    rules.enforce(confinement)?;
    // Root keeps its name, but none of its powers; no_new_privs stops `exec` giving them back.
    let none = CapabilitySet::empty();
    thread::set_capabilities(
        None,
        CapabilitySets { effective: none, permitted: none, inheritable: none },
    )?;
    seccomp::restrict(confinement.landlock_abi)
}
