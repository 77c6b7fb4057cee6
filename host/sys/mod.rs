//! The system calls that only Linux has, apart from confinement. A port starts here and in `confine`.

pub mod fifo;
pub mod no_replace;
pub mod nofollow;
pub mod process;
pub mod reaper;
