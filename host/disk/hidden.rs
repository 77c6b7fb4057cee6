//! Which of a project's files neither a plugin nor an agent gets to see.

use bstr::ByteSlice;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::base::error::{Code, Result};

const SECRET_NAMES: &[&str] = &[
    ".git",
    ".git-credentials",
    ".ssh",
    ".gnupg",
    ".aws",
    ".kube",
    ".netrc",
    ".npmrc",
    ".pypirc",
    ".pgpass",
    "credentials.json",
    ".credentials.json",
    "credentials.toml",
    "settings.local.json",
];
const SECRET_STARTS: &[&str] = &["id_rsa", "id_dsa", "id_ecdsa", "id_ed25519"];
const SECRET_ENDINGS: &[&str] =
    &[".env", ".pem", ".key", ".p8", ".p12", ".pfx", ".ppk", ".jks", ".keystore", ".kdbx"];

/// Whether the name of a file, or of a folder that leads to it, suggests a secret.
pub fn may_hold_secrets(path: impl AsRef<[u8]>) -> bool {
    path.as_ref().to_str_lossy().to_lowercase().split('/').any(|name| {
        is_env_file(name)
            || SECRET_NAMES.contains(&name)
            || SECRET_STARTS.iter().any(|start| name.starts_with(start))
            || SECRET_ENDINGS.iter().any(|ending| name.ends_with(ending))
    })
}

/// A file of environment variables. A template for one holds no secret.
pub fn is_env_file(name: &str) -> bool {
    name.starts_with(".env")
        && ![".example", ".sample", ".template"].iter().any(|ending| name.ends_with(ending))
}

/// The `hide` patterns of a project's `errand.toml`, which read as lines of `.gitignore` do.
#[derive(Clone, Default)]
pub struct Hidden(Option<Gitignore>);

impl Hidden {
    pub fn new(patterns: &[String]) -> Result<Self> {
        if patterns.is_empty() {
            return Ok(Self(None));
        }
        let invalid = |error: ignore::Error| Code::Config.error("errand.toml: hide").because(error);
        let mut builder = GitignoreBuilder::new("");
        for pattern in patterns {
            builder.add_line(None, pattern).map_err(invalid)?;
        }
        Ok(Self(Some(builder.build().map_err(invalid)?)))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// `path` is relative to the project.
    pub fn covers(&self, path: impl AsRef<[u8]>, is_folder: bool) -> bool {
        let Some(patterns) = &self.0 else { return false };
        let path = path.as_ref().to_path_lossy();
        path.is_relative() && patterns.matched_path_or_any_parents(path, is_folder).is_ignore()
    }
}
