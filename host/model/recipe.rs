use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{HostPattern, Launch};

/// How to start one local agent. `builtin/agents.toml` explains the fields.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Recipe {
    pub name: String,
    pub description: String,
    pub cli: Option<Cli>,
    pub command: Vec<String>,
    /// From the user's `args`, where it would clash with `--model`.
    pub users_model: Option<String>,
    pub users_args: Vec<String>,
    pub mode_args: Vec<String>,
    pub research_args: Vec<String>,
    pub model_args: Vec<String>,
    pub resume_args: Vec<String>,
    pub last_args: Vec<String>,
    pub env: Vec<String>,
    pub set_env: BTreeMap<String, String>,
    pub hosts: Vec<HostPattern>,
    pub needless_hosts: Vec<HostPattern>,
    pub hide: Vec<String>,
    pub hide_of_pull_requests: Vec<String>,
    pub mcp_servers: BTreeMap<String, McpServer>,
    pub readable: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
    pub files: Vec<HomeFile>,
    /// The folders of its home that hold its conversations.
    pub conversation: Vec<String>,
    pub lines: Vec<LineRule>,
    pub install: Option<String>,
    pub has_model: bool,
    pub must_be_killed: bool,
    /// The user's own commands are run as written, braces and all.
    pub placeholders: bool,
    #[serde(with = "crate::base::duration")]
    pub linger: Duration,
}

/// The agent CLIs whose logins, settings and instructions errand knows. Each has a folder in `host/agent`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Cli {
    Claude,
    Codex,
    Gemini,
    Opencode,
}

/// A file of settings in the agent's private home.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct HomeFile {
    pub to: String,
    /// JSON that goes over what is carried over of the user's.
    pub set: Option<String>,
}

/// One that the user has named for an agent: a command, or a URL.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct McpServer {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub command: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// The names of the variables that the command needs.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub env: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bearer_token_env: Option<String>,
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
    /// A warning for the task, from each item that matches `warn_when` as a line does `when`.
    pub warn: Option<String>,
    pub warn_when: BTreeMap<String, String>,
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

    pub fn model_for<'a>(&'a self, launch: &'a Launch) -> Option<&'a str> {
        launch.options.model.as_deref().or(self.users_model.as_deref())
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
