//! Plumbing that knows nothing of tasks: errors, logging, text, secrets and schemas.

pub mod cancel;
pub mod duration;
pub mod error;
pub mod logging;
pub mod schema;
pub mod secrets;
pub mod text;
