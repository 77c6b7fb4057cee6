//! What can be done with a stored task: read it, wait for it, cancel it, apply it, export it.

mod apply;
mod artifacts;
mod attach;
mod cancel;
mod diff;
mod event_summary;
pub mod export;
mod follow;
mod logs;
mod project;
mod read;
mod screen;
mod served;
mod usage;
mod wait;

pub use apply::{ApplyTo, being_applied};
pub use attach::Attachment;
pub use cancel::RemoteCancel;
pub use diff::Diff;
pub use event_summary::summarize_event;
pub use export::ExportOptions;
pub use follow::Follower;
pub use logs::{LOG_POLL, check_has_terminal};
pub use screen::TaskScreen;
pub use wait::Waiting;
