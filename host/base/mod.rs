//! Plumbing that knows nothing of tasks: errors, logging, text, secrets, schemas and HTTP.

pub mod duration;
pub mod error;
pub mod http;
pub mod logging;
pub mod schema;
pub mod secrets;
pub mod text;
