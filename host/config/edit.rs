//! Changes to `config.toml` that keep the user's comments and layout.

use std::path::Path;

use toml_edit::{DocumentMut, Item, Table, TableLike};

use super::{AgentConfig, Config};
use crate::base::error::{Code, Result};
use crate::disk::{home, private};

pub fn add_agent(path: &Path, name: &str, agent: &AgentConfig, replace: bool) -> Result<()> {
    agent.check(name)?;
    let unwritable = || Code::Internal.error("cannot write the agent as TOML");
    let entry = toml::to_string(agent).map_err(|error| unwritable().because(error))?;
    let entry =
        entry.parse::<DocumentMut>().map_err(|error| unwritable().because(error.message()))?;
    edit(path, |document| {
        let agents = agents(document)?;
        if agents.contains_key(name) && !replace {
            return Err(Code::AlreadyExists
                .error(format!("there is already an agent named {name}"))
                .hint("pass --force to replace it"));
        }
        agents.insert(name, Item::Table(entry.into_table()));
        Ok(())
    })
}

pub fn remove_agent(path: &Path, name: &str) -> Result<()> {
    edit(path, |document| {
        agents(document)?.remove(name).ok_or_else(|| {
            Code::NotFound
                .error(format!("no agent named {name} was added"))
                .hint("`errand agent list` shows them; built-in agents cannot be removed")
        })?;
        if document.get("default_agent").and_then(Item::as_str) == Some(name) {
            document.remove("default_agent");
        }
        Ok(())
    })
}

fn agents(document: &mut DocumentMut) -> Result<&mut dyn TableLike> {
    let mut empty = Table::new();
    empty.set_implicit(true);
    let agents = document.entry("agents").or_insert(Item::Table(empty)).as_table_like_mut();
    agents.ok_or_else(|| Code::Config.error("`agents` in the config is not a table"))
}

fn edit(path: &Path, change: impl FnOnce(&mut DocumentMut) -> Result<()>) -> Result<()> {
    // A config kept with the user's dotfiles is often a link, which must stay one.
    let path = home::resolve(path);
    let folder = path.parent().unwrap_or(Path::new("."));
    private::create_dir(folder)?;
    let _lock = private::lock_dir(folder)?;
    let parsed = super::read(&path)?.parse::<DocumentMut>();
    // Only the message: the whole error quotes a line, which may hold a secret.
    let mut document = parsed
        .map_err(|error| Code::Config.error(path.display().to_string()).because(error.message()))?;
    change(&mut document)?;
    let source = document.to_string();
    Config::parse(&source, &path)?;
    private::replace(&path, source.as_bytes())
}
