//! End-to-end tests: the real binary, real git, real PTYs and real components.

mod a2a_access;
mod a2a_streams;
mod a2a_tasks;
mod agents;
mod artifacts;
mod attach;
mod authority;
mod board;
mod cli;
mod confinement;
mod endings;
mod exporters;
mod faults;
mod fix_ci;
mod installing;
mod limits;
mod payload;
mod queue;
mod reports;
mod review;
mod sandbox;
mod serving;
mod support;
mod task_files;
mod tasks;
mod watching;
