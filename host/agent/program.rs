//! Finds an agent's program, and its version.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use crate::base::text::one_line;
use crate::model::Recipe;

const VERSION_TIME: Duration = Duration::from_secs(10);

/// The user's `PATH` without relative entries, which would find programs in the project.
pub fn search_path() -> Vec<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into());
    std::env::split_paths(&path).filter(|dir| dir.is_absolute()).collect()
}

pub fn locate(recipe: &Recipe) -> Option<PathBuf> {
    let runs = |path: &PathBuf| {
        path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    };
    match recipe.command.first()?.as_str() {
        "{{errand}}" => crate::sys::process::own_program().ok(),
        program => search_path().iter().map(|dir| dir.join(program)).find(runs),
    }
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
    let output = tokio::time::timeout(VERSION_TIME, command.output()).await.ok()?.ok()?;
    Some(one_line(String::from_utf8_lossy(&output.stdout).lines().next()?, 80))
}

/// Starting a Node program only to ask takes seconds.
fn npm_version(program: &Path) -> Option<String> {
    let mut packages =
        program.ancestors().take_while(|folder| folder.iter().any(|name| name == "node_modules"));
    let package = packages.find_map(|folder| std::fs::read(folder.join("package.json")).ok())?;
    Some(serde_json::from_slice::<serde_json::Value>(&package).ok()?["version"].as_str()?.into())
}
