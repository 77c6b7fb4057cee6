//! What a plugin says about itself. Listing, help and consent need nothing else.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::path::PluginPath;
use super::{grants, plan};
use crate::config::parse_toml;
use crate::error::{Code, Result};
use crate::model::Authority;
use crate::schema::Schema;
use crate::text::check_name;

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
        let manifest = if ["name", "task", "exporter"].iter().any(|key| keys.contains_key(*key)) {
            parse_toml(source, path)?
        } else {
            let task: TaskSpec = parse_toml(source, path)?;
            Self { name: task.id.clone(), version: None, tasks: vec![task], exporters: Vec::new() }
        };
        manifest.check().map_err(|error| error.about(path.display()))?;
        Ok(manifest)
    }

    pub fn from_json(json: &[u8]) -> Result<Self> {
        serde_json::from_slice(json).map_err(|error| {
            Code::InvalidInput.error(format!("its manifest is not valid: {error}"))
        })
    }

    pub fn check(&self) -> Result<()> {
        check_name("plugin name", &self.name)?;
        if self.tasks.is_empty() && self.exporters.is_empty() {
            return Err(Code::InvalidInput.error("it has no task and no exporter"));
        }
        check_names("task id", self.tasks.iter().map(|task| &task.id))?;
        check_names("export format", self.exporters.iter().map(|exporter| &exporter.format))?;
        for task in &self.tasks {
            task.check().map_err(|error| error.about(format_args!("task {}", task.id)))?;
        }
        self.exporters.iter().try_for_each(|exporter| exporter.options.check("options"))
    }
}

impl TaskSpec {
    fn check(&self) -> Result<()> {
        check_names("step", self.steps.iter())?;
        self.reads.iter().try_for_each(|read| grants::glob(read).map(drop))?;
        self.workdir.as_deref().map(PluginPath::new).transpose()?;
        plan::Plan::declared_by(self)?;
        self.input.check("input")?;
        self.result
            .as_ref()
            .map(Schema::compile)
            .transpose()
            .map_err(|error| error.about("result"))?;
        Ok(())
    }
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

/// JSON Schema properties. Each is required unless it has a default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Fields(pub Map<String, Value>);

impl Fields {
    pub fn schema(&self) -> Value {
        let required = self.0.iter().filter(|(_, field)| field.get("default").is_none());
        let required: Vec<_> = required.map(|(name, _)| name).collect();
        json!({"type": "object", "properties": self.0, "required": required, "additionalProperties": false})
    }

    fn check(&self, what: &str) -> Result<()> {
        check_names("field name", self.0.keys())?;
        for (name, field) in &self.0 {
            let check = || {
                let schema = Schema::compile(field)?;
                // Naming one of these hands it to the plugin, which only the user may do.
                let is_a_grant = ["file", "task", "pull-request"]
                    .iter()
                    .any(|format| field["format"] == *format);
                if is_a_grant
                    && field.get("default").is_some_and(|default| default != "" && default != 0)
                {
                    return Err(
                        Code::InvalidInput.error("its default can only be \"\" or 0, for none")
                    );
                }
                field
                    .get("default")
                    .map_or(Ok(()), |value| schema.check(value).map_err(|e| e.about("default")))
            };
            check().map_err(|error| error.about(format_args!("{what}.{name}")))?;
        }
        Ok(())
    }

    /// Checks what the user gave, and fills in the defaults.
    pub fn complete(&self, mut given: Map<String, Value>) -> Result<Value> {
        if let Some(unknown) = given.keys().find(|name| !self.0.contains_key(*name)) {
            let known: Vec<_> = self.0.keys().map(String::as_str).collect();
            let known = if known.is_empty() { "there are none".into() } else { known.join(", ") };
            return Err(
                Code::InvalidInput.error(format!("{unknown:?} is not one of its fields ({known})"))
            );
        }
        // Defaults were checked with the manifest, and compiling a schema is the slow part.
        let all_default =
            given.is_empty() && self.0.values().all(|field| field.get("default").is_some());
        for (name, field) in &self.0 {
            if let Some(default) = field.get("default") {
                given.entry(name).or_insert_with(|| default.clone());
            }
        }
        let values = Value::Object(given);
        if !all_default {
            Schema::compile(&self.schema())?.check(&values)?;
        }
        Ok(values)
    }

    /// Stores text from the command line as the type that its field has. A list gains an item.
    pub fn set_from_text(&self, values: &mut Map<String, Value>, name: &str, text: &str) {
        // Text that does not fit is kept as it is, for the schema to refuse with the reason.
        let typed = |field: &Value| match field["type"].as_str() {
            Some("string") => text.into(),
            _ => serde_json::from_str(text).unwrap_or_else(|_| Value::from(text)),
        };
        let field = self.0.get(name).unwrap_or(&Value::Null);
        match typed(field) {
            value if field["type"] != "array" || value.is_array() => {
                drop(values.insert(name.into(), value))
            }
            _ => {
                let list = values.entry(name).or_insert_with(|| json!([]));
                list.as_array_mut().into_iter().for_each(|list| list.push(typed(&field["items"])));
            }
        }
    }
}
