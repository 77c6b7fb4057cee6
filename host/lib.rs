//! errand hands focused jobs to AI agents and stores what they return.
//!
//! `docs/architecture.md` shows how these modules fit together. The library is the inside of the
//! `errand` program, not a stable interface.

mod a2a;
mod agent;
pub mod app;
mod background;
pub mod base;
mod board;
mod brief;
pub mod cli;
pub mod config;
mod confine;
pub mod disk;
mod gateway;
mod git;
mod http;
mod manage;
pub mod model;
pub mod plugin;
mod queue;
mod remote;
mod report;
mod run;
mod serve;
mod store;
mod submit;
mod sys;
mod tasks;
mod terminal;
mod view;
mod workspace;
