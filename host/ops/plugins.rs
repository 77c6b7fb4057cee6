//! Packing and installing plugins.

use std::path::Path;

use super::Errand;
use crate::error::{IoContext, Result};
use crate::plugin::{self, Package};

impl Errand {
    /// Adds a manifest to a component, checks the two against the interface, and writes the result.
    pub async fn pack_plugin(
        &self,
        component: &Path,
        manifest: &Path,
        output: &Path,
    ) -> Result<Package> {
        let package = plugin::pack(component, manifest, &self.config.limits)?;
        self.load(&package).await?;
        std::fs::write(output, &package.bytes).cannot_at("write", output)?;
        Ok(package)
    }

    /// Installs the very bytes that `consent` was asked about. Before that, nothing is compiled.
    pub async fn install_plugin(
        &self,
        source: &Path,
        consent: impl FnOnce(&Package) -> Result<()>,
    ) -> Result<Package> {
        let package = Package::read(source, &self.config.limits)?;
        self.catalog.check_names_are_free(&package.manifest)?;
        consent(&package)?;
        self.load(&package).await?;
        let source = std::path::absolute(source).cannot_at("find", source)?;
        self.catalog.install(&package, &source.to_string_lossy())?;
        Ok(package)
    }
}
