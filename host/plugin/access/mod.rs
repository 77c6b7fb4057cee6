//! What a running plugin may read and write. These rules know nothing of WASM.

pub mod grants;
pub mod project_reader;
pub mod repository;
pub mod resolved;
pub mod staging;
