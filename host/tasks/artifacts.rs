//! Showing and saving one artifact.

use std::fs::{File, Permissions};
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::json;

use crate::app::Errand;
use crate::base::error::{Code, Error, IoContext, Result};
use crate::model::{Artifact, Body, Part, PartKind, TaskKey};
use crate::store::Store;

/// How much content `show` holds. `save` and `export` have no such limit.
const SHOW_BUDGET: u64 = 8 << 20;

impl Errand {
    /// Those that the task shows, or else those of its run with this number, counted from 1.
    pub fn artifacts(&self, task: TaskKey, run: Option<usize>) -> Result<Vec<Artifact>> {
        let store = self.store()?;
        match run_id(store, task, run)? {
            Some(run) => store.artifacts_of_run(task, &run),
            None => store.artifacts(task),
        }
    }

    pub fn read_body(&self, body: &Body) -> Result<Vec<u8>> {
        self.store()?.bytes(body)
    }

    pub fn show_artifact(&self, task: TaskKey, run: Option<usize>, id: &str) -> Result<Artifact> {
        let store = self.store()?;
        store.read(|| {
            let mut artifact = find(store, task, run, id)?;
            store.load_bodies(std::slice::from_mut(&mut artifact), SHOW_BUDGET, SHOW_BUDGET)?;
            Ok(artifact)
        })
    }

    /// Joins an artifact's parts into one file, which appears whole or not at all.
    pub fn save_artifact(
        &self,
        task: TaskKey,
        run: Option<usize>,
        id: &str,
        path: &Path,
        replace: bool,
    ) -> Result<u64> {
        let store = self.store()?;
        store.read(|| {
            let artifact = find(store, task, run, id)?;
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

fn run_id(store: &Store, task: TaskKey, number: Option<usize>) -> Result<Option<String>> {
    let Some(number) = number else { return Ok(None) };
    let runs = store.task(task)?.runs;
    match runs.get(number.wrapping_sub(1)) {
        Some(run) => Ok(Some(run.id.clone())),
        None => Err(Code::NotFound
            .error(format!("the task has no run {number}"))
            .hint("`errand task get TASK` lists its runs")),
    }
}

fn find(store: &Store, task: TaskKey, run: Option<usize>, id: &str) -> Result<Artifact> {
    store.artifact(task, run_id(store, task, run)?.as_deref(), id)?.ok_or_else(|| {
        Code::NotFound
            .error(format!("the task has no artifact {id:?}"))
            .hint("`errand task artifact list TASK` shows their ids")
    })
}

/// Text and bytes run on. Several data parts become a JSON array, and links a JSON manifest.
fn write_parts(store: &Store, parts: &[Part], file: &mut File, path: &Path) -> Result<()> {
    let mut documents = Vec::new();
    for part in parts {
        let body = store.content(&part.body)?;
        if part.kind == PartKind::Url || (part.kind == PartKind::Data && parts.len() > 1) {
            let value = Part::new(part.kind, Body::Bytes(store.bytes(&part.body)?))
                .content()
                .unwrap_or_default();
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
