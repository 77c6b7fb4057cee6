//! A plugin's bytes, in either form, with what they declare.

use std::borrow::Cow;
use std::path::Path;

use sha2::{Digest, Sha256};

use super::component;
use super::manifest::Manifest;
use super::task_file::TaskFile;
use crate::base::error::Result;
use crate::base::text;
use crate::config::Limits;

const RENDERER: &[u8] = include_bytes!("../../builtin/template.wasm");

pub struct Package {
    pub manifest: Manifest,
    /// The SHA-256 of `bytes`, in hex. Consent is bound to it.
    pub digest: String,
    pub bytes: Cow<'static, [u8]>,
    /// What errors call it: a task file's name, or a component's own.
    pub label: String,
    pub(in crate::plugin) template: Option<String>,
}

impl Package {
    /// For bytes that were checked when they were built in or installed.
    pub fn trusted(bytes: Cow<'static, [u8]>, path: &Path) -> Result<Self> {
        let (manifest, template) = read_declaration(&bytes, path)?;
        let label = match path.file_name() {
            Some(name) if template.is_some() => name.to_string_lossy().into(),
            _ => manifest.name.clone(),
        };
        Ok(Self { label, manifest, digest: digest(&bytes), bytes, template })
    }

    /// For a stranger's bytes. No guest code runs.
    pub fn checked(bytes: Vec<u8>, path: &Path) -> Result<Self> {
        let package = Self::trusted(bytes.into(), path)?;
        if package.is_task_file() {
            let file = TaskFile::parse(&package.bytes, path)?;
            package.manifest.check(Some(&file.front_matter), path)?;
        } else {
            package.manifest.check(None, path)?;
        }
        Ok(package)
    }

    /// Whether a file that was found in a folder is meant as a plugin.
    pub fn is_meant_as_one(bytes: &[u8]) -> bool {
        component::has_manifest(bytes)
            || TaskFile::parse(bytes, Path::new("")).is_ok_and(|file| file.declares_a_task())
    }

    pub fn is_task_file(&self) -> bool {
        self.template.is_some()
    }

    /// The component that runs, and its digest.
    pub(in crate::plugin) fn code(&self) -> (&[u8], String) {
        if self.is_task_file() {
            (RENDERER, digest(RENDERER))
        } else {
            (&self.bytes, self.digest.clone())
        }
    }
}

/// Puts the manifest from a `plugin.toml` into a component, in place of any that it had.
pub fn pack(component: &Path, manifest: &Path, limits: &Limits) -> Result<Package> {
    let manifest = Manifest::from_toml(&text::read_document(manifest)?, manifest)?;
    let mut bytes = text::read_named(component, limits.component_mib.bytes())?;
    component::set_manifest(&mut bytes, &manifest)
        .map_err(|error| error.about(component.display()))?;
    Package::trusted(bytes.into(), component)
}

/// The manifest, and a task file's template.
pub fn read_declaration(bytes: &[u8], path: &Path) -> Result<(Manifest, Option<String>)> {
    if bytes.starts_with(b"\0asm") {
        let manifest =
            component::manifest_in(bytes).map_err(|error| error.about(path.display()))?;
        return Ok((manifest, None));
    }
    let file = TaskFile::parse(bytes, path)?;
    Ok((file.manifest(path)?, Some(file.template)))
}

pub fn digest(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}
