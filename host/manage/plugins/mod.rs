//! Writing, testing, fetching and installing plugins.

mod cases;
mod fetch;
mod install;
mod lock;
mod scaffold;

use std::path::Path;

pub use cases::CaseResult;
pub use install::Offer;
pub use scaffold::{Kind, scaffold};

use crate::app::Errand;
use crate::base::error::{IoContext, Result};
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
}
