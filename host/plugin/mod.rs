//! The plugin host, and the only wasmtime and cap-std in errand.

mod bindings;
mod brief;
mod cache;
mod catalog;
mod clock;
mod component;
mod export;
mod failure;
mod grants;
mod guest;
mod installed;
mod manifest;
mod path;
mod plan;
mod repository;
mod runtime;
mod staging;
mod workspace;

pub use brief::{BriefRequest, Built, Resolved};
pub use catalog::{Catalog, Definition, Exporter, Plugin};
pub use component::{Package, pack};
pub use export::{ExportPart, ExportRequest};
pub use grants::may_hold_secrets;
pub use installed::Installed;
pub use manifest::{ExporterSpec, Fields, Manifest, TaskSpec};
pub use plan::{MAX_TITLE_CHARS, Plan};
pub use runtime::{Loaded, Runtime};
