//! OpenCode's default agent, which can have a model and a prompt of its own. A run gets those under `build`.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::agent::settings::{self, text_at};
use crate::base::error::Result;
use crate::base::text;

pub fn name_in(config: &Value) -> &str {
    text_at(config, "/default_agent").filter(|name| text::is_simple_name(name)).unwrap_or("build")
}

/// The Markdown file that defines it in one folder of settings, if there is one.
pub fn file_in(folder: &Path, name: &str) -> Option<PathBuf> {
    ["agents", "agent"]
        .map(|below| folder.join(below).join(format!("{name}.md")))
        .into_iter()
        .find(|file| file.is_file())
}

/// As a layer of settings.
pub fn read(file: &Path, name: &str) -> Result<Value> {
    let text = settings::read_text(file)?.unwrap_or_default().replace("\r\n", "\n");
    let parts = text.strip_prefix("---\n").and_then(|rest| rest.split_once("\n---"));
    let (head, prompt) = parts.unwrap_or(("", &text));
    let model = head.lines().find_map(|line| line.strip_prefix("model:"));
    let model = model
        .and_then(|value| value.split_whitespace().next())
        .map(|value| value.trim_matches(['"', '\'']));
    Ok(
        json!({"agent": {name: {"model": model, "prompt": Some(prompt.trim()).filter(|prompt| !prompt.is_empty())}}}),
    )
}

/// Makes the agent `name` of these settings their `build`.
pub fn make_default(config: &mut Value, name: &str) {
    let agent = config["agent"][name].clone();
    config["agent"] = json!({"build": agent});
}
