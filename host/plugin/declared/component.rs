//! A plugin as a file: a component with its manifest in a custom section.

use std::ops::Range;

use wasmtime::wasmparser::{BinaryReader, BinaryReaderError, Parser};

use super::manifest::Manifest;
use crate::base::error::{Code, Result};

const SECTION_NAME: &str = "errand-manifest";
const HEADER_BYTES: usize = 8;
const MAX_MANIFEST_BYTES: usize = 256 * 1024;

/// Puts a manifest into a component, in place of any that it had.
pub fn set_manifest(bytes: &mut Vec<u8>, manifest: &Manifest) -> Result<()> {
    if let Some(section) = find_section(bytes)? {
        bytes.drain(section.whole);
    }
    let json = manifest.to_json();
    let section =
        wasm_encoder::CustomSection { name: SECTION_NAME.into(), data: json.as_bytes().into() };
    wasm_encoder::ComponentSection::append_to_component(&section, bytes);
    Ok(())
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
    let damaged = |error: BinaryReaderError| {
        Code::InvalidInput.error("it is cut short or damaged").because(error)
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
