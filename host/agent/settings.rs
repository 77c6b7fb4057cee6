//! Reads the settings that a user has given an agent CLI, and picks out parts of them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::base::error::{Code, Result};
use crate::base::text;
use crate::disk::home;

/// Of the objects and lists in a file with comments, and so of their depth.
const MAX_NESTING: usize = 2000;

/// The variables that a CLI would have: the user's, and those that its own files add.
#[derive(Clone)]
pub struct Variables(pub HashMap<String, String>);

impl Variables {
    pub fn of_the_user() -> Self {
        let all = std::env::vars_os();
        Self(
            all.filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
                .collect(),
        )
    }

    /// An empty one counts as unset.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    pub fn first(&self, names: &[&str]) -> Option<&str> {
        names.iter().find_map(|name| self.get(name))
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.get(name).is_some_and(|value| {
            ["1", "true", "yes", "on"].contains(&value.to_lowercase().as_str())
        })
    }

    /// The folder that a variable names, or else `usual`, which may start with `~`.
    pub fn folder(&self, name: &str, usual: &str) -> PathBuf {
        home::expand(self.get(name).unwrap_or(usual).as_ref())
    }
}

/// JSON, with comments or without, or TOML if that is its extension. It is null if there is no such file.
pub fn read(path: &Path) -> Result<Value> {
    let Some(text) = read_text(path)? else { return Ok(Value::Null) };
    if path.extension().is_some_and(|extension| extension == "toml") {
        return toml::from_str(&text).map_err(|_| unparsable(path.display()));
    }
    parse(&text, path.display())
}

pub fn read_text(path: &Path) -> Result<Option<String>> {
    path.is_file().then(|| text::read_document(path)).transpose()
}

pub fn parse(json: &str, name: impl std::fmt::Display) -> Result<Value> {
    if json.trim().is_empty() {
        return Ok(json!({}));
    }
    // The strict parser is far quicker, and the other has no limit on depth.
    let lenient = || {
        Some(json)
            .filter(|json| json.matches(['[', '{']).count() <= MAX_NESTING)
            .and_then(|json| json5::from_str(json).ok())
    };
    serde_json::from_str(json)
        .ok()
        .or_else(lenient)
        .filter(Value::is_object)
        .ok_or_else(|| unparsable(name))
}

/// It does not quote the text, which may be a credential.
fn unparsable(name: impl std::fmt::Display) -> crate::base::error::Error {
    Code::Config.error(format!("{name} cannot be parsed"))
}

/// The variables of a `.env` file. Like the CLIs, it passes over a line that it cannot read.
pub fn read_dotenv(path: &Path) -> Result<Vec<(String, String)>> {
    let text = read_text(path)?.unwrap_or_default().replace("\r\n", "\n");
    Ok(dotenvy::from_read_iter(text.as_bytes()).flatten().collect())
}

/// The text at a JSON pointer, unless it is empty.
pub fn text_at<'a>(value: &'a Value, pointer: &str) -> Option<&'a str> {
    value.pointer(pointer)?.as_str().filter(|text| !text.trim().is_empty())
}

/// The texts at a JSON pointer, where one may stand in place of a list.
pub fn texts_at(value: &Value, pointer: &str) -> Vec<String> {
    let found = value.pointer(pointer).unwrap_or(&Value::Null);
    let items = found.as_array().map_or(std::slice::from_ref(found), Vec::as_slice);
    items.iter().filter_map(|item| item.as_str().map(String::from)).collect()
}

/// The fields of an object, each with its value as text.
pub fn pairs(object: &Value) -> Vec<(String, String)> {
    let fields = object.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    fields
        .map(|(name, value)| {
            (name.clone(), value.as_str().map_or_else(|| value.to_string(), String::from))
        })
        .collect()
}

/// Only what lies at these JSON pointers. A trailing `*` matches a prefix.
pub fn pick(value: &Value, pointers: &[&str]) -> Value {
    let mut picked = json!({});
    for pointer in pointers {
        merge(&mut picked, along(value, &pointer.split('/').skip(1).collect::<Vec<_>>()));
    }
    picked
}

fn along(value: &Value, keys: &[&str]) -> Value {
    let Some((key, rest)) = keys.split_first() else { return value.clone() };
    let fields =
        value.as_object().into_iter().flatten().filter(|(name, _)| text::matches_name(key, name));
    let picked: serde_json::Map<_, _> = fields
        .map(|(name, field)| (name.clone(), along(field, rest)))
        .filter(|(_, field)| !field.is_null())
        .collect();
    if picked.is_empty() { Value::Null } else { picked.into() }
}

/// A null in `over` changes nothing.
pub fn merge(under: &mut Value, over: Value) {
    match (under, over) {
        (_, Value::Null) => {}
        (under, Value::Object(over)) => {
            if !under.is_object() {
                *under = json!({});
            }
            for (name, field) in over.into_iter().filter(|(_, field)| !field.is_null()) {
                merge(&mut under[name], field);
            }
        }
        (under, over) => *under = over,
    }
}

/// Takes out these fields, at any depth.
pub fn remove_where(value: &mut Value, is_unwanted: &impl Fn(&str) -> bool) {
    if let Some(fields) = value.as_object_mut() {
        fields.retain(|name, _| !is_unwanted(name));
        fields.values_mut().for_each(|field| remove_where(field, is_unwanted));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_no_object_or_is_too_deep_is_refused() {
        assert!(parse("{a: 1, // Mine\n}", "").is_ok());
        for text in ["[]", "<<<<<<< HEAD", &"[".repeat(500_000)] {
            assert!(parse(text, "").is_err());
        }
    }

    #[test]
    fn only_what_is_listed_is_picked() {
        let users = json!({"model": "m", "model_size": 1, "hooks": [1], "a": {"b": 1, "c": 2}});
        let expected = json!({"model": "m", "model_size": 1, "a": {"b": 1}});
        assert_eq!(pick(&users, &["/model*", "/a/b", "/none/x"]), expected);
    }
}
