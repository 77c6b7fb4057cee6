//! Plugins: what they declare, which are installed, what they may touch, and the host that runs
//! them.
//!
//! `wasm` uses `access`, and both use `declared`. Nothing leads back.

mod access;
mod catalog;
mod declared;
mod installed;
mod limit;
mod source;
mod wasm;

pub use access::resolved::Resolved;
pub use catalog::{Catalog, Definition, Exporter, Plugin};
pub use declared::fields::Fields;
pub use declared::manifest::{ExporterSpec, Manifest};
pub use declared::package::{Package, digest, pack};
pub use declared::path::PluginPath;
pub use declared::plan::{MAX_TITLE_CHARS, Plan};
pub use declared::task_spec::TaskSpec;
pub use installed::Installed;
pub use source::{Place, Source, is_plugin_name};
pub use wasm::brief_state::{BriefRequest, Built};
pub use wasm::export_state::{ExportPart, ExportRequest, Exported};
pub use wasm::loaded::Loaded;
pub use wasm::runtime::{Busy, Runtime};
