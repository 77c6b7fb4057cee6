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
    let converse = || {
        let mut parent = Parent::on(socket)?;
        let Order { argv, dir, confinement } = parent.order()?;
        let descriptors = match confinement.as_ref().map_or(Ok(Vec::new()), confine) {
            Ok(descriptors) => descriptors,
            Err((letter, why)) => {
                return parent.answer(letter, &[]).and_then(|()| parent.explain(&why));
            }
        };
        set_parent_process_death_signal(Some(Signal::KILL))?;
        parent.answer(READY, &descriptors)?;
        drop(descriptors);
        let Some((program, arguments)) = argv.split_first() else { return Ok(()) };
        // After the mounts, so that the folder is seen through them.
        let error = match std::env::set_current_dir(&dir) {
            Ok(()) => {
                format!("{program}: {}", std::process::Command::new(program).args(arguments).exec())
            }
            Err(error) => format!("{}: {error}", dir.display()),
        };
        parent.explain(&error)
    };
    converse().cannot("talk to the supervisor")
}

fn confine(confinement: &Confinement) -> Result<Vec<OwnedFd>, (u8, String)> {
    let failed = |error: io::Error| (FAILED, format!("cannot confine it: {error}"));
    // Before the mounts, which put paths under the control of whoever wrote there last.
    let rules = (confinement.landlock_abi > 0)
        .then(|| files::Rules::new(confinement))
        .transpose()
        .map_err(failed)?;
    let mut descriptors = Vec::new();
    if confinement.namespaces {
        namespaces::enter(confinement).map_err(|error| (FAILED, error.to_string()))?;
        let grants = rules.as_ref().map(|rules| &rules.grants[..]);
        mounts::arrange(&confinement.mounts, grants).map_err(|failure| match failure {
            Failure::Overlay(path) => (NO_OVERLAY, path.to_string_lossy().into_owned()),
            Failure::Other(error) => (FAILED, format!("cannot mount in a namespace: {error}")),
        })?;
        descriptors =
            namespaces::furnish(confinement).map_err(|error| (FAILED, error.to_string()))?;
    }
    if let Some(rules) = rules {
        let restrict = || {
            thread::set_no_new_privs(true)?;
            rules.enforce(confinement)?;
            // Root keeps its name, but none of its powers; no_new_privs stops `exec` giving them back.
            let none = CapabilitySet::empty();
            thread::set_capabilities(
                None,
                CapabilitySets { effective: none, permitted: none, inheritable: none },
            )?;
            seccomp::restrict(confinement.landlock_abi)
        };
        descriptors.extend(restrict().map_err(failed)?);
    }
    Ok(descriptors)
}
