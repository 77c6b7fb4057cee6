//! From what the user typed to a checked payload, with the things that it names resolved.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde_json::{Map, Value};

use crate::error::{Code, IoContext, Result};
use crate::git::Git;
use crate::plugin::{Fields, may_hold_secrets};
use crate::store::Content;
use crate::text;

const MAX_PIPED_BYTES: u64 = 1 << 30;

#[derive(Default)]
pub struct PayloadInput {
    pub document: Map<String, Value>,
    /// Fields set one by one, as text. They win over the document.
    pub settings: Vec<(String, String)>,
}

impl PayloadInput {
    /// Reads `JSON` or `@FILE`.
    pub fn read_json(argument: &str) -> Result<Value> {
        let (source, name) = match argument.strip_prefix('@') {
            Some(path) => (text::read_document(Path::new(path))?, path),
            None => (argument.into(), "the argument"),
        };
        serde_json::from_str(&source)
            .map_err(|error| Code::InvalidInput.error(format!("{name} is not JSON: {error}")))
    }

    pub fn read_document(argument: Option<&str>) -> Result<Map<String, Value>> {
        match argument.map(Self::read_json).transpose().map_err(|error| error.about("--payload"))? {
            None => Ok(Map::new()),
            Some(Value::Object(document)) => Ok(document),
            Some(_) => Err(Code::InvalidInput.error("--payload must be a JSON object")),
        }
    }

    pub fn check(&self, fields: &Fields) -> Result<Value> {
        let mut set = Map::new();
        for (name, text) in &self.settings {
            fields.set_from_text(&mut set, name, text);
        }
        let mut given = self.document.clone();
        given.extend(set);
        fields.complete(given)
    }
}

/// What a payload's `format` fields name.
#[derive(Default)]
pub struct Resolved {
    pub revisions: HashMap<String, String>,
    pub files: HashMap<String, Content>,
}

pub async fn resolve(fields: &Fields, payload: &Value, project: &Path) -> Result<Resolved> {
    let mut resolved = Resolved::default();
    for (name, field) in &fields.0 {
        let Some(value) = payload[name].as_str().filter(|value| !value.is_empty()) else {
            continue;
        };
        let resolve = async {
            match field["format"].as_str() {
                Some("git-ref") => {
                    _ = resolved
                        .revisions
                        .insert(value.into(), Git::at(project)?.resolve(value).await?)
                }
                Some("file") => _ = resolved.files.insert(name.clone(), open_named(value)?),
                _ => {}
            }
            Result::<()>::Ok(())
        };
        resolve.await.map_err(|error| error.about(name))?;
    }
    Ok(resolved)
}

/// A pipe is copied to a file first, since a plugin may read in any order.
fn open_named(path: &str) -> Result<Content> {
    if may_hold_secrets(&crate::home::resolve(Path::new(path)).to_string_lossy()) {
        return Err(
            Code::Denied.error(format!("{path} may hold secrets, so no plugin can read it"))
        );
    }
    let open = || {
        let mut file = File::open(if path == "-" { "/dev/stdin" } else { path })?;
        if !file.metadata()?.is_file() {
            let mut copy = tempfile::tempfile()?;
            if std::io::copy(&mut file.take(MAX_PIPED_BYTES + 1), &mut copy)? > MAX_PIPED_BYTES {
                return Err(std::io::Error::other("a pipe may carry at most 1 GiB"));
            }
            file = copy;
        }
        file.metadata().map(|metadata| Content::of_file(file, metadata.len()))
    };
    open().cannot_at("read", path).map_err(|error| error.with_code(Code::InvalidInput))
}
