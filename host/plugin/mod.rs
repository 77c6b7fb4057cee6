//! The plugin host, and the only wasmtime and cap-std in errand.

mod bindings;
mod brief;
mod cache;
mod catalog;
mod clock;
mod component;
mod export;
mod failure;
mod fields;
mod grants;
mod guest;
mod installed;
mod manifest;
mod package;
mod path;
mod plan;
mod repository;
mod runtime;
mod source;
mod staging;
mod task_file;
mod workspace;

pub use brief::{BriefRequest, Built, Resolved};
pub use catalog::{Catalog, Definition, Exporter, Plugin};
pub use component::pack;
pub use export::{ExportPart, ExportRequest, Exported};
pub use fields::Fields;
pub use installed::Installed;
pub use manifest::{ExporterSpec, Manifest, TaskSpec};
pub use package::{Package, digest};
pub use path::PluginPath;
pub use plan::{MAX_TITLE_CHARS, Plan};
pub use runtime::{Busy, Loaded, Runtime};
pub use source::{Place, Source, is_plugin_name};
