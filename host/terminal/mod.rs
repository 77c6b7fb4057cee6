//! A run's terminal: the PTY, its log on disk, and the keys and commands that viewers send to it.

pub mod control;
pub mod log;
pub mod plain;
pub mod pty;
