//! The plugins that the user agreed to run: an index, and each one's bytes under its digest.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::declared::manifest::Manifest;
use super::declared::package::Package;
use super::source::Source;
use crate::base::error::{Code, IoContext, Result};
use crate::base::logging::OrLog;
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
                .error(format!("{} is damaged", path.display()))
                .because(error)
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
        for digest in before {
            if index.iter().all(|kept| kept.digest != digest) {
                std::fs::remove_file(file(dir, &digest)).or_log("remove a plugin's file");
            }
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
        Ok(Self {
            manifest: package.manifest.clone(),
            digest: package.digest.clone(),
            source: source.clone(),
            pinned,
            installed_at: Timestamp::now(),
        })
    }

    /// The very bytes and manifest that the user agreed to, or an error.
    pub(super) fn package(&self, dir: &Path) -> Result<Package> {
        let name = &self.manifest.name;
        let changed = || {
            Code::Denied
                .error(format!("plugin {name} changed after it was installed, so it will not run"))
                .hint(format!("`errand plugin update {name}` fetches it again"))
        };
        let bytes =
            std::fs::read(file(dir, &self.digest)).map_err(|error| changed().because(error))?;
        let package = Package::trusted(bytes.into(), self.source.file())
            .map_err(|error| changed().because(error))?;
        if package.digest != self.digest || package.manifest != self.manifest {
            return Err(changed());
        }
        Ok(package)
    }
}

fn file(dir: &Path, digest: &str) -> PathBuf {
    dir.join(digest)
}
