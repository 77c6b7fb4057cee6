//! The clock that the kernel stamps files with, which runs a few milliseconds behind the exact one.

use rustix::time::{ClockId, clock_gettime};

/// Seconds and nanoseconds since 1970.
pub fn now() -> (i64, i64) {
    let now = clock_gettime(ClockId::RealtimeCoarse);
    (now.tv_sec, now.tv_nsec)
}
