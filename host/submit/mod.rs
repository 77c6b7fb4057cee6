//! The one way that work reaches an agent.

mod batch;
pub mod launch;
mod message;
mod payload;
mod retry;
mod start;

pub use launch::{BRIEF_MARK, Prepared, RunRequest};
pub use message::{MessageRequest, PartInput, as_text};
pub use payload::PayloadInput;
pub use start::Submission;

pub use crate::tasks::Started;
