//! Every plugin that this errand has, built in or installed.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::declared::manifest::{ExporterSpec, Manifest};
use super::declared::package::{Package, read_declaration};
use super::declared::task_spec::TaskSpec;
use super::installed::Installed;
use super::source::Source;
use crate::base::error::{Code, Result};

/// Rebuilt by `plugins/build.sh`.
const BUILTIN: &[&[u8]] = &[
    include_bytes!("../builtin/ask.wasm"),
    include_bytes!("../builtin/review.wasm"),
    include_bytes!("../builtin/fix-ci.wasm"),
    include_bytes!("../builtin/files.wasm"),
    include_bytes!("../builtin/markdown.wasm"),
    include_bytes!("../builtin/html.wasm"),
    include_bytes!("../builtin/sarif.wasm"),
];

const TASK_FILES: &[&[u8]] = &[
    include_bytes!("../builtin/research.md"),
    include_bytes!("../builtin/implement.md"),
    include_bytes!("../builtin/note.md"),
];

pub enum Plugin {
    Builtin { manifest: Manifest, bytes: &'static [u8] },
    Installed(Installed),
}

impl Plugin {
    pub fn manifest(&self) -> &Manifest {
        match self {
            Self::Builtin { manifest, .. } | Self::Installed(Installed { manifest, .. }) => {
                manifest
            }
        }
    }
}

#[derive(Clone, Copy)]
pub struct Definition<'a> {
    pub plugin: &'a Plugin,
    pub spec: &'a TaskSpec,
}

#[derive(Clone, Copy)]
pub struct Exporter<'a> {
    pub plugin: &'a Plugin,
    pub spec: &'a ExporterSpec,
}

pub struct Catalog {
    dir: PathBuf,
    builtin: OnceCell<Vec<Plugin>>,
    /// Read only when a built-in plugin will not do.
    installed: OnceCell<Result<Vec<Plugin>>>,
}

impl Catalog {
    pub fn new(dir: PathBuf) -> Self {
        Self { dir, builtin: OnceCell::new(), installed: OnceCell::new() }
    }

    fn builtin(&self) -> &[Plugin] {
        let plugin = |&bytes| Plugin::Builtin {
            manifest: read_declaration(bytes, Path::new("")).expect("valid at build").0,
            bytes,
        };
        self.builtin.get_or_init(|| BUILTIN.iter().chain(TASK_FILES).map(plugin).collect())
    }

    pub fn plugins(&self) -> Result<impl Iterator<Item = &Plugin>> {
        let read =
            || Ok(Installed::read_all(&self.dir)?.into_iter().map(Plugin::Installed).collect());
        let installed = self.installed.get_or_init(read).as_ref().map_err(Clone::clone)?;
        Ok(self.builtin().iter().chain(installed))
    }

