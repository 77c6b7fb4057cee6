//! End-to-end tests: the real binary, real git, real PTYs and real components.

mod agents;
mod artifacts;
mod cli;
mod endings;
mod limits;
mod payload;
mod reports;
mod review;
mod sandbox;
mod support;
mod tasks;
mod watching;
