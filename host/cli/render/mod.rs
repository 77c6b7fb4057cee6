//! How things look to a person.

pub mod card;
pub mod data;
pub mod plugin;
pub mod task;

use std::time::Duration;

use jiff::Timestamp;

pub fn size(bytes: u64) -> String {
    indicatif::HumanBytes(bytes).to_string()
}

/// The time between two moments, to the precision that a person wants.
pub fn span(from: Timestamp, to: Timestamp) -> String {
    let span: Duration = to.duration_since(from).try_into().unwrap_or_default();
    match span.as_secs() {
        0..10 => format!("{:.1}s", span.as_secs_f64()),
        seconds @ 10..120 => format!("{seconds}s"),
        seconds @ 120..7200 => format!("{}m", seconds / 60),
        seconds @ 7200..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}