    pub fn definitions(&self) -> Result<Vec<Definition<'_>>> {
        Ok(self.plugins()?.flat_map(definitions_of).collect())
    }

    pub fn definition(&self, id: &str) -> Result<Definition<'_>> {
        let named = |definition: &Definition| definition.spec.id == id;
        if let Some(definition) = self.builtin().iter().flat_map(definitions_of).find(named) {
            return Ok(definition);
        }
        let hint = "`errand run` lists them, \
                    and `errand plugin install` adds those that the project pins";
        let found = self.plugins()?.flat_map(definitions_of).find(named);
        found.ok_or_else(|| {
            Code::NotFound.error(format!("there is no definition {id:?}")).hint(hint)
        })
    }

    pub fn exporter(&self, format: &str) -> Result<Exporter<'_>> {
        let exporters: Vec<_> = self.plugins()?.flat_map(exporters_of).collect();
        exporters.iter().copied().find(|exporter| exporter.spec.format == format).ok_or_else(|| {
            let formats: Vec<_> =
                exporters.iter().map(|exporter| exporter.spec.format.as_str()).collect();
            Code::NotFound
                .error(format!("there is no export format {format:?}"))
                .hint(format!("the formats are {}", formats.join(", ")))
        })
    }

    pub fn package(&self, plugin: &Plugin) -> Result<Package> {
        match plugin {
            Plugin::Builtin { bytes, manifest } => {
                Package::trusted((*bytes).into(), manifest.name.as_ref())
            }
            Plugin::Installed(installed) => self.installed_package(installed),
        }
    }

    pub fn installed_package(&self, installed: &Installed) -> Result<Package> {
        installed.package(&self.dir)
    }

    pub fn all_installed(&self) -> Result<impl Iterator<Item = &Installed>> {
        Ok(self.plugins()?.filter_map(|plugin| {
            if let Plugin::Installed(installed) = plugin { Some(installed) } else { None }
        }))
    }

    pub fn installed(&self, name: &str) -> Result<&Installed> {
        self.all_installed()?.find(|plugin| plugin.manifest.name == name).ok_or_else(|| {
            Code::NotFound
                .error(format!("no plugin named {name:?} is installed"))
                .hint("`errand plugin list` shows them; built-in ones cannot be changed")
        })
    }

    /// Refuses plugins that want a built-in's name, or any other plugin's id or format.
    pub fn check_names_are_free(&self, new: &[&Manifest]) -> Result<()> {
        let is_replaced = |plugin: &&Plugin| {
            matches!(plugin, Plugin::Installed(_))
                && new.iter().any(|new| new.name == plugin.manifest().name)
        };
        let staying = self.plugins()?.filter(|plugin| !is_replaced(plugin)).map(Plugin::manifest);
        let mut owners = HashMap::new();
        for manifest in staying {
            for claim in names_claimed_by(manifest) {
                owners.insert(claim, &manifest.name);
            }
        }
        for manifest in new {
            for (what, name) in names_claimed_by(manifest) {
                if let Some(owner) = owners.insert((what, name), &manifest.name) {
                    let taken =
                        format!("the {what} {name:?} already belongs to the plugin {owner}");
                    return Err(Code::AlreadyExists
                        .error(taken)
                        .hint("give it another, or remove that plugin if you installed it"));
                }
            }
        }
        Ok(())
    }

    /// Adds plugins that the user agreed to, each in place of an earlier one with its name.
    pub fn install(&self, plugins: &[(&Package, &Source, bool)]) -> Result<()> {
        Installed::edit(&self.dir, |index| {
            // Another install may have finished while the user was reading.
            let manifests: Vec<_> = plugins.iter().map(|(package, ..)| &package.manifest).collect();
            Self::new(self.dir.clone()).check_names_are_free(&manifests)?;
            for &(package, source, pinned) in plugins {
                index.retain(|other| other.manifest.name != package.manifest.name);
                index.push(Installed::save(&self.dir, package, source, pinned)?);
            }
            Ok(())
        })
    }

    pub fn remove(&self, name: &str) -> Result<()> {
        self.installed(name)?;
        Installed::edit(&self.dir, |index| {
            index.retain(|plugin| plugin.manifest.name != name);
            Ok(())
        })
    }
}

/// Each name that no other plugin may have, after what kind of name it is.
fn names_claimed_by(manifest: &Manifest) -> impl Iterator<Item = (&'static str, &String)> {
    let tasks = manifest.tasks.iter().map(|task| ("task id", &task.id));
    let formats = manifest.exporters.iter().map(|exporter| ("format", &exporter.format));
    tasks.chain(formats).chain([("name", &manifest.name)])
}

fn definitions_of(plugin: &Plugin) -> impl Iterator<Item = Definition<'_>> {
    plugin.manifest().tasks.iter().map(move |spec| Definition { plugin, spec })
}

fn exporters_of(plugin: &Plugin) -> impl Iterator<Item = Exporter<'_>> {
    plugin.manifest().exporters.iter().map(move |spec| Exporter { plugin, spec })
}
