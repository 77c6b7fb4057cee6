use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::HostPattern;

/// How to start one local agent. `builtin/agents.toml` explains the fields.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Recipe {
    pub name: String,
    pub description: String,
    pub command: Vec<String>,
    pub mode_args: Vec<String>,
    pub research_args: Vec<String>,
    pub model_args: Vec<String>,
    pub resume_args: Vec<String>,
    pub last_args: Vec<String>,
    pub env: Vec<String>,
    pub set_env: BTreeMap<String, String>,
    pub hosts: Vec<HostPattern>,
    pub url_env: Vec<String>,
    pub readable: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
    pub files: Vec<HomeFile>,
    /// The folders of its home that hold its conversations.
    pub conversation: Vec<String>,
    pub lines: Vec<LineRule>,
    pub install: Option<String>,
    pub has_model: bool,
    /// The user's own commands are run as written, braces and all.
    pub placeholders: bool,
    #[serde(with = "crate::base::duration")]
    pub linger: Duration,
}

/// A file in the agent's private home, made from one of the user's. Keys are JSON pointers.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct HomeFile {
    pub to: String,
    /// The first that exists is used. A variable may hold the JSON itself.
    pub from: Vec<String>,
    /// Whether having this file means being logged in.
    pub login: bool,
    /// All that is carried over, if any is listed. A trailing `*` matches a prefix.
    pub keep: Vec<String>,
    /// Emptied in the copy. Spending a single-use refresh token there would log the user out.
    pub blank: Vec<String>,
    /// JSON that goes under the user's, and JSON that goes over it.
    pub default: Option<String>,
    pub set: Option<String>,
    /// A folder where the agent keeps copies of this file, removed along with it.
    pub backups: Option<String>,
    pub renew: Option<Renewal>,
    /// The fields of each entry that are copied back to the user's file when the agent changes them.
    pub give_back: Vec<String>,
}

/// How the agent's own program renews the user's login, with no call to a model.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Renewal {
    /// Leads to milliseconds since 1970, or to a JWT.
    pub expiry: String,
    pub command: Vec<String>,
    pub input: String,
    /// It has finished once it prints this, or else once it exits.
    pub until: Option<String>,
}

/// What one kind of JSON line from the agent means. Keys are JSON pointers.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct LineRule {
    pub when: BTreeMap<String, String>,
    /// `show` applies to each item of this list.
    pub each: Option<String>,
    /// The first of these whose every `{/pointer}` has a value is shown.
    pub show: Vec<String>,
    pub session: Option<String>,
    /// Summed, over the pointers and over the lines.
    pub input_tokens: Vec<String>,
    pub output_tokens: Vec<String>,
    pub cost_usd: Vec<String>,
    /// The line's figures are for the whole conversation, earlier runs included.
    pub cumulative: bool,
}

impl Recipe {
    /// Each built-in recipe's name and source. Only the one that is used gets parsed.
    pub fn builtin_sources() -> impl Iterator<Item = (&'static str, &'static str)> {
        let sources = include_str!("../builtin/agents.toml").split("\n[[agent]]\n").skip(1);
        sources.map(|source| (source.split('"').nth(1).expect("the name comes first"), source))
    }

    pub fn is_builtin(name: &str) -> bool {
        Self::builtin_sources().any(|(known, _)| known == name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_built_in_recipes_are_found_by_name_and_have_no_misspelt_key() {
        let file: toml::Table = include_str!("../builtin/agents.toml").parse().unwrap();
        let agents = file["agent"].as_array().unwrap();
        let names: Vec<_> = agents.iter().map(|agent| agent["name"].as_str().unwrap()).collect();
        assert_eq!(Vec::from_iter(Recipe::builtin_sources().map(|(name, _)| name)), names);
        for agent in agents {
            let recipe: Recipe = agent.clone().try_into().unwrap();
            assert_has_every_key(&serde_json::json!(agent), &serde_json::json!(recipe));
        }
    }

    fn assert_has_every_key(written: &serde_json::Value, read: &serde_json::Value) {
        for (key, value) in written.as_object().into_iter().flatten() {
            assert_has_every_key(value, read.get(key).unwrap_or_else(|| panic!("no key {key}")));
        }
        for (index, value) in written.as_array().into_iter().flatten().enumerate() {
            assert_has_every_key(value, &read[index]);
        }
    }
}
