//! What this machine can enforce.

use serde::Serialize;

use super::has_namespaces;

/// The newest that errand uses.
const KNOWN_ABI: i32 = 9;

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
    pub const NAMESPACE_FIX: &str = "allow user namespaces \
        (sysctl user.max_user_namespaces above 0; \
        on Ubuntu also kernel.apparmor_restrict_unprivileged_userns=0; \
        in Docker, a seccomp profile that allows unshare)";

    pub fn examine() -> Self {
        let landlock_abi = landlock_abi();
        let namespace_error = has_namespaces().err();
        let confines_files = landlock_abi > 0;
        Self {
            landlock_abi,
            confines_files,
            confines_network: confines_files && namespace_error.is_none(),
            namespace_error,
        }
    }
}
