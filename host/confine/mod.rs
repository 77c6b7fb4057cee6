//! What the kernel holds an agent to. All of it is particular to Linux.
//!
//! Landlock limits files. Where namespaces can be made, everything else is also mounted read-only,
//! and a command has a network and a process list of its own. For what an older Landlock or a
//! machine without namespaces lacks, seccomp refuses a call or has the `referee` rule on it.

mod enter;
mod files;
mod filter;
mod handoff;
mod machine;
mod mounts;
mod namespaces;
pub mod probe;
mod process_list;
mod proxy;
mod referee;
mod script;
mod seccomp;
pub mod stores;
pub mod toolchains;
mod watch;

use std::path::PathBuf;

pub use enter::enter;
pub use handoff::{Entered, Handoff};
pub use machine::{Needs, check_can_confine, has_sockets, landlock_abi, namespace_fix, referee};
pub use mounts::Mount;
pub use proxy::Proxy;
pub use referee::Referee;
pub use script::run_script;
use serde::{Deserialize, Serialize};
pub use watch::Watch;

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
    /// The loopback ports that lead to the supervisor, and so all the network that there is.
    /// `None` leaves the network open.
    pub ports: Option<Vec<u16>>,
    pub referee: Referee,
    pub max_processes: Option<u32>,
}

impl Confinement {
    fn has_own_network(&self) -> bool {
        self.ports.is_some() && self.namespaces
    }

    /// It is on the machine's network, and must reach none of it.
    fn has_network_by_seccomp(&self) -> bool {
        self.ports.is_some() && !self.namespaces
    }
}

/// Whether namespaces can be made, and if not, why. It is found out once.
pub fn namespaces() -> &'static Result<(), String> {
    static FOUND: std::sync::OnceLock<Result<(), String>> = std::sync::OnceLock::new();
    FOUND.get_or_init(namespaces::has_namespaces)
}
