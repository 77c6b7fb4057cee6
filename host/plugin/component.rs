//! A plugin as a file: a component with its manifest in a custom section.

use std::ops::Range;
use std::path::Path;

use wasmtime::wasmparser::{BinaryReader, Parser};

use super::manifest::Manifest;
use super::package::Package;
use crate::base::error::{Code, Error, Result};
use crate::base::text;
use crate::config::Limits;

const SECTION_NAME: &str = "errand-manifest";
const HEADER_BYTES: usize = 8;
const MAX_MANIFEST_BYTES: usize = 256 * 1024;

/// Puts the manifest from a `plugin.toml` into a component, in place of any that it had.
pub fn pack(component: &Path, manifest: &Path, limits: &Limits) -> Result<Package> {
    let manifest = Manifest::from_toml(&text::read_document(manifest)?, manifest)?;
    let mut bytes = text::read_named(component, limits.component_mib.bytes())?;
    if let Some(section) = find_section(&bytes).map_err(|error| error.about(component.display()))? {
        bytes.drain(section.whole);
    }
    let json = manifest.to_json();
    let section =
        wasm_encoder::CustomSection { name: SECTION_NAME.into(), data: json.as_bytes().into() };
    wasm_encoder::ComponentSection::append_to_component(&section, &mut bytes);
    Package::trusted(bytes.into(), component)
}

pub fn has_manifest(bytes: &[u8]) -> bool {
    find_section(bytes).is_ok_and(|section| section.is_some())
}

pub fn manifest_in(bytes: &[u8]) -> Result<Manifest> {
    let section = find_section(bytes)?.ok_or_else(|| {
        Code::InvalidInput
            .error("the component has no errand manifest")
            .hint("add one with `errand plugin pack`")
    })?;
    if section.data.len() > MAX_MANIFEST_BYTES {
        return Err(Code::InvalidInput.error("its manifest is larger than the limit of 256 KiB"));
    }
    Manifest::from_json(&bytes[section.data])
}

struct Section {
    whole: Range<usize>,
    data: Range<usize>,
}

/// Steps over the top-level sections without decoding them, so a large component costs no more.
fn find_section(bytes: &[u8]) -> Result<Option<Section>> {
    if Parser::is_core_wasm(bytes) {
        return Err(Code::InvalidInput
            .error("it is a core WASM module, not a component")
            .hint("build it for the target wasm32-wasip2"));
    } else if !Parser::is_component(bytes) {
        return Err(Code::InvalidInput.error("it is not a WASM component"));
    }
    let damaged = |error| -> Error {
        Code::InvalidInput.error(format!("it is cut short or damaged: {error}"))
    };
    let mut reader = BinaryReader::new(bytes, 0);
    reader.read_bytes(HEADER_BYTES).map_err(damaged)?;
    let mut found = None;
    while !reader.eof() {
        let start = reader.current_position();
        let id = reader.read_u8().map_err(damaged)?;
        let mut body = reader.read_reader().map_err(damaged)?;
        if id == 0 && body.read_string().map_err(damaged)? == SECTION_NAME {
            let end = reader.current_position();
            found = Some(Section { whole: start..end, data: end - body.bytes_remaining()..end });
        }
    }
    Ok(found)
}
