//! What tells one start of the machine from the next.

/// Changes at every restart. It is empty if the kernel does not say.
pub fn id() -> Vec<u8> {
    std::fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default()
}
