//! Reads the user's settings for an agent CLI, and picks out what a run needs from them.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::base::error::{Code, Result};
use crate::base::secrets::is_secret_name;
use crate::base::text;
use crate::disk::home;
use crate::model::{HomeFile, HostPattern};

/// What the carried settings point to.
#[derive(Default)]
pub struct Found {
    pub hosts: Vec<HostPattern>,
    /// Variables that hold a provider's key.
    pub variables: Vec<String>,
    pub secrets: Vec<String>,
}

impl Found {
    pub fn add(&mut self, settings: &Value, is_login: bool) {
        for (name, value) in settings.as_object().into_iter().flatten() {
            let Some(text) = value.as_str() else {
                self.add(value, is_login);
                continue;
            };
            let name = name.to_lowercase().replace('_', "");
            if name.ends_with("baseurl")
                && let Ok(url) = text.parse()
                && let Some(host) = HostPattern::of_url(&url)
            {
                self.hosts.push(host);
            }
            let is_token = is_login && ["key", "access", "refresh"].contains(&name.as_str());
            if let Some(variable) = variable_named_by(&name, text) {
                self.variables.push(variable.into());
            } else if is_token || is_secret_name(&name) {
                self.secrets.push(text.into());
            }
        }
    }
}

/// OpenCode names a variable as `{env:NAME}`, and Codex with the setting `env_key`.
fn variable_named_by<'a>(setting: &str, text: &'a str) -> Option<&'a str> {
    let in_braces = text.strip_prefix("{env:").and_then(|rest| rest.strip_suffix('}'));
    in_braces.or((setting == "envkey").then_some(text))
}

/// Where the user's file is, and what it holds. It is null if there is none.
pub fn read(file: &HomeFile) -> Result<(Option<PathBuf>, Value)> {
    for place in &file.from {
        let path = if let Some(rest) = place.strip_prefix('$') {
            let (variable, below) = rest.split_once('/').unwrap_or((rest, ""));
            match std::env::var(variable).unwrap_or_default() {
                json if json.trim_start().starts_with('{') => {
                    return Ok((None, parse(&json, false, variable)?));
                }
                unset if unset.is_empty() => continue,
                path if below.is_empty() => path.into(),
                folder => PathBuf::from(folder).join(below),
            }
        } else {
            home::expand(place.as_ref())
        };
        if path.is_file() {
            let is_toml = path.extension().is_some_and(|extension| extension == "toml");
            let value = parse(&text::read_document(&path)?, is_toml, &path.to_string_lossy())?;
            return Ok((Some(path), value));
        }
    }
    Ok((None, Value::Null))
}

/// The error does not quote the text, which may be a credential.
fn parse(text: &str, is_toml: bool, name: &str) -> Result<Value> {
    if text.trim().is_empty() {
        return Ok(json!({}));
    }
    let parsed = if is_toml { toml::from_str(text).ok() } else { json5::from_str(text).ok() };
    parsed.ok_or_else(|| Code::Config.error(format!("{name} cannot be parsed")))
}

/// The agent's copy, or `None` if it needs none.
pub fn for_the_agent(file: &HomeFile, original: &Value) -> Option<Value> {
    let fixed = |json: &Option<String>| {
        json.as_ref()
            .map_or(Value::Null, |json| serde_json::from_str(json).expect("valid in the recipe"))
    };
    let mut copy = fixed(&file.default);
    if file.keep.is_empty() {
        merge(&mut copy, original.clone());
    }
    for pointer in &file.keep {
        merge(&mut copy, pick(original, &pointer.split('/').skip(1).collect::<Vec<_>>()));
    }
    merge(&mut copy, fixed(&file.set));
    for pointer in &file.blank {
        if let Some(token) = copy.pointer_mut(pointer) {
            *token = "".into();
        }
    }
    (!copy.is_null()).then_some(copy)
}

/// What lies along `keys`, inside the objects that lead to it.
fn pick(value: &Value, keys: &[&str]) -> Value {
    let Some((key, rest)) = keys.split_first() else { return value.clone() };
    let fields =
        value.as_object().into_iter().flatten().filter(|(name, _)| text::matches_name(key, name));
    let picked: serde_json::Map<_, _> = fields
        .map(|(name, field)| (name.clone(), pick(field, rest)))
        .filter(|(_, field)| !field.is_null())
        .collect();
    if picked.is_empty() { Value::Null } else { picked.into() }
}

fn merge(under: &mut Value, over: Value) {
    match (under, over) {
        (_, Value::Null) => {}
        (Value::Object(under), Value::Object(over)) => {
            for (name, field) in over {
                merge(under.entry(name).or_insert(Value::Null), field);
            }
        }
        (under, over) => *under = over,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_listed_is_carried_over() {
        let file = HomeFile {
            keep: vec!["/model".into(), "/env/API_*".into(), "/login".into()],
            blank: vec!["/login/refresh".into()],
            set: Some(r#"{"mcp": 1}"#.into()),
            ..HomeFile::default()
        };
        let users = json!({
            "model": "m",
            "hooks": [1],
            "env": {"API_BASE_URL": "http://h:1", "AWS": "x"},
            "login": {"refresh": "r"},
        });
        let copy = for_the_agent(&file, &users).unwrap();
        let expected = json!({
            "model": "m",
            "env": {"API_BASE_URL": "http://h:1"},
            "login": {"refresh": ""},
            "mcp": 1,
        });
        assert_eq!(copy, expected);
        let mut found = Found::default();
        found.add(&copy, false);
        assert_eq!(found.hosts[0].to_string(), "h:1");
    }
}
