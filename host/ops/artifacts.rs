//! Showing and saving one artifact.

use std::fs::{File, Permissions};
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use serde_json::{Value, json};

use super::Errand;
use crate::error::{Code, Error, IoContext, Result};
use crate::model::{Artifact, Part, PartKind, TaskKey};
use crate::store::Store;

/// How much content `show` holds. `save` and `export` have no such limit.
const SHOW_BUDGET: u64 = 8 << 20;

#[derive(Serialize)]
#[serde(transparent)]
pub struct ShownArtifact {
    /// The artifact, with each part's content under the name of its kind, or else `omitted`.
    pub json: Value,
    #[serde(skip)]
    pub artifact: Artifact,
}

impl Errand {
    pub fn show_artifact(&self, task: TaskKey, id: &str) -> Result<ShownArtifact> {
        let store = self.store()?;
        store.read(|| {
            let artifact = find(store, task, id)?;
            let (mut json, mut budget) = (json!(artifact), SHOW_BUDGET);
            for (index, part) in artifact.parts.iter().enumerate() {
                let shown = &mut json["parts"][index];
                if let Some(left) = budget.checked_sub(part.body.size()) {
                    budget = left;
                    shown[<&str>::from(part.kind)] = content(part, &store.bytes(&part.body)?);
                } else {
                    shown["omitted"] = true.into();
                }
            }
            Ok(ShownArtifact { json, artifact })
        })
    }

    /// Joins an artifact's parts into one file, which appears whole or not at all.
    pub fn save_artifact(
        &self,
        task: TaskKey,
        id: &str,
        path: &Path,
        replace: bool,
    ) -> Result<u64> {
        let store = self.store()?;
        store.read(|| {
            let artifact = find(store, task, id)?;
            if artifact.parts.windows(2).any(|pair| pair[0].kind != pair[1].kind) {
                return Err(Code::InvalidInput
                    .error(format!(
                        "{id:?} has parts of different kinds, which one file cannot hold"
                    ))
                    .hint("use `errand task artifact export`, which writes a file for each"));
            }
            match path.symlink_metadata() {
                Ok(existing) if !existing.is_file() && !existing.is_symlink() => {
                    return Err(Code::InvalidInput
                        .error(format!("{} is not a regular file", path.display())));
                }
                Ok(_) if !replace => return Err(exists(path)),
                _ => {}
            }
            let folder =
                path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
            let draft = tempfile::Builder::new()
                .permissions(Permissions::from_mode(0o666))
                .tempfile_in(folder);
            let mut draft = draft.cannot_at("write in", folder)?;
            write_parts(store, &artifact.parts, draft.as_file_mut(), path)?;
            let file =
                match if replace { draft.persist(path) } else { draft.persist_noclobber(path) } {
                    Err(failed) if failed.error.kind() == ErrorKind::AlreadyExists => {
                        return Err(exists(path));
                    }
                    saved => saved.cannot_at("write", path)?,
                };
            Ok(file.metadata().cannot_at("write", path)?.len())
        })
    }
}

fn find(store: &Store, task: TaskKey, id: &str) -> Result<Artifact> {
    store.artifact(task, id)?.ok_or_else(|| {
        Code::NotFound
            .error(format!("the task has no artifact {id:?}"))
            .hint("`errand task artifact list TASK` shows their ids")
    })
}

fn content(part: &Part, bytes: &[u8]) -> Value {
    match part.kind {
        PartKind::Text | PartKind::Url => String::from_utf8_lossy(bytes).into(),
        PartKind::Data => serde_json::from_slice(bytes).unwrap_or_default(),
        PartKind::Raw => BASE64_STANDARD.encode(bytes).into(),
    }
}

/// Text and bytes run on. Several data parts become a JSON array, and links a JSON manifest.
fn write_parts(store: &Store, parts: &[Part], file: &mut File, path: &Path) -> Result<()> {
    let mut documents = Vec::new();
    for part in parts {
        let body = store.content(&part.body)?;
        if part.kind == PartKind::Url || (part.kind == PartKind::Data && parts.len() > 1) {
            let value = content(part, &store.bytes(&part.body)?);
            let link =
                || json!({"url": value, "filename": part.filename, "media_type": part.media_type});
            documents.push(if part.kind == PartKind::Url { link() } else { value });
        } else {
            body.copy(0, u64::MAX, file).cannot_at("write", path)?;
        }
    }
    let document = match documents.len() {
        0 => return Ok(()),
        1 => documents.remove(0),
        _ => documents.into(),
    };
    std::io::Write::write_all(file, format!("{document:#}\n").as_bytes()).cannot_at("write", path)
}

fn exists(path: &Path) -> Error {
    Code::AlreadyExists
        .error(format!("{} already exists", path.display()))
        .hint("pass --force to replace it")
}
