//! A payload's fields, or an exporter's options.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::base::error::{Code, Result};
use crate::base::schema::Schema;
use crate::base::text::check_name;

/// JSON Schema properties. Each is required unless it has a default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Fields(pub Map<String, Value>);

impl Fields {
    pub fn schema(&self) -> Value {
        let required = self.0.iter().filter(|(_, field)| field.get("default").is_none());
        let required: Vec<_> = required.map(|(name, _)| name).collect();
        json!({
            "type": "object",
            "properties": self.0,
            "required": required,
            "additionalProperties": false,
        })
    }

    pub(super) fn check_one(name: &str, field: &Value) -> Result<()> {
        check_name("field name", name)?;
        let schema = Schema::compile(field)?;
        let Some(default) = field.get("default") else { return Ok(()) };
        // Naming one of these hands it to the plugin, or runs it, which only the user may do.
        let is_a_grant = ["file", "task", "pull-request", "command"]
            .iter()
            .any(|format| field["format"] == *format);
        if is_a_grant && default != "" && default != 0 {
            return Err(Code::InvalidInput.error("its default can only be \"\" or 0, for none"));
        }
        schema.check(default).map_err(|error| error.about("default"))
    }

    /// [`Self::complete`], after `settings` have set fields from text. They win over `document`.
    pub fn complete_with(
        &self,
        mut document: Map<String, Value>,
        settings: &[(String, String)],
    ) -> Result<Value> {
        let mut set = Map::new();
        for (name, text) in settings {
            self.set_from_text(&mut set, name, text);
        }
        document.extend(set);
        self.complete(document)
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
        let mut values = Value::Object(given);
        whole_numbers(&mut values);
        if !all_default {
            Schema::compile(&self.schema())?.check(&values)?;
        }
        Ok(values)
    }

    /// Stores text from the command line as the type that its field has. A list gains an item.
    fn set_from_text(&self, values: &mut Map<String, Value>, name: &str, text: &str) {
        // Text that does not fit is kept as it is, for the schema to refuse with the reason.
        let typed = |field: &Value| match field["type"].as_str() {
            Some("string") => text.into(),
            _ => serde_json::from_str(text).unwrap_or_else(|_| Value::from(text)),
        };
        let field = self.0.get(name).unwrap_or(&Value::Null);
        let value = typed(field);
        if field["type"] != "array" || value.is_array() {
            values.insert(name.into(), value);
        } else if let Value::Array(list) = values.entry(name).or_insert_with(|| json!([])) {
            list.push(typed(&field["items"]));
        }
    }
}

/// JSON Schema takes 80.0 for an integer, and ProtoJSON writes it so, but a plugin's parser may
/// not.
fn whole_numbers(value: &mut Value) {
    match value {
        Value::Number(number) if number.is_f64() => {
            if let Some(float) = number.as_f64()
                && float.fract() == 0.0
                && float.abs() < 2f64.powi(53)
            {
                *value = (float as i64).into();
            }
        }
        Value::Array(items) => {
            for item in items {
                whole_numbers(item);
            }
        }
        Value::Object(fields) => {
            for field in fields.values_mut() {
                whole_numbers(field);
            }
        }
        _ => {}
    }
}
