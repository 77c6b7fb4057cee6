//! The helper: confines itself, then becomes the command. It must have only one thread.

use std::io;
use std::os::fd::{OwnedFd, RawFd};
use std::os::unix::process::CommandExt;

use rustix::process::{Signal, set_parent_process_death_signal};
use rustix::thread::{self, CapabilitySet, CapabilitySets};

use super::handoff::{FAILED, NO_NAMESPACES, Order, Parent, READY};
use super::{Confinement, files, namespaces, seccomp};
use crate::error::{IoContext, Result};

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
    let mut descriptors = Vec::new();
    if confinement.namespaces {
        descriptors =
            namespaces::enter(confinement).map_err(|error| (NO_NAMESPACES, error.message))?;
    }
    if confinement.landlock_abi > 0 {
        let mut restrict = || {
            thread::set_no_new_privs(true)?;
            files::restrict(confinement)?;
            // Root keeps its name, but none of its powers; no_new_privs stops `exec` giving them back.
            let none = CapabilitySet::empty();
            thread::set_capabilities(
                None,
                CapabilitySets { effective: none, permitted: none, inheritable: none },
            )?;
            descriptors.extend(seccomp::restrict(confinement.landlock_abi)?);
            io::Result::Ok(())
        };
        restrict().map_err(|error| (FAILED, format!("cannot confine it: {error}")))?;
    }
    Ok(descriptors)
}
