//! What a plugin's file says about itself. All of it is read and checked without running the
//! plugin.

mod component;
pub mod fields;
pub mod manifest;
pub mod package;
pub mod path;
pub mod plan;
mod task_file;
pub mod task_spec;
