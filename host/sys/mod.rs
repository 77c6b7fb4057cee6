//! The system calls that only Linux has, apart from confinement. A port starts here and in `confine`.

pub mod fifo;
pub mod process;
pub mod reaper;
