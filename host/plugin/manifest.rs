//! What a plugin says about itself. Listing, help and consent need nothing else.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::fields::Fields;
use super::path::PluginPath;
use super::{grants, plan};
use crate::base::error::{Code, Error, Result};
use crate::base::schema::Schema;
use crate::base::text::check_name;
use crate::config::parse_toml;
use crate::model::{Authority, Network};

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

/// One kind of task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TaskSpec {
    pub id: String,
    pub label: String,
    pub authority: Authority,
    pub description: Option<String>,
    pub icon: Option<String>,
    /// A hint for TEXT.
    pub placeholder: Option<String>,
    /// Where the task is meant to be launched from.
    pub source: Option<String>,
    pub done_when: Option<String>,
    #[serde(default)]
    pub steps: Vec<String>,
    #[serde(default)]
    pub reads: Vec<String>,
    #[serde(default)]
    pub network: Network,
    pub workdir: Option<String>,
    #[serde(default)]
    pub vars: BTreeMap<String, String>,
    #[serde(default)]
    pub input: Fields,
    pub result: Option<Value>,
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
            let failure = Code::InvalidInput.error(format!("its manifest is not valid: {error}"));
            failure.hint("if a newer errand packed it, upgrade errand")
        })
    }

    /// Without the keys that are not set, so that an errand which lacks one can still read it.
    pub fn to_json(&self) -> String {
        let mut json = serde_json::json!(self);
        for list in ["tasks", "exporters"] {
            let items =
                json[list].as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut);
            items.for_each(|item| item.retain(|_, value| !value.is_null()));
        }
        json.to_string()
    }

    /// With the TOML that it was read from, an error names its line.
    pub fn check(&self, source: Option<&str>, path: &Path) -> Result<()> {
        self.find_fault().map_err(|Fault(keys, error)| {
            let line =
                source.and_then(|source| line_of(source, &keys)).map(|line| format!(":{line}"));
            let keys: Vec<_> = keys.iter().skip(2).map(String::as_str).collect();
            let error = if keys.is_empty() { error } else { error.about(keys.join(".")) };
            error
                .about(format_args!("{}{}", path.display(), line.unwrap_or_default()))
                .with_code(Code::InvalidInput)
        })
    }

    fn find_fault(&self) -> Result<(), Fault> {
        at(&["task", "0", "id"], check_names("task id", self.tasks.iter().map(|task| &task.id)))?;
        at(
            &["exporter"],
            check_names("export format", self.exporters.iter().map(|exporter| &exporter.format)),
        )?;
        at(&["name"], check_name("plugin name", &self.name))?;
        if self.tasks.is_empty() && self.exporters.is_empty() {
            return at(&[], Err(Code::InvalidInput.error("it has no task and no exporter")));
        }
        for (index, task) in self.tasks.iter().enumerate() {
            let index = &index.to_string();
            let key = |key, checked| at(&["task", index, key], checked);
            key("steps", check_names("step", task.steps.iter()))?;
            key("reads", task.reads.iter().try_for_each(|read| grants::glob(read).map(drop)))?;
            key("workdir", task.workdir.as_deref().map(PluginPath::new).transpose().map(drop))?;
            key(
                if task.vars.is_empty() { "steps" } else { "vars" },
                plan::Plan::declared_by(task).map(drop),
            )?;
            key("result", task.result.as_ref().map(Schema::compile).transpose().map(drop))?;
            task.input.0.iter().try_for_each(|(name, field)| {
                at(&["task", index, "input", name], Fields::check_one(name, field))
            })?;
        }
        for (index, exporter) in self.exporters.iter().enumerate() {
            let mut options = exporter.options.0.iter();
            options.try_for_each(|(name, field)| {
                at(
                    &["exporter", &index.to_string(), "options", name],
                    Fields::check_one(name, field),
                )
            })?;
        }
        Ok(())
    }
}

/// An error, and the keys that lead to what it is about.
struct Fault(Vec<String>, Error);

fn at(keys: &[&str], checked: Result<()>) -> Result<(), Fault> {
    checked.map_err(|error| Fault(keys.iter().map(ToString::to_string).collect(), error))
}

fn line_of(source: &str, keys: &[String]) -> Option<usize> {
    let document = toml_edit::Document::parse(source).ok()?;
    // A single task's keys are at the top.
    let skipped = if document.contains_key(keys.first()?) { 0 } else { 2 };
    let item = keys.iter().skip(skipped).try_fold(document.as_item(), |item, key| {
        match key.parse::<usize>() {
            Ok(index) if item.is_array_of_tables() => item.get(index),
            _ => item.get(key),
        }
    })?;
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
