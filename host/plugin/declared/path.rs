//! The paths and globs that a plugin may name.

use globset::{Glob, GlobBuilder};

use crate::base::error::{Code, Result};
use crate::base::text::one_line;

const MAX_PATH_BYTES: usize = 4096;
const MAX_GLOB_BYTES: usize = 512;

/// Relative and `/`-separated, with no empty, `.` or `..` name, and no `\`, `:` or control.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PluginPath(String);

impl PluginPath {
    pub fn new(path: &str) -> Result<Self> {
        let valid = path.len() <= MAX_PATH_BYTES
            && !path.contains(|c: char| c.is_control() || c == '\\' || c == ':')
            && has_only_plain_names(path);
        if valid {
            return Ok(Self(path.into()));
        }
        let path = one_line(path, 200);
        Err(Code::Denied.error(format!("{path:?} is not a plain relative path")))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The folders on the way, and the last name.
    pub fn split(&self) -> (impl Iterator<Item = &str>, &str) {
        let (folders, name) = self.0.rsplit_once('/').unwrap_or(("", &self.0));
        (folders.split_terminator('/'), name)
    }
}

impl std::fmt::Display for PluginPath {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

/// `*` stays within one folder, and `**` crosses folders.
pub fn glob(pattern: &str) -> Result<Glob> {
    let invalid =
        |why: String| Code::InvalidInput.error(format!("{why}; a glob looks like docs/**/*.md"));
    if pattern.len() > MAX_GLOB_BYTES || !has_only_plain_names(pattern) {
        return Err(invalid(format!("{:?} is not a relative glob", one_line(pattern, 80))));
    }
    let built = GlobBuilder::new(pattern).literal_separator(true).build();
    built.map_err(|error| invalid(error.to_string()))
}

fn has_only_plain_names(path: &str) -> bool {
    path.split('/').all(|name| !matches!(name, "" | "." | ".."))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_relative_paths_pass() {
        for path in ["", "/etc", "a/", "a//b", "./a", "a/../b", "..", "a\\b", "C:a", "a\0", "a\n"] {
            assert!(PluginPath::new(path).is_err(), "{path:?}");
        }
        assert!(PluginPath::new("docs/a b..md").is_ok());
    }
}
