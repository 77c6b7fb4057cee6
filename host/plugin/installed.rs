//! The plugins that the user agreed to run: an index, and each one's bytes under its digest.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::manifest::Manifest;
use super::package::Package;
use super::source::Source;
use crate::base::error::{Code, IoContext, Result};
use crate::disk::private;

const INDEX: &str = "index.json";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Installed {
    pub manifest: Manifest,
    pub digest: String,
    #[serde(flatten)]
    pub source: Source,
    /// Installed with `--sha256`, so an update needs a new one.
    pub pinned: bool,
    pub installed_at: Timestamp,
}

impl Installed {
    pub(super) fn read_all(dir: &Path) -> Result<Vec<Self>> {
        let path = dir.join(INDEX);
        let index = match std::fs::read(&path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(Vec::new()),
            index => index.cannot_at("read", &path)?,
        };
        serde_json::from_slice(&index).map_err(|error| {
            Code::Store
                .error(format!("{} is damaged: {error}", path.display()))
                .hint("delete it, then install your plugins again")
        })
    }

    /// Changes the index under a lock, then deletes the files that it no longer names.
    pub(super) fn edit(
        dir: &Path,
        change: impl FnOnce(&mut Vec<Self>) -> Result<()>,
    ) -> Result<()> {
        private::create_dir(dir)?;
        let _lock = private::lock_dir(dir)?;
        let mut index = Self::read_all(dir)?;
        let before: Vec<_> = index.iter().map(|plugin| plugin.digest.clone()).collect();
        change(&mut index)?;
        index.sort_by(|a, b| a.manifest.name.cmp(&b.manifest.name));
        private::replace(&dir.join(INDEX), serde_json::json!(index).to_string().as_bytes())?;
        for digest in
            before.iter().filter(|digest| index.iter().all(|kept| kept.digest != **digest))
        {
            let _ = std::fs::remove_file(file(dir, digest));
        }
        Ok(())
    }

    pub(super) fn save(
        dir: &Path,
        package: &Package,
        source: &Source,
        pinned: bool,
    ) -> Result<Self> {
        private::replace(&file(dir, &package.digest), &package.bytes)?;
        let (manifest, digest) = (package.manifest.clone(), package.digest.clone());
        Ok(Self {
            manifest,
            digest,
            source: source.clone(),
            pinned,
            installed_at: Timestamp::now(),
        })
    }

    /// The very bytes and manifest that the user agreed to, or an error.
    pub(super) fn package(&self, dir: &Path) -> Result<Package> {
        let bytes = std::fs::read(file(dir, &self.digest)).ok();
        let package =
            bytes.and_then(|bytes| Package::trusted(bytes.into(), self.source.file()).ok());
        let intact =
            |package: &Package| package.digest == self.digest && package.manifest == self.manifest;
        package.filter(intact).ok_or_else(|| {
            Code::Denied
                .error(format!(
                    "plugin {} changed after it was installed, so it will not run",
                    self.manifest.name
                ))
                .hint(format!("`errand plugin update {}` fetches it again", self.manifest.name))
        })
    }
}

fn file(dir: &Path, digest: &str) -> PathBuf {
    dir.join(digest)
}
