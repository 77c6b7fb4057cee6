//! From a source to an offer, and with the user's consent, to an installed plugin.

use crate::app::Errand;
use crate::base::error::{Code, Result};
use crate::plugin::{Installed, Package, Source};

/// A plugin that has been fetched and checked, and has neither run nor been compiled.
pub struct Offer {
    pub package: Package,
    pub source: Source,
    pub pinned: bool,
    /// The installed plugin that it would replace, with its bytes if they are intact.
    pub replaces: Option<(Installed, Option<Package>)>,
}

impl Offer {
    /// Whether the user has already agreed to these very bytes, and they are still in place.
    pub fn is_installed(&self) -> bool {
        matches!(&self.replaces, Some((_, Some(old))) if old.digest == self.package.digest)
    }
}

impl Errand {
    /// With `force`, a plugin may replace one of the same name from somewhere else.
    pub async fn offers(
        &self,
        source: &Source,
        sha256: Option<&str>,
        force: bool,
    ) -> Result<Vec<Offer>> {
        let mut offers = Vec::new();
        for (source, package) in self.fetch_plugins(source, sha256).await? {
            let installed = self.catalog.installed(&package.manifest.name).ok();
            if let Some(old) = installed
                && !force
                && old.digest != package.digest
                && !old.source.is_same_place(&source)
            {
                return Err(Code::AlreadyExists
                    .error(format!(
                        "the name {:?} already belongs to the plugin from {}",
                        old.manifest.name, old.source
                    ))
                    .hint("pass --force if this one should replace it"));
            }
            let replaces =
                installed.map(|old| (old.clone(), self.catalog.installed_package(old).ok()));
            offers.push(Offer { package, source, pinned: sha256.is_some(), replaces });
        }
        Ok(offers)
    }

    /// What the sources of the named plugins, or of all that are not pinned, hold now.
    pub async fn update_offers(
        &self,
        names: &[String],
        sha256: Option<&str>,
    ) -> Result<Vec<Offer>> {
        let plugins: Vec<_> = match names {
            [] => self.catalog.all_installed()?.filter(|plugin| !plugin.pinned).collect(),
            _ => names.iter().map(|name| self.catalog.installed(name)).collect::<Result<_>>()?,
        };
        let mut offers = Vec::new();
        for Installed { manifest, source, pinned, .. } in plugins {
            let name = &manifest.name;
            if *pinned && sha256.is_none() {
                return Err(Code::Denied
                    .error(format!("plugin {name} is pinned to its SHA-256"))
                    .hint("pass the new one with --sha256, or install it again without a pin"));
            }
            let latest =
                self.offers(&Source { commit: None, ..source.clone() }, sha256, false).await;
            let latest = latest.map_err(|error| error.about(format_args!("plugin {name}")))?;
            let offer = latest.into_iter().find(|offer| offer.package.manifest.name == *name);
            offers.push(offer.ok_or_else(|| {
                Code::NotFound.error(format!("{source} no longer holds a plugin named {name}"))
            })?);
        }
        Ok(offers)
    }

    /// Installs all the offers or none. `consent` is asked once, about those that are new.
    pub async fn install(
        &self,
        offers: &[Offer],
        consent: impl FnOnce(&[&Offer]) -> Result<()>,
    ) -> Result<()> {
        let manifests: Vec<_> = offers.iter().map(|offer| &offer.package.manifest).collect();
        self.catalog.check_names_are_free(&manifests)?;
        let new: Vec<_> = offers.iter().filter(|offer| !offer.is_installed()).collect();
        if !new.is_empty() {
            consent(&new)?;
        }
        for offer in new {
            self.load(&offer.package).await?.check_template(&offer.package.manifest).await?;
        }
        let plugins: Vec<_> =
            offers.iter().map(|offer| (&offer.package, &offer.source, offer.pinned)).collect();
        self.catalog.install(&plugins)
    }
}
