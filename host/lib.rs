//! errand hands focused jobs to AI agents and stores what they return.
//!
//! `docs/architecture.md` shows how these modules fit together. The library is the inside of the
//! `errand` program, not a stable interface.

mod a2a;
mod agent;
pub mod cli;
pub mod config;
mod confine;
mod duration;
pub mod error;
mod fifo;
mod files;
mod git;
mod hidden;
pub mod home;
mod http;
pub mod model;
pub mod ops;
pub mod plugin;
mod private;
mod process;
mod run;
mod schema;
mod secrets;
mod serve;
mod store;
mod text;
mod workspace;
