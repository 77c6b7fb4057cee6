//! The WASM host: it compiles a plugin, calls it, and answers the calls that it makes.
//!
//! `runtime` makes a `Loaded` plugin. Each call of that gets a new `Guest`, which holds a
//! `BriefState` or an `ExportState`. The `*_imports` files answer the plugin from that state.

mod bindings;
mod brief_imports;
pub mod brief_state;
mod cache;
mod clock;
mod export_imports;
pub mod export_state;
mod failure;
mod guest;
pub mod loaded;
pub mod runtime;
