//! Native code that this errand compiled, kept so that each plugin is compiled once.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;

use wasmtime::Engine;
use wasmtime::component::Component;

use crate::base::logging::OrLog;
use crate::disk::private;

const CHECKSUM_BYTES: usize = 4;

pub struct Cache {
    dir: PathBuf,
    engine_hash: u64,
}

impl Cache {
    pub fn new(dir: PathBuf, engine: &Engine) -> Self {
        let mut hasher = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut hasher);
        Self { dir, engine_hash: hasher.finish() }
    }

    /// An entry that is damaged, or that belongs to another plugin, counts as missing.
    pub fn load(&self, engine: &Engine, digest: &str) -> Option<Component> {
        let entry = std::fs::read(self.path(digest)).ok()?;
        let (code, stored_checksum) = entry.split_last_chunk::<CHECKSUM_BYTES>()?;
        if *stored_checksum != checksum(digest, code) {
            tracing::warn!("the cached code for {digest} is damaged, so it is compiled again");
            return None;
        }
        // SAFETY: these are the bytes that `save` wrote for this digest, in the user's private
        // folder.
        unsafe { Component::deserialize(engine, code) }.or_log("load a compiled plugin")
    }

    /// A cache that cannot be written only costs time.
    pub fn save(&self, component: &Component, digest: &str) {
        if let Some(mut entry) = component.serialize().or_log("serialize a compiled plugin") {
            entry.extend(checksum(digest, &entry));
            private::replace(&self.path(digest), &entry).or_log("cache a compiled plugin");
        }
    }

    fn path(&self, digest: &str) -> PathBuf {
        self.dir.join(format!("{digest}-{:016x}", self.engine_hash))
    }
}

/// It is against accidents: whoever can write an entry could make any checksum.
fn checksum(digest: &str, code: &[u8]) -> [u8; CHECKSUM_BYTES] {
    let mut checksum = crc32fast::Hasher::new();
    checksum.update(digest.as_bytes());
    checksum.update(code);
    checksum.finalize().to_le_bytes()
}
