//! What tools usually leave in a project, whether or not it says to ignore that.

use std::path::Path;

use bstr::ByteSlice;

const CACHES: &[&str] = &["__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache"];
const PACKAGES: &[&str] = &["node_modules", ".venv"];
/// These can also be folders of source code, so they count only with an environment in them.
const ENVIRONMENTS: &[&str] = &["venv", "env"];
const OUTPUTS: &[&str] = &["build", "dist", "target", "coverage", ".nyc_output"];
const OUTPUT_ENDINGS: &[&str] = &[".egg-info", ".o", ".so", ".a", ".node", ".tsbuildinfo"];

/// The patterns that always count as ignored in the repository at `root`.
pub fn ignore_patterns(root: &Path) -> Vec<String> {
    let environments = environments_in(root).map(|name| format!("/{name}"));
    CACHES.iter().chain(PACKAGES).map(ToString::to_string).chain(environments).collect()
}

/// Returns whether a path of the repository at `root` matches those patterns.
pub fn always_ignored(root: &Path) -> impl Fn(&[u8]) -> bool + use<> {
    let environments: Vec<_> = environments_in(root).collect();
    move |path| {
        let top = path.split_str("/").next().unwrap_or_default();
        is_cache(path)
            || is_in_packages(path)
            || environments.iter().any(|name| name.as_bytes() == top)
    }
}

pub fn is_cache(path: &[u8]) -> bool {
    // Tools keep their caches in hidden folders there.
    leads_through(path, CACHES)
        || path.contains_str("node_modules/.cache")
        || path.contains_str("node_modules/.vite")
}

pub fn is_packages(folder: &[u8]) -> bool {
    is_in_packages(crate::disk::files::split(folder).1)
}

pub fn is_in_packages(path: &[u8]) -> bool {
    leads_through(path, PACKAGES)
}

/// Whether something that git ignores is named as build outputs are.
pub fn is_output(path: &[u8]) -> bool {
    leads_through(path, OUTPUTS) || OUTPUT_ENDINGS.iter().any(|ending| path.ends_with_str(ending))
}

fn leads_through(path: &[u8], names: &[&str]) -> bool {
    path.split_str("/").any(|name| names.iter().any(|known| known.as_bytes() == name))
}

fn environments_in(root: &Path) -> impl Iterator<Item = &'static str> {
    ENVIRONMENTS.iter().copied().filter(|name| root.join(name).join("pyvenv.cfg").is_file())
}
