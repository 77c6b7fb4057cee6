//! Files: where errand keeps its own, and how it looks at a project's.

pub mod copy;
pub mod files;
pub mod hidden;
pub mod home;
pub mod private;
pub mod process_lock;
pub mod relocation;
