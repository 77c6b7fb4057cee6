//! A plugin's bytes, in either form, with what they declare.

use std::borrow::Cow;
use std::path::Path;

use sha2::{Digest, Sha256};

use super::component;
use super::manifest::Manifest;
use super::task_file::TaskFile;
use crate::base::error::Result;

const RENDERER: &[u8] = include_bytes!("../builtin/template.wasm");

pub struct Package {
    pub manifest: Manifest,
    /// The SHA-256 of `bytes`, in hex. Consent is bound to it.
    pub digest: String,
    pub bytes: Cow<'static, [u8]>,
    /// What errors call it: a task file's name, or a component's own.
    pub label: String,
    pub(super) template: Option<String>,
}

impl Package {
    /// For bytes that were checked when they were built in or installed.
    pub fn trusted(bytes: Cow<'static, [u8]>, path: &Path) -> Result<Self> {
        let (manifest, template) = declared(&bytes, path)?;
        let file_name = path
            .file_name()
            .filter(|_| template.is_some())
            .map(|name| name.to_string_lossy().into());
        Ok(Self {
            label: file_name.unwrap_or(manifest.name.clone()),
            manifest,
            digest: digest(&bytes),
            bytes,
            template,
        })
    }

    /// For a stranger's bytes. No guest code runs.
    pub fn checked(bytes: Vec<u8>, path: &Path) -> Result<Self> {
        let package = Self::trusted(bytes.into(), path)?;
        let source =
            package.template.as_ref().map(|_| TaskFile::parse(&package.bytes, path)).transpose()?;
        package.manifest.check(source.as_ref().map(|file| file.front_matter.as_str()), path)?;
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
    pub(super) fn code(&self) -> (&[u8], String) {
        if self.is_task_file() {
            (RENDERER, digest(RENDERER))
        } else {
            (&self.bytes, self.digest.clone())
        }
    }
}

/// The manifest, and a task file's template.
pub(super) fn declared(bytes: &[u8], path: &Path) -> Result<(Manifest, Option<String>)> {
    if bytes.starts_with(b"\0asm") {
        return Ok((
            component::manifest_in(bytes).map_err(|error| error.about(path.display()))?,
            None,
        ));
    }
    let file = TaskFile::parse(bytes, path)?;
    Ok((file.manifest(path)?, Some(file.template)))
}

pub fn digest(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}
