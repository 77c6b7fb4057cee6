//! From what the user typed to a checked payload, with the things that it names resolved.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use super::RunRequest;
use crate::app::Errand;
use crate::base::error::{Code, Error, IoContext, Result};
use crate::base::text;
use crate::disk::hidden::may_hold_secrets;
use crate::disk::home;
use crate::git::Git;
use crate::model::{KeptFile, Task};
use crate::plugin::{Fields, Resolved};
use crate::store::Content;
use crate::view;

/// A `task` field of this name also chooses where the task starts.
const FROM: &str = "from";
/// So does a `git-ref` field of this name, if by default it names nothing.
const HEAD: &str = "head";
const MAX_PIPED_BYTES: u64 = 1 << 30;

#[derive(Clone, Default)]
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
            .map_err(|error| Code::InvalidInput.error(format!("{name} is not JSON")).because(error))
    }

    pub fn read_document(argument: Option<&str>) -> Result<Map<String, Value>> {
        match argument.map(Self::read_json).transpose().map_err(|error| error.about("--payload"))? {
            None => Ok(Map::new()),
            Some(Value::Object(document)) => Ok(document),
            Some(_) => Err(Code::InvalidInput.error("--payload must be a JSON object")),
        }
    }

    pub fn check(&self, fields: &Fields) -> Result<Value> {
        fields.complete_with(self.document.clone(), &self.settings)
    }
}

/// What a payload names.
#[derive(Default)]
pub struct Named {
    pub resolved: Resolved,
    /// The task to start from.
    pub from: Option<Task>,
}

impl Errand {
    /// Puts each task's id in place of `last` or a prefix, which may mean another task later.
    /// Of several `--from`, the last is the field's value.
    pub(super) fn pin_task_names(&self, request: &mut RunRequest) -> Result<()> {
        for (field, default) in self.task_fields(request)? {
            let id_of = |name: &str| {
                let key = self.find_task_from(&request.dir, name, None);
                Ok::<_, Error>(self.task(key.map_err(|error| error.about(&field))?)?.id)
            };
            let given = request.payload.settings.extract_if(.., |(name, _)| *name == field);
            let mut names: Vec<_> = given.map(|(_, name)| name).collect();
            let in_document = request.payload.document.get(&field).cloned();
            let mut value = names.pop().map(Value::from).or(in_document).unwrap_or(default);
            if field == FROM {
                for name in names {
                    request.also_from.push(id_of(&name)?);
                }
            }
            if let Some(name) = value.as_str().filter(|name| !name.is_empty()) {
                value = id_of(name)?.into();
            }
            if !value.is_null() {
                request.payload.document.insert(field, value);
            }
        }
        Ok(())
    }

    pub(super) fn rename_task_in_payload(
        &self,
        request: &mut RunRequest,
        old_id: &str,
        new_id: &str,
    ) -> Result<()> {
        for id in request.also_from.iter_mut().filter(|id| *id == old_id) {
            *id = new_id.into();
        }
        for (field, _) in self.task_fields(request)? {
            if let Some(value) =
                request.payload.document.get_mut(&field).filter(|value| *value == old_id)
            {
                *value = new_id.into();
            }
        }
        Ok(())
    }

    /// Their names and defaults.
    fn task_fields(&self, request: &RunRequest) -> Result<Vec<(String, Value)>> {
        let fields = self.catalog.definition(&request.definition)?.spec.input.0.iter();
        let of_tasks =
            fields.filter(|(_, field)| field["format"] == "task" && field["type"] == "string");
        Ok(of_tasks.map(|(name, field)| (name.clone(), field["default"].clone())).collect())
    }

    /// Finds what the payload's `format` fields name. An empty value, or pull request 0, names nothing.
    pub(crate) async fn resolve(
        &self,
        fields: &Fields,
        payload: &Value,
        project: &Path,
        kept_files: &BTreeMap<String, KeptFile>,
    ) -> Result<Named> {
        let mut named = Named::default();
        for (name, field) in &fields.0 {
            let value =
                payload[name].as_str().map_or_else(|| payload[name].to_string(), String::from);
            let resolved = &mut named.resolved;
            let facts = match field["format"].as_str() {
                _ if value.is_empty() => continue,
                Some("git-ref") => {
                    resolve_ref(resolved, project, &value, names_the_start(name, field)).await
                }
                Some("pull-request") if value != "0" => {
                    resolve_pull_request(resolved, project, &value).await
                }
                Some("file") => {
                    resolve_file(resolved, project, name, &value, kept_files.get(name)).await
                }
                Some("task") => self.resolve_task(&mut named, project, name, &value),
                _ => continue,
            };
            named.resolved.facts.insert(name.clone(), facts.map_err(|error| error.about(name))?);
        }
        Ok(named)
    }

