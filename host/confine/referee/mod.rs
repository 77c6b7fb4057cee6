//! The supervisor rules on the system calls that neither Landlock nor a namespace holds here.
//!
//! A caller's other threads can change its memory and its descriptors at any time. So a call may
//! only proceed if that is safe whatever they then hold. Any other is made here, on a copy.

mod call;
mod devices;
mod listeners;
mod made_sockets;
mod signals;
mod sockets;
pub mod system_v;

use std::collections::HashMap;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use call::{Answer, Call};
use devices::Devices;
use serde::{Deserialize, Serialize};
use sockets::Sockets;

use super::Confinement;

/// What the supervisor is able to do for a command.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
pub enum Referee {
    /// What it would have ruled on is refused outright.
    #[default]
    Absent,
    /// It sees a call's numbers, and nothing that they point to.
    SignalsOnly,
    /// It cannot copy a command's sockets, as in Docker. So it makes them, and keeps a copy.
    MakesSockets,
    TakesSockets,
}

/// Answers on a thread of its own, until the last confined process has gone. `ports` has the port
/// that is really listened on for each of the confinement's.
pub fn start(listener: OwnedFd, confinement: &Confinement, ports: HashMap<u16, u16>) {
    let mut sockets = Sockets::new(confinement, ports);
    let mut devices = Devices::new(confinement);
    call::wake_at_once(&listener);
    let mut objects = system_v::Objects::default();
    let listener = Arc::new(listener);
    std::thread::spawn(move || {
        while let Some(call) = Call::next(&listener) {
            let ruling = match call.number() {
                libc::SYS_socket => sockets.create(&call),
                libc::SYS_bind => Ok(sockets.prepare_to_bind()),
                libc::SYS_listen => sockets.listen(&call),
                libc::SYS_connect => sockets.connect(&call),
                number if super::seccomp::SIGNALLING.contains(&number) => signals::rule(&call),
                _ => objects.rule(&call).unwrap_or_else(|| devices.rule(&call)),
            };
            call.answer(ruling.unwrap_or_else(Answer::Fail));
        }
    });
}
