//! Every plugin that this errand has, built in or installed.

use std::cell::OnceCell;
use std::path::PathBuf;

use super::component::{Package, manifest_in};
use super::installed::Installed;
use super::manifest::{ExporterSpec, Manifest, TaskSpec};
use crate::error::{Code, Result};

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
            manifest: manifest_in(bytes).expect("packed at build"),
            bytes,
        };
        self.builtin.get_or_init(|| BUILTIN.iter().map(plugin).collect())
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
        self.plugins()?.flat_map(definitions_of).find(named).ok_or_else(|| {
            Code::NotFound
                .error(format!("there is no definition {id:?}"))
                .hint("`errand run` lists them")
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
            Plugin::Builtin { bytes, .. } => Package::new((*bytes).into()),
            Plugin::Installed(installed) => installed.package(&self.dir),
        }
    }

    /// Refuses a plugin that wants a built-in's name, or any other plugin's id or format.
    pub fn check_names_are_free(&self, manifest: &Manifest) -> Result<()> {
        self.plugins()?.try_for_each(|other| check_no_clash(manifest, other))
    }

    /// Adds a plugin that the user agreed to, in place of an earlier one with its name.
    pub fn install(&self, package: &Package, source: &str) -> Result<()> {
        Installed::edit(&self.dir, |index| {
            // Another install may have finished while the user was reading.
            Self::new(self.dir.clone()).check_names_are_free(&package.manifest)?;
            index.retain(|other| other.manifest.name != package.manifest.name);
            index.push(Installed::save(&self.dir, package, source)?);
            Ok(())
        })
    }

    pub fn remove(&self, name: &str) -> Result<()> {
        Installed::edit(&self.dir, |index| {
            let position = index.iter().position(|plugin| plugin.manifest.name == name);
            index.remove(position.ok_or_else(|| {
                Code::NotFound
                    .error(format!("no plugin named {name:?} is installed"))
                    .hint("`errand plugin list` shows them; built-in plugins cannot be removed")
            })?);
            Ok(())
        })
    }
}

fn definitions_of(plugin: &Plugin) -> impl Iterator<Item = Definition<'_>> {
    plugin.manifest().tasks.iter().map(move |spec| Definition { plugin, spec })
}

fn exporters_of(plugin: &Plugin) -> impl Iterator<Item = Exporter<'_>> {
    plugin.manifest().exporters.iter().map(move |spec| Exporter { plugin, spec })
}

fn check_no_clash(new: &Manifest, other: &Plugin) -> Result<()> {
    let old = other.manifest();
    let task = new.tasks.iter().find(|task| old.tasks.iter().any(|taken| taken.id == task.id));
    let exporter = new
        .exporters
        .iter()
        .find(|new| old.exporters.iter().any(|taken| taken.format == new.format));
    let taken = match other {
        Plugin::Installed(_) if old.name == new.name => None,
        Plugin::Builtin { .. } if old.name == new.name => Some(&new.name),
        _ => task.map(|task| &task.id).or(exporter.map(|exporter| &exporter.format)),
    };
    taken.map_or(Ok(()), |name| {
        Err(Code::AlreadyExists
            .error(format!("the name {name:?} already belongs to the plugin {}", old.name))
            .hint("give it another id, or remove that plugin if you installed it"))
    })
}