    fn resolve_task(
        &self,
        named: &mut Named,
        project: &Path,
        field: &str,
        name: &str,
    ) -> Result<Value> {
        let earlier = self.result_of(self.find_task_from(project, name, None)?)?;
        named.resolved.links.push(format!("task:{}", earlier.task.id));
        let facts = view::plugin::earlier_task(&earlier);
        if field == FROM {
            named.from = Some(earlier.task);
        }
        Ok(facts)
    }
}

pub(super) fn names_the_start(name: &str, field: &Value) -> bool {
    name == HEAD && field["format"] == "git-ref" && field["default"] == ""
}

async fn resolve_ref(
    resolved: &mut Resolved,
    project: &Path,
    name: &str,
    is_the_start: bool,
) -> Result<Value> {
    let commit = Git::at(project)?.resolve(name).await?;
    let commit = resolved.revisions.entry(name.into()).or_insert(commit).clone();
    if is_the_start {
        set_head(resolved, &commit)?;
    }
    Ok(json!({"commit": commit}))
}

async fn resolve_pull_request(
    resolved: &mut Resolved,
    project: &Path,
    name: &str,
) -> Result<Value> {
    let number = name.trim_start_matches('#').parse();
    let number =
        number.map_err(|_| Code::InvalidInput.error("it takes a pull request's number"))?;
    let (head, default_branch) = Git::at(project)?.fetch_pull_request(number).await?;
    resolved.default_branch = Some(default_branch.clone());
    resolved.revisions.insert("HEAD".into(), default_branch);
    resolved.links.push(format!("pr:{number}"));
    set_head(resolved, &head)?;
    Ok(json!({"number": number, "commit": head}))
}

fn set_head(resolved: &mut Resolved, commit: &str) -> Result<()> {
    match resolved.head.replace(commit.into()) {
        Some(_) => {
            Err(Code::InvalidInput
                .error("it cannot start both from a pull request and from --head"))
        }
        None => Ok(()),
    }
}

async fn resolve_file(
    resolved: &mut Resolved,
    project: &Path,
    field: &str,
    name: &str,
    kept: Option<&KeptFile>,
) -> Result<Value> {
    let path = match kept {
        Some(kept) => kept.original.clone(),
        None => absolute(name)?,
    };
    let is_file = path.is_file();
    let inside = if is_file { path.strip_prefix(project).ok() } else { None };
    let source = match kept {
        // The task that was waited for may have changed the project's own.
        Some(_) if inside.is_some() => path.clone(),
        Some(kept) => kept.copy.clone(),
        None => name.into(),
    };
    if may_hold_secrets(
        home::resolve(if kept.is_some() { &path } else { &source }).as_os_str().as_encoded_bytes(),
    ) {
        return Err(
            Code::Denied.error(format!("{name} may hold secrets, so no plugin can read it"))
        );
    }
    resolved.files.insert(field.into(), open_named(source).await?);
    if let Some(inside) = inside {
        resolved.project_files.push(inside.to_string_lossy().into());
    }
    if is_file {
        resolved.links.push(format!("file:{}", inside.unwrap_or(&path).display()));
    }
    let file_name = path.file_name().map(|name| name.to_string_lossy());
    Ok(json!({"name": file_name, "path": inside.map(Path::to_string_lossy)}))
}

pub(super) fn absolute(path: &str) -> Result<PathBuf> {
    Ok(home::resolve(&std::path::absolute(path).cannot_at("find", path)?))
}

/// On another thread, since a pipe or a terminal may block, and Ctrl-C must still work.
async fn open_named(path: PathBuf) -> Result<Content> {
    let source = if path == Path::new("-") { "/dev/stdin".into() } else { path.clone() };
    let opened = tokio::task::spawn_blocking(move || open_seekable(&source)).await;
    let opened = opened.unwrap_or_else(|error| Err(error.into()));
    opened.cannot_at("read", path).map_err(|error| error.with_code(Code::InvalidInput))
}

/// A pipe is copied to a file first, since a plugin may read in any order.
fn open_seekable(path: &Path) -> std::io::Result<Content> {
    let mut file = File::open(path)?;
    if !file.metadata()?.is_file() {
        let mut copy = tempfile::tempfile()?;
        if std::io::copy(&mut file.take(MAX_PIPED_BYTES + 1), &mut copy)? > MAX_PIPED_BYTES {
            return Err(std::io::Error::other("a pipe may carry at most 1 GiB"));
        }
        file = copy;
    }
    file.metadata().map(|metadata| Content::of_file(file, metadata.len()))
}
