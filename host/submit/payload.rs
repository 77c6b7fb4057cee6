//! From what the user typed to a checked payload, with the things that it names resolved.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde_json::{Map, Value, json};

use crate::app::Errand;
use crate::base::error::{Code, IoContext, Result};
use crate::base::text;
use crate::disk::hidden::may_hold_secrets;
use crate::git::Git;
use crate::plugin::{Fields, Resolved};
use crate::store::Content;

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

impl Errand {
    /// Finds what the payload's `format` fields name. An empty value, or pull request 0, names nothing.
    pub(crate) async fn resolve(
        &self,
        fields: &Fields,
        payload: &Value,
        project: &Path,
    ) -> Result<Resolved> {
        let mut resolved = Resolved::default();
        for (name, field) in &fields.0 {
            let value =
                payload[name].as_str().map_or_else(|| payload[name].to_string(), String::from);
            match field["format"].as_str() {
                Some("pull-request") if value == "0" => {}
                Some(format) if !value.is_empty() => {
                    let facts =
                        self.resolve_field(&mut resolved, name, format, &value, project).await;
                    resolved.facts.extend(
                        facts
                            .map_err(|error| error.about(name))?
                            .map(|facts| (name.clone(), facts)),
                    );
                }
                _ => {}
            }
        }
        Ok(resolved)
    }

    async fn resolve_field(
        &self,
        resolved: &mut Resolved,
        name: &str,
        format: &str,
        value: &str,
        project: &Path,
    ) -> Result<Option<Value>> {
        Ok(Some(match format {
            "git-ref" => {
                let commit = Git::at(project)?.resolve(value).await?;
                json!({"commit": resolved.revisions.entry(value.into()).or_insert(commit)})
            }
            "pull-request" => {
                let number = value.trim_start_matches('#').parse();
                let number = number
                    .map_err(|_| Code::InvalidInput.error("it takes a pull request's number"))?;
                let (head, default_branch) = Git::at(project)?.fetch_pull_request(number).await?;
                resolved.revisions.insert("HEAD".into(), default_branch);
                resolved.links.push(format!("pr:{number}"));
                json!({"number": number, "commit": resolved.head.insert(head)})
            }
            "file" => {
                resolved.files.insert(name.into(), open_named(value)?);
                let path = crate::disk::home::resolve(
                    &std::path::absolute(value).cannot_at("find", value)?,
                );
                let inside = path.strip_prefix(project).ok().filter(|_| path.is_file());
                resolved
                    .project_files
                    .extend(inside.map(|path| path.to_string_lossy().into_owned()));
                resolved.links.extend(
                    path.is_file().then(|| format!("file:{}", inside.unwrap_or(&path).display())),
                );
                json!({"name": path.file_name().map(|name| name.to_string_lossy()), "path": inside.map(Path::to_string_lossy)})
            }
            "task" => {
                let earlier = self.result_of(self.store()?.find_task(value, None)?)?;
                resolved.links.push(format!("task:{}", earlier.task.id));
                json!(earlier)
            }
            _ => return Ok(None),
        }))
    }
}

/// A pipe is copied to a file first, since a plugin may read in any order.
fn open_named(path: &str) -> Result<Content> {
    if may_hold_secrets(crate::disk::home::resolve(Path::new(path)).as_os_str().as_encoded_bytes())
    {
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
