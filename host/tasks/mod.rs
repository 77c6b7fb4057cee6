//! What can be done with a stored task: read it, wait for it, cancel it, apply it, export it.

mod artifacts;
mod attach;
pub mod board;
mod cancel;
mod event_summary;
pub mod export;
mod follow;
mod logs;
mod project;
mod screen;
mod work;

pub use attach::Attachment;
pub use event_summary::summarize_event;
pub use export::ExportOptions;
pub use follow::{Follower, Started, TaskResult, Waiting, verdict};
pub use logs::{LOG_POLL, check_has_terminal};
pub use screen::TaskScreen;
