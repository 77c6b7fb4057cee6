//! What a plugin says about itself. Listing, help and consent need nothing else.

use std::collections::HashSet;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::fields::Fields;
use super::path::{PluginPath, glob};
use super::plan::Plan;
use super::task_spec::TaskSpec;
use crate::base::error::{Code, Error, Result};
use crate::base::schema::Schema;
use crate::base::text::check_name;
use crate::config::parse_toml;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    #[serde(default, alias = "task")]
    pub tasks: Vec<TaskSpec>,
    #[serde(default, alias = "exporter")]
    pub exporters: Vec<ExporterSpec>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ExporterSpec {
    pub format: String,
    pub description: Option<String>,
    #[serde(default)]
    pub options: Fields,
}

impl Manifest {
    /// Reads and checks a `plugin.toml`. A plugin with one task may be just that task's keys.
    pub fn from_toml(source: &str, path: &Path) -> Result<Self> {
        let keys: toml::Table = parse_toml(source, path)?;
        let is_whole = ["name", "task", "exporter"].iter().any(|key| keys.contains_key(*key));
        let manifest =
            if is_whole { parse_toml(source, path)? } else { Self::of_one_task(source, path)? };
        manifest.check(Some(source), path).map(|()| manifest)
    }

    pub fn of_one_task(source: &str, path: &Path) -> Result<Self> {
        let task: TaskSpec = parse_toml(source, path)?;
        Ok(Self { name: task.id.clone(), version: None, tasks: vec![task], exporters: Vec::new() })
    }

    pub fn from_json(json: &[u8]) -> Result<Self> {
        serde_json::from_slice(json).map_err(|error| {
            let failure = Code::InvalidInput.error("its manifest is not valid").because(error);
            failure.hint("if a newer errand packed it, upgrade errand")
        })
    }

    /// Without the keys that are not set, so that an errand which lacks one can still read it.
    pub fn to_json(&self) -> String {
        let mut json = serde_json::json!(self);
        for list in ["tasks", "exporters"] {
            let items = json[list].as_array_mut().into_iter().flatten();
            for item in items.filter_map(Value::as_object_mut) {
                item.retain(|_, value| !value.is_null());
            }
        }
        json.to_string()
    }

    /// With the TOML that it was read from, an error names its line.
    pub fn check(&self, source: Option<&str>, path: &Path) -> Result<()> {
        let Err(KeyError { keys, error }) = self.check_keys() else { return Ok(()) };
        let place = match source.and_then(|source| line_of(source, &keys)) {
            Some(line) => format!("{}:{line}", path.display()),
            None => path.display().to_string(),
        };
        // The first two only say which task or exporter it is.
        let error = match &keys[..] {
            [_, _, inner @ ..] if !inner.is_empty() => error.about(inner.join(".")),
            _ => error,
        };
        Err(error.about(place).with_code(Code::InvalidInput))
    }

    fn check_keys(&self) -> Result<(), KeyError> {
        at(&["task", "0", "id"], check_names("task id", self.tasks.iter().map(|task| &task.id)))?;
        at(
            &["exporter"],
            check_names("export format", self.exporters.iter().map(|exporter| &exporter.format)),
        )?;
        at(&["name"], check_name("plugin name", &self.name))?;
        if self.tasks.is_empty() && self.exporters.is_empty() {
            let error = Code::InvalidInput.error("it has no task and no exporter");
            return Err(KeyError { keys: Vec::new(), error });
        }
        for (index, task) in self.tasks.iter().enumerate() {
            check_task(&index.to_string(), task)?;
        }
        for (index, exporter) in self.exporters.iter().enumerate() {
            for (name, field) in &exporter.options.0 {
                let keys = ["exporter", &index.to_string(), "options", name];
                at(&keys, Fields::check_one(name, field))?;
            }
        }
        Ok(())
    }
}

fn check_task(index: &str, task: &TaskSpec) -> Result<(), KeyError> {
    at(&["task", index, "steps"], check_names("step", task.steps.iter()))?;
    for read in &task.reads {
        at(&["task", index, "reads"], glob(read))?;
    }
    if let Some(workdir) = &task.workdir {
        at(&["task", index, "workdir"], PluginPath::new(workdir))?;
    }
    let plan_key = if task.vars.is_empty() { "steps" } else { "vars" };
    at(&["task", index, plan_key], Plan::declared_by(task))?;
    if let Some(schema) = &task.result {
        at(&["task", index, "result"], Schema::compile(schema))?;
    }
    for (name, field) in &task.input.0 {
        at(&["task", index, "input", name], Fields::check_one(name, field))?;
    }
    Ok(())
}

/// An error, and the keys that lead to what it is about.
struct KeyError {
    keys: Vec<String>,
    error: Error,
}

fn at<T>(keys: &[&str], checked: Result<T>) -> Result<(), KeyError> {
    let Err(error) = checked else { return Ok(()) };
    Err(KeyError { keys: keys.iter().map(ToString::to_string).collect(), error })
}

fn line_of(source: &str, keys: &[String]) -> Option<usize> {
    let document = toml_edit::Document::parse(source).ok()?;
    // A single task's keys are at the top.
    let skipped = if document.contains_key(keys.first()?) { 0 } else { 2 };
    let mut item = document.as_item();
    for key in keys.iter().skip(skipped) {
        item = match key.parse::<usize>() {
            Ok(index) if item.is_array_of_tables() => item.get(index)?,
            _ => item.get(key)?,
        };
    }
    let span = item.span().or_else(|| item.as_table_like()?.iter().next()?.1.span())?;
    Some(source[..span.start].matches('\n').count() + 1)
}

fn check_names<'a>(what: &str, names: impl Iterator<Item = &'a String>) -> Result<()> {
    let mut seen = HashSet::new();
    for name in names {
        check_name(what, name)?;
        if !seen.insert(name) {
            return Err(Code::InvalidInput.error(format!("the {what} {name:?} appears twice")));
        }
    }
    Ok(())
}
