//! Finds an agent's program, and its version.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use crate::base::logging::OrLog;
use crate::base::text::one_line;
use crate::model::Recipe;

const VERSION_TIME: Duration = Duration::from_secs(10);

/// The user's `PATH` without relative entries, which would find programs in the project.
pub fn search_path() -> Vec<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into());
    std::env::split_paths(&path).filter(|dir| dir.is_absolute()).collect()
}

/// [`search_path`] as the value of a `PATH` variable.
pub fn joined_search_path() -> OsString {
    std::env::join_paths(search_path()).unwrap_or_default()
}

pub fn locate(recipe: &Recipe) -> Option<PathBuf> {
    locate_program(recipe.command.first()?)
}

pub fn locate_program(program: &str) -> Option<PathBuf> {
    if program == "{{errand}}" {
        return crate::sys::process::own_program().ok();
    }
    let mut found = which::which_in_global(program, Some(joined_search_path())).ok()?;
    // An empty search path stands for the current folder.
    found.find(|path| path.is_absolute())
}

/// Unknown for the user's own commands, which may not take `--version`.
pub async fn version(recipe: &Recipe) -> Option<String> {
    if recipe.install.is_none() {
        return recipe.placeholders.then(|| env!("CARGO_PKG_VERSION").into());
    }
    let program = locate(recipe)?.canonicalize().ok()?;
    if let Some(version) = npm_version(&program) {
        return Some(version);
    }
    let scratch_home = tempfile::tempdir().ok()?;
    let mut command = tokio::process::Command::new(program);
    command
        .arg("--version")
        .env("HOME", scratch_home.path())
        .current_dir("/")
        .stdin(Stdio::null())
        .kill_on_drop(true);
    let action = format!("ask {} for its version", recipe.name);
    let finished = tokio::time::timeout(VERSION_TIME, command.output()).await.or_log(&action)?;
    let output = finished.or_log(&action)?;
    Some(one_line(String::from_utf8_lossy(&output.stdout).lines().next()?, 80))
}

/// Starting a Node program only to ask takes seconds.
fn npm_version(program: &Path) -> Option<String> {
    let mut packages =
        program.ancestors().take_while(|folder| folder.iter().any(|name| name == "node_modules"));
    let package = packages.find_map(|folder| std::fs::read(folder.join("package.json")).ok())?;
    let package: serde_json::Value = serde_json::from_slice(&package).ok()?;
    package["version"].as_str().map(String::from)
}
