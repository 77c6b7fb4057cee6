//! Reads OpenCode's settings, which come in layers.

use std::path::Path;

use serde_json::{Value, json};

use super::{OpenCode, agent_file};
use crate::agent::settings::{self, Variables};
use crate::agent::setup::{Setup, Situation};
use crate::agent::trust::Layer;
use crate::base::error::{Code, Result};
use crate::disk::home;

const PROJECT_FILES: [&str; 4] =
    ["opencode.json", "opencode.jsonc", ".opencode/opencode.json", ".opencode/opencode.jsonc"];

/// The weakest first.
pub fn project_files(situation: &Situation) -> Vec<String> {
    situation
        .folders()
        .iter()
        .flat_map(|folder| PROJECT_FILES.map(|name| format!("{folder}{name}")))
        .collect()
}

impl OpenCode {
    pub(super) async fn load(situation: &Situation<'_>, setup: &mut Setup) -> Result<Self> {
        let variables = Variables::of_the_user();
        let folder = home::xdg_folder("XDG_CONFIG_HOME", ".config").join("opencode");
        let mut config = json!({});
        let mut shared = Vec::new();
        let named = variables.get("OPENCODE_CONFIG").map(Into::into);
        for file in ["config.json", "opencode.json", "opencode.jsonc"]
            .map(|name| folder.join(name))
            .into_iter()
            .chain(named)
        {
            add_file(&mut config, &file, &variables)?;
        }
        for name in project_files(situation) {
            match Layer::read(&situation.launch.project, &name, setup).await? {
                Layer::Own(_) => {
                    add_file(&mut config, &situation.launch.project.join(name), &variables)?
                }
                Layer::Shared(layer) => {
                    add_shared(&mut config, &layer);
                    shared.push(layer);
                }
            }
        }
        let more = [home::expand("~/.opencode".as_ref())]
            .into_iter()
            .chain(variables.get("OPENCODE_CONFIG_DIR").map(Into::into));
        for file in more
            .flat_map(|folder| ["opencode.json", "opencode.jsonc"].map(|name| folder.join(name)))
        {
            add_file(&mut config, &file, &variables)?;
        }

        // The strongest layers may name the default agent, and they win over its file.
        let mut all = config.clone();
        add_strongest(&mut all, &variables)?;
        let name = agent_file::name_in(&all).to_owned();
        if let Some(file) = agent_file::file_in(&folder, &name) {
            settings::merge(&mut config, agent_file::read(&file, &name)?);
        }
        for below in situation.folders() {
            if let Some(file) =
                agent_file::file_in(&situation.launch.project.join(below).join(".opencode"), &name)
            {
                let layer = agent_file::read(&file, &name)?;
                add_shared(&mut config, &layer);
                shared.push(layer);
            }
        }
        add_strongest(&mut config, &variables)?;
        agent_file::make_default(&mut config, &name);
        let projects_models = shared
            .iter()
            .flat_map(|layer| [&layer["model"], &layer["agent"][&name]["model"]])
            .filter_map(|model| model.as_str().map(String::from))
            .collect();
        let shared = shared.into_iter().fold(json!({}), |mut all, layer| {
            settings::merge(&mut all, layer);
            all
        });

        let file = home::xdg_folder("XDG_DATA_HOME", ".local/share").join("opencode/auth.json");
        let (logins, login_file) = match variables.get("OPENCODE_AUTH_CONTENT") {
            Some(text) => (settings::parse(text, "OPENCODE_AUTH_CONTENT")?, None),
            None => (settings::read(&file)?, Some(file)),
        };
        let downloaded = home::xdg_folder("XDG_CACHE_HOME", ".cache").join("opencode/models.json");
        let catalogue = Some(variables.get("OPENCODE_MODELS_PATH").map_or(downloaded, Into::into))
            .filter(|file| file.is_file());
        Ok(Self {
            folder,
            config,
            shared,
            projects_models,
            logins,
            login_file,
            catalogue,
            variables,
        })
    }
}

