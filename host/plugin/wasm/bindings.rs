//! The host's side of `wit/plugin.wit`.

wasmtime::component::bindgen!({
    path: "wit",
    world: "plugin",
    // Calls that can take long are async, so that the deadline can cut them short.
    imports: {
        "errand:plugin/workspace.find": async | trappable,
        "errand:plugin/repository.compare": async | trappable,
        "errand:plugin/repository.commits": async | trappable,
        "errand:plugin/artifacts.[method]sink.copy": async | trappable,
        default: trappable,
    },
    exports: { default: async },
    with: {
        "errand:plugin/types.source": crate::store::Content,
        "errand:plugin/repository.comparison": crate::plugin::access::repository::Comparison,
        "errand:plugin/artifacts.sink": crate::plugin::access::staging::Sink,
    },
});

pub use errand::plugin::{artifacts, launch, log, repository, types, workspace};
pub use exports::errand::plugin::{brief_builder, exporter};

/// The outer error stops the plugin; the inner one is its to handle.
pub type Answer<T> = wasmtime::Result<Result<T, types::Failure>>;
