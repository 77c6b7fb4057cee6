//! What the built-in exporters share: what a report says, apart from how a format writes it.

mod facts;
pub mod file;
mod findings;
mod item;
mod limits;
mod names;
mod summary;
pub mod text;
mod timeline;
mod writer;

pub use facts::{Fact, Shown, facts};
pub use findings::{Finding, Severity, findings, findings_if_any};
pub use item::{Form, Item, items};
pub use limits::{Limit, Limits};
pub use names::Names;
pub use summary::{Passage, PassageKind, Summary};
pub use timeline::{Event, Timeline};
pub use writer::Writer;