/// A shared file may choose a model, and leave the user fewer providers.
fn add_shared(config: &mut Value, layer: &Value) {
    let chosen = settings::pick(layer, &["/model", "/default_agent", "/agent/*/model"]);
    if is_plain(&chosen.to_string()) {
        settings::merge(config, chosen);
    }
    let mut disabled =
        [&*config, layer].map(|one| settings::texts_at(one, "/disabled_providers")).concat();
    disabled.retain(|id| is_plain(id));
    config["disabled_providers"] = disabled.into();
    if layer["enabled_providers"].is_array() {
        let mut enabled = settings::texts_at(layer, "/enabled_providers");
        enabled.retain(|id| is_plain(id));
        enabled.retain(|id| {
            config["enabled_providers"].as_array().is_none_or(|own| own.iter().any(|one| one == id))
        });
        config["enabled_providers"] = enabled.into();
    }
}

/// OpenCode would fill in any other text from the user's variables and files.
fn is_plain(text: &str) -> bool {
    !["{env:", "{file:"].iter().any(|start| text.contains(start))
}

fn add_strongest(config: &mut Value, variables: &Variables) -> Result<()> {
    let given = variables.get("OPENCODE_CONFIG_CONTENT").unwrap_or_default();
    add_layer(config, given, "OPENCODE_CONFIG_CONTENT".as_ref(), variables)?;
    ["/etc/opencode/opencode.json", "/etc/opencode/opencode.jsonc"]
        .iter()
        .try_for_each(|file| add_file(config, file.as_ref(), variables))
}

fn add_file(config: &mut Value, file: &Path, variables: &Variables) -> Result<()> {
    settings::read_text(file)?.map_or(Ok(()), |text| add_layer(config, &text, file, variables))
}

/// A later layer's lists replace an earlier one's, but for `instructions`.
fn add_layer(config: &mut Value, text: &str, file: &Path, variables: &Variables) -> Result<()> {
    let mut layer = settings::parse(text, file.display())?;
    fill_in(&mut layer, file.parent().unwrap_or(file), variables)?;
    let instructions =
        [&*config, &layer].map(|one| settings::texts_at(one, "/instructions")).concat();
    settings::merge(config, layer);
    config["instructions"] = instructions.into();
    Ok(())
}

/// Puts its value in the place of each `{env:NAME}` and `{file:PATH}`.
fn fill_in(value: &mut Value, folder: &Path, variables: &Variables) -> Result<()> {
    match value {
        Value::Array(items) => {
            items.iter_mut().try_for_each(|item| fill_in(item, folder, variables))
        }
        Value::Object(fields) => {
            fields.values_mut().try_for_each(|field| fill_in(field, folder, variables))
        }
        Value::String(text) => {
            *text = replace_each(text, "{env:", |name| {
                Ok(variables.get(name).unwrap_or_default().into())
            })?;
            *text = replace_each(text, "{file:", |name| {
                let path = folder.join(home::expand(name.as_ref()));
                let missing = || {
                    Code::Config.error(format!(
                        "OpenCode's settings name {}, which is missing",
                        path.display()
                    ))
                };
                Ok(settings::read_text(&path)?.ok_or_else(missing)?.trim().into())
            })?;
            Ok(())
        }
        _ => Ok(()),
    }
}

/// Each name that stands between `start` and `}`.
pub fn replace_each(
    text: &str,
    start: &str,
    value_of: impl Fn(&str) -> Result<String>,
) -> Result<String> {
    let mut pieces = text.split(start);
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        match piece.split_once('}') {
            Some((name, rest)) => filled += &(value_of(name)? + rest),
            None => filled += &format!("{start}{piece}"),
        }
    }
    Ok(filled)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shared_file_cannot_have_opencode_read_a_file_or_a_variable() {
        let ids = ["{file:~/.ssh/id_rsa}", "groq", "{env:KEY}"];
        let layer = json!({"model": ids[0], "disabled_providers": ids, "enabled_providers": ids});
        let mut config = json!({});
        add_shared(&mut config, &layer);
        assert_eq!(config, json!({"disabled_providers": ["groq"], "enabled_providers": ["groq"]}));
    }
}
