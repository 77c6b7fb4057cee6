//! Writes a project's `errand.lock`, and installs the plugins that it pins.

use std::path::{Component, Path, PathBuf};

use super::Offer;
use crate::app::Errand;
use crate::app::pins::{FILE_NAME, Lock, Pin};
use crate::base::error::{Code, IoContext, Result};
use crate::disk::home;
use crate::plugin::Place;

const HEADER: &str =
    "# The plugins that this project uses. `errand plugin install` installs them.\n\n";

impl Errand {
    /// Pins the named plugins as they are installed, or else pins again those that the file has.
    pub fn lock_plugins(&self, project: &Path, names: &[String]) -> Result<(PathBuf, Vec<String>)> {
        let mut lock = Lock::read(project)?;
        let names = match (names, &lock.plugin[..]) {
            ([], []) => {
                self.catalog.all_installed()?.map(|plugin| plugin.manifest.name.clone()).collect()
            }
            ([], pins) => pins.iter().map(|pin| pin.name.clone()).collect(),
            _ => names.to_vec(),
        };
        if names.is_empty() {
            return Err(
                Code::NotApplicable.error("no plugin is installed, so there is nothing to pin")
            );
        }
        for name in &names {
            let plugin = self.catalog.installed(name).map_err(|error| {
                error.hint(format!("install it, or delete its entry from {FILE_NAME}"))
            })?;
            let mut source = plugin.source.clone();
            if let Place::Local(path) = plugin.source.place()? {
                let path = home::resolve(path);
                let Ok(inside) = path.strip_prefix(project) else {
                    let problem =
                        format!("plugin {name} came from {source}, which a teammate does not have");
                    let hint = "install it from a URL or from inside the project, \
                                or name only the others";
                    return Err(Code::InvalidInput.error(problem).hint(hint));
                };
                source.location = inside.display().to_string();
            }
            lock.plugin.retain(|pin| pin.name != *name);
            lock.plugin.push(Pin { name: name.clone(), sha256: plugin.digest.clone(), source });
        }
        lock.plugin.sort_by(|a, b| a.name.cmp(&b.name));
        let path = project.join(FILE_NAME);
        let pins = toml::to_string(&lock).map_err(|error| {
            Code::Internal.error("cannot write the pins as TOML").because(error)
        })?;
        if path.is_symlink() {
            return Err(Code::Denied
                .error(format!("{} is a link, so errand will not write it", path.display())));
        }
        std::fs::write(&path, format!("{HEADER}{pins}")).cannot_at("write", &path)?;
        Ok((path, names))
    }

    pub async fn locked_offers(&self, project: &Path, force: bool) -> Result<Vec<Offer>> {
        let pins = Lock::read(project)?.plugin;
        if pins.is_empty() {
            return Err(Code::Usage
                .error(format!(
                    "no SOURCE was given, and {} pins no plugin",
                    project.join(FILE_NAME).display()
                ))
                .hint("for example: errand plugin install ./release-notes.md"));
        }
        let mut offers = Vec::new();
        for Pin { name, sha256, mut source } in pins {
            let about = format!("{FILE_NAME}: plugin {name}");
            if let Place::Local(path) = source.place()? {
                let inside = project.join(path);
                if !path.components().all(|part| matches!(part, Component::Normal(_)))
                    || !home::resolve(&inside).starts_with(project)
                {
                    return Err(Code::Config.error("its path leaves the project").about(about));
                }
                source.location = inside.display().to_string();
            }
            let offer = self
                .offers(&source, Some(&sha256), force)
                .await
                .map_err(|error| error.about(&about))?
                .remove(0);
            if offer.package.manifest.name != name {
                return Err(Code::Config
                    .error(format!("it calls itself {}", offer.package.manifest.name))
                    .about(about));
            }
            // The project's file is the pin; the user may still update, and then lock again.
            offers.push(Offer { pinned: false, ..offer });
        }
        Ok(offers)
    }
}
