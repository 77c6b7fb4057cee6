//! The system calls that only Linux has, apart from confinement. A port starts here and in `confine`.

pub mod arrivals;
pub mod boot;
pub mod byte_lock;
pub mod fifo;
pub mod file_clock;
pub mod listeners;
pub mod no_follow;
pub mod no_replace;
pub mod overlay;
pub mod process;
pub mod reaper;
pub mod spawn;
