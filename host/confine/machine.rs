//! What this machine can enforce.

use std::path::Path;
use std::process::Stdio;

use serde::Serialize;

use super::{Confinement, Entered, Handoff};

/// The newest that errand uses.
const KNOWN_ABI: i32 = 9;

/// Zero if there is no Landlock. `ERRAND_LANDLOCK_ABI` lowers it, to try an older kernel's behaviour.
pub fn landlock_abi() -> i32 {
    const VERSION_FLAG: u32 = 1;
    // SAFETY: with this flag the call reads no memory.
    let abi =
        unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0, 0, VERSION_FLAG) } as i32;
    let cap = std::env::var("ERRAND_LANDLOCK_ABI").ok().and_then(|cap| cap.parse().ok());
    abi.min(cap.unwrap_or(KNOWN_ABI)).clamp(0, KNOWN_ABI)
}

/// Tries to make them, since no setting tells for certain. An error says why not.
pub fn has_namespaces() -> Result<(), String> {
    let confinement =
        Confinement { namespaces: true, ports: Some(Vec::new()), ..Confinement::default() };
    let probe = || {
        let handoff = Handoff::new(&[], Path::new("/"), Some(&confinement))?;
        let mut child = handoff
            .command()?
            .stdin(Stdio::null())
            .spawn()
            .map_err(|error| crate::error::Code::Io.error(error.to_string()))?;
        let entered = handoff.finish();
        let _ = child.wait();
        entered
    };
    match probe() {
        Ok(Entered::Yes(_)) => Ok(()),
        Ok(Entered::NoNamespaces(why)) => Err(why),
        Err(error) => Err(error.message),
    }
}

#[derive(Serialize)]
pub struct Machine {
    pub landlock_abi: i32,
    pub confines_files: bool,
    pub confines_network: bool,
    /// Why namespaces cannot be made, if they cannot.
    pub namespace_error: Option<String>,
}

impl Machine {
    pub const LANDLOCK_FIX: &str = "use Linux 5.13 or later with `landlock` in its lsm= list";
    pub const NAMESPACE_FIX: &str = "allow user namespaces (sysctl user.max_user_namespaces above 0; on Ubuntu \
        also kernel.apparmor_restrict_unprivileged_userns=0; in Docker, a seccomp profile that allows unshare)";

    pub fn examine() -> Self {
        let (landlock_abi, namespace_error) = (landlock_abi(), has_namespaces().err());
        let confines_files = landlock_abi > 0;
        Self {
            landlock_abi,
            confines_files,
            confines_network: confines_files && namespace_error.is_none(),
            namespace_error,
        }
    }
}
