//! The variables that would lead a command to the user's tree, where its workspace lies elsewhere.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use super::policy::{self, Env};
use crate::agent;
use crate::workspace::Workspace;

/// Those that commands inherit, and that can hold a path.
const WITH_PATHS: &[&str] = &[
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "PKG_CONFIG_PATH",
    "CMAKE_PREFIX_PATH",
    "CC",
    "CXX",
    "CFLAGS",
    "CXXFLAGS",
    "CPPFLAGS",
    "LDFLAGS",
    "CGO_*",
    "RUSTFLAGS",
];

/// Their values for `workspace`. `channel` is the folder that comes first on `PATH`.
pub fn of(workspace: &Workspace, channel: &Path) -> Env {
    let Some(relocation) = workspace.relocation() else { return Env::new() };
    let joined = |paths: Vec<PathBuf>| std::env::join_paths(paths).unwrap_or_default();
    let programs = joined([vec![channel.into()], agent::search_path()].concat());
    let mut modules = Vec::new();
    if let Some(users) = std::env::var_os("PYTHONPATH") {
        modules.extend(std::env::split_paths(&users));
    }
    modules.extend(workspace.imported_from_outside());

    let mut variables = policy::inherited(WITH_PATHS);
    variables.push(("PATH".into(), programs.clone()));
    variables.push(("ERRAND_PATH".into(), programs));
    variables.push(("PYTHONPATH".into(), joined(modules)));
    let repointed = variables.into_iter().filter_map(|(name, value)| {
        Some((name, OsString::from_vec(relocation.in_text(value.as_encoded_bytes())?)))
    });
    repointed.collect()
}
