//! The views that take the whole terminal.

pub mod attach;
pub mod board;
mod console;
mod editor;
mod keys;
mod paint;

pub use console::{Console, is_possible};
