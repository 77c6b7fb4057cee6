//! Which project files a plugin may read. Pure policy: nothing here touches the disk.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use globset::GlobSet;

use crate::base::error::{Code, Result};
use crate::disk::hidden::{Hidden, may_hold_secrets};
use crate::plugin::declared::path::glob;

pub struct Grants {
    reads: Vec<String>,
    /// Compiled on first use, since most briefs read nothing.
    globs: OnceLock<GlobSet>,
    /// errand's own folders, where they lie inside the project.
    state: Vec<PathBuf>,
    hidden: Hidden,
}

impl Grants {
    pub fn new(reads: &[String], root: &Path, state_folders: &[PathBuf], hidden: Hidden) -> Self {
        let state = state_folders.iter().filter_map(|folder| folder.strip_prefix(root).ok());
        Self {
            reads: reads.into(),
            globs: OnceLock::new(),
            state: state.map(Into::into).collect(),
            hidden,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.reads.is_empty()
    }

    pub fn covers(&self, path: &str) -> bool {
        let compile = || GlobSet::new(self.reads.iter().filter_map(|read| glob(read).ok()));
        self.reads.iter().any(|read| read == "**")
            || self.globs.get_or_init(|| compile().unwrap_or_default()).is_match(path)
    }

    /// Whether the path stays shut whatever the globs say.
    pub fn is_closed(&self, path: &str) -> bool {
        may_hold_secrets(path)
            || self.hidden.covers(path, false)
            || self.state.iter().any(|folder| Path::new(path).starts_with(folder))
    }

    pub fn check(&self, path: &str) -> Result<()> {
        if self.is_closed(path) {
            Err(Code::Denied.error(format!("{path} may hold secrets, so no plugin can read it")))
        } else if !self.covers(path) {
            Err(Code::Denied.error(format!("{path} is outside the granted reads {:?}", self.reads)))
        } else {
            Ok(())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn grants(read: &str) -> Grants {
        Grants::new(
            &[read.into()],
            Path::new("/p"),
            &["/p/state".into(), "/elsewhere".into()],
            Hidden::new(&["private/".into()]).unwrap(),
        )
    }

    #[test]
    fn secrets_stay_closed_under_any_glob() {
        for path in [
            ".env",
            "a/.ENV.local",
            ".git/config",
            "k/server.pem",
            "id_rsa",
            "state/x.db",
            "a/private/b",
        ] {
            assert!(grants("**").check(path).is_err(), "{path}");
        }
        for path in ["src/env.rs", ".gitignore", "statement.md", "keys.rs"] {
            assert!(grants("**").check(path).is_ok(), "{path}");
        }
    }

    #[test]
    fn a_star_stays_in_its_folder() {
        assert!(grants("docs/*.md").covers("docs/a.md"));
        assert!(!grants("docs/*.md").covers("docs/deep/a.md"));
    }
}
