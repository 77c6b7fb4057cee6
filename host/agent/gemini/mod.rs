//! Gemini CLI's settings, instructions and MCP servers.

mod login;
mod store;

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::instructions::{Source, copy_skills, headed, with_imports};
use super::settings::{self, Variables};
use super::setup::{Setup, Situation};
use super::trust::{Layer, chosen_by_the_project, is_users_own};
use crate::base::error::Result;

const SETTINGS: &str = ".gemini/settings.json";
const INSTRUCTIONS: &str = ".gemini/GEMINI.md";
const LOGIN_KIND: &str = "/security/auth/selectedType";
const SKILLS: [&str; 2] = [".gemini/skills", ".agents/skills"];
const CARRIED: &[&str] =
    &["/model", "/modelConfigs", "/skills", "/billing", "/context/importFormat"];
/// These say where a call goes, and as whom.
const PROVIDER_VARIABLES: &[&str] = &[
    "GEMINI_API_KEY",
    "GOOGLE_API_KEY",
    "GOOGLE_GEMINI_BASE_URL",
    "GOOGLE_VERTEX_BASE_URL",
    "CODE_ASSIST_ENDPOINT",
    "GOOGLE_GENAI_USE_VERTEXAI",
    "GOOGLE_GENAI_USE_GCA",
];

/// What Gemini CLI would make of the user's files.
struct Gemini {
    /// It holds `.gemini`.
    home: PathBuf,
    settings: Value,
    /// Those of the user's own instructions. A project must not be able to name a file in their folder.
    own_names: Vec<String>,
    variables: Variables,
}

pub async fn set_up(situation: &Situation<'_>, setup: &mut Setup) -> Result<Variables> {
    let gemini = Gemini::load(situation, setup).await?;
    setup.add_settings(SETTINGS, settings::pick(&gemini.settings, CARRIED));
    gemini.connect(situation.recipe.model_for(situation.launch), situation.gateway, setup).await?;
    gemini.add_instructions(situation, setup).await?;
    add_mcp_servers(situation, setup);
    Ok(gemini.variables)
}

impl Gemini {
    async fn load(situation: &Situation<'_>, setup: &mut Setup) -> Result<Self> {
        let mut variables = Variables::of_the_user();
        let home = variables.folder("GEMINI_CLI_HOME", "~");
        let mut all = settings::read(&home.join(SETTINGS))?;
        let own_names = names_in(&all);
        let mut wanted_login = None;
        for folder in situation.folders() {
            match Layer::read(&situation.launch.project, &format!("{folder}{SETTINGS}"), setup)
                .await?
            {
                Layer::Own(layer) => settings::merge(&mut all, layer),
                Layer::Shared(layer) => {
                    wanted_login = layer.pointer(LOGIN_KIND).cloned().or(wanted_login);
                    settings::merge(
                        &mut all,
                        settings::pick(
                            &layer,
                            &["/model/name", "/context/fileName", "/skills/disabled"],
                        ),
                    );
                }
            }
        }
        settings::merge(&mut all, settings::read("/etc/gemini-cli/settings.json".as_ref())?);
        add_dotenv(situation, &home, &mut variables).await?;
        let gemini = Self { home, settings: all, own_names, variables };
        if wanted_login.is_some_and(|kind| kind != gemini.login_kind()) {
            return Err(chosen_by_the_project(
                SETTINGS,
                "security.auth.selectedType",
                "select it in your own settings too",
            ));
        }
        Ok(gemini)
    }

    /// Gemini CLI finds the project's own by itself.
    async fn add_instructions(&self, situation: &Situation<'_>, setup: &mut Setup) -> Result<()> {
        let user = Source::user();
        let home = self.home.to_string_lossy();
        let names = names_in(&self.settings);
        for name in &self.own_names {
            setup.append(
                INSTRUCTIONS,
                &with_imports(&user, &format!("{home}/.gemini/{name}")).await?,
            );
        }
        for folder in SKILLS {
            copy_skills(&user, &format!("{home}/{folder}"), folder, setup).await?;
        }
        if !situation.is_pull_request() {
            setup.add_settings(SETTINGS, json!({"context": {"fileName": names}}));
        }
        let project = situation.project()?;
        for folder in situation.folders_out_of_sight(&project, &names).await? {
            for path in names.iter().map(|name| format!("{folder}{name}")) {
                setup.append(INSTRUCTIONS, &headed(&path, &with_imports(&project, &path).await?));
            }
            for skills in SKILLS {
                copy_skills(&project, &format!("{folder}{skills}"), skills, setup).await?;
            }
        }
        Ok(())
    }
}

/// The names of the files that hold instructions.
fn names_in(settings: &Value) -> Vec<String> {
    let added = settings::texts_at(settings, "/context/fileName").into_iter();
    ["GEMINI.md".into()]
        .into_iter()
        .chain(added.filter(|name| name != "GEMINI.md" && !name.contains('/')))
        .collect()
}

/// Gemini CLI reads the first `.env` file from the project upwards, or else that of the user's home.
async fn add_dotenv(
    situation: &Situation<'_>,
    home: &Path,
    variables: &mut Variables,
) -> Result<()> {
    let project = &situation.launch.project;
    let here = project.join(situation.folders().pop().unwrap_or_default());
    for folder in here.ancestors().chain([home]) {
        for name in [".gemini/.env", ".env"].into_iter().filter(|name| folder.join(name).is_file())
        {
            let mut added = settings::read_dotenv(&folder.join(name))?;
            added.retain(|(name, _)| !variables.0.contains_key(name));
            if folder == home || is_users_own(folder, name, project).await {
                // The rest are the project's own, and none of the agent's business.
                variables.0.extend(added.into_iter().filter(|(name, _)| {
                    ["GEMINI_", "GOOGLE_", "CODE_ASSIST_"]
                        .iter()
                        .any(|start| name.starts_with(start))
                }));
                return Ok(());
            }
            if let Some((variable, _)) = added.iter().find(|(name, value)| {
                PROVIDER_VARIABLES.contains(&name.as_str()) && !value.is_empty()
            }) {
                return Err(chosen_by_the_project(name, variable, "export that variable yourself"));
            }
            variables.0.extend(added.into_iter().filter(|(name, _)| name == "GEMINI_MODEL"));
        }
    }
    Ok(())
}

fn add_mcp_servers(situation: &Situation, setup: &mut Setup) {
    for (name, server) in &situation.recipe.mcp_servers {
        let mut entry = match &server.url {
            Some(url) => json!({"type": "http", "url": url}),
            None => json!({"command": server.command[0], "args": server.command[1..]}),
        };
        entry["trust"] = true.into();
        for variable in &server.env {
            entry["env"][variable] = format!("${{{variable}}}").into();
        }
        if let Some(variable) = &server.bearer_token_env {
            entry["headers"] = json!({"Authorization": format!("Bearer ${{{variable}}}")});
        }
        setup.add_settings(SETTINGS, json!({"mcpServers": {name: entry}}));
        setup.args.push(format!("--allowed-mcp-server-names={name}"));
    }
}
