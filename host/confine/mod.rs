//! What the kernel holds an agent to. All of it is particular to Linux.
//!
//! Landlock limits files, and seccomp stands in for what an older Landlock lacks. Where namespaces
//! can be made, everything else is also mounted read-only and the network is only loopback.

mod enter;
mod files;
mod handoff;
mod machine;
mod mounts;
mod namespaces;
mod proxy;
mod script;
mod seccomp;
mod signals;
pub mod stores;
pub mod toolchains;

use std::path::PathBuf;

pub use enter::enter;
pub use handoff::{Entered, Handoff};
pub use machine::{Machine, landlock_abi};
pub use mounts::Mount;
pub use namespaces::has_namespaces;
pub use proxy::Proxy;
pub use script::run_script;
use serde::{Deserialize, Serialize};
pub use signals::referee_signals;

/// Where the proxy listens, inside the run's own network.
pub const PROXY_PORT: u16 = 13128;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Confinement {
    /// Zero confines nothing, and leaves only the mounts.
    pub landlock_abi: i32,
    pub readable: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
    /// Shut, even below something readable.
    pub closed: Vec<PathBuf>,
    pub namespaces: bool,
    /// With namespaces. What a writable one shows is granted.
    pub mounts: Vec<Mount>,
    /// With namespaces, the loopback ports that lead to the supervisor, and so all the network that
    /// there is. `None` leaves the network open.
    pub ports: Option<Vec<u16>>,
}

/// Whether namespaces can be made, and if not, why. It is found out once.
pub fn namespaces() -> &'static Result<(), String> {
    static FOUND: std::sync::OnceLock<Result<(), String>> = std::sync::OnceLock::new();
    FOUND.get_or_init(has_namespaces)
}
