//! Codex's settings, instructions and MCP servers.

mod chatgpt;
mod login;

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::instructions::{Source, copy_skills, headed};
use super::settings::{self, Variables, text_at};
use super::setup::{Setup, Situation};
use crate::base::error::{Code, Result};
use crate::base::logging::OrLog;
use crate::disk::home;

const CONFIG: &str = ".codex/config.toml";
const INSTRUCTIONS: &str = ".codex/AGENTS.md";
const CARRIED: &[&str] = &[
    "/model",
    "/model_reasoning_*",
    "/model_verbosity",
    "/model_context_window",
    "/model_auto_compact_*",
    "/model_supports_*",
    "/service_tier",
    "/personality",
    "/instructions",
    "/developer_instructions",
    "/compact_prompt",
    "/project_doc_*",
    "/project_root_markers",
    "/tool_output_token_limit",
];
/// Settings that name a file, which the agent is given a copy of.
const FILE_SETTINGS: &[&str] =
    &["model_instructions_file", "model_catalog_json", "experimental_compact_prompt_file"];

/// Codex gives an MCP server only the variables that are named. These lead it through the run's proxy.
const INHERITED: [&str; 6] =
    ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy", "NO_PROXY", "NODE_USE_ENV_PROXY"];

/// What Codex would make of the user's files.
struct Codex {
    folder: PathBuf,
    config: Value,
    variables: Variables,
}

pub async fn set_up(situation: &Situation<'_>, setup: &mut Setup) -> Result<Variables> {
    let mut variables = Variables::of_the_user();
    let folder = variables.folder("CODEX_HOME", "~/.codex");
    let own_variables = settings::read_dotenv(&folder.join(".env"))?;
    variables.0.extend(own_variables.into_iter().filter(|(name, _)| !name.starts_with("CODEX_")));
    let mut config = settings::read("/etc/codex/config.toml".as_ref())?;
    settings::merge(&mut config, settings::read(&folder.join("config.toml"))?);
    let codex = Codex { folder, config, variables };

    carry_over(&codex.config, &Source::user(), &codex.folder, situation, setup).await?;
    let project = situation.project()?;
    let is_trusted = |root: &Path| {
        codex.config["projects"][&*root.to_string_lossy()]["trust_level"] == "trusted"
    };
    if is_trusted(&situation.launch.project)
        || situation.main_worktree().as_deref().is_some_and(is_trusted)
    {
        for folder in situation.folders() {
            let text = project.text(&format!("{folder}{CONFIG}")).await?.unwrap_or_default();
            let layer = toml::from_str(&text)
                .or_log("read the project's settings for Codex")
                .unwrap_or_default();
            carry_over(&layer, &project, format!("{folder}.codex").as_ref(), situation, setup)
                .await?;
        }
    }
    codex.connect(situation.gateway, setup).await?;
    codex.add_instructions(situation, &project, setup).await?;
    add_mcp_servers(situation, setup);
    Ok(codex.variables)
}

/// The paths in `layer` start from `folder` of `source`.
async fn carry_over(
    layer: &Value,
    source: &Source,
    folder: &Path,
    situation: &Situation<'_>,
    setup: &mut Setup,
) -> Result<()> {
    setup.add_settings(CONFIG, settings::pick(layer, CARRIED));
    for &setting in FILE_SETTINGS {
        let Some(named) = layer[setting].as_str() else { continue };
        let path = folder.join(home::expand(named.as_ref()));
        let text = source.text(&path.to_string_lossy()).await?;
        let text = text.ok_or_else(|| {
            Code::Config
                .error(format!("Codex's {setting} names {}, which cannot be read", path.display()))
        })?;
        let copy = format!(".codex/{setting}");
        setup.add_settings(CONFIG, json!({setting: situation.home.join(&copy)}));
        setup.files.insert(copy, text.into());
    }
    Ok(())
}

impl Codex {
    /// Codex finds the project's own by itself, and trusts nothing else there.
    async fn add_instructions(
        &self,
        situation: &Situation<'_>,
        project: &Source,
        setup: &mut Setup,
    ) -> Result<()> {
        let user = Source::user();
        let own = self.folder.to_string_lossy();
        let mut names = vec!["AGENTS.override.md".to_owned(), "AGENTS.md".into()];
        let in_folder = |folder: &str, names: &[String]| {
            names.iter().map(|name| format!("{folder}{name}")).collect::<Vec<_>>()
        };
        if let Some((_, text)) = user.first_text(&in_folder(&format!("{own}/"), &names)).await? {
            setup.append(INSTRUCTIONS, &text);
        }
        copy_skills(&user, &format!("{own}/skills"), ".codex/skills", setup).await?;
        copy_skills(
            &user,
            &home::expand("~/.agents/skills".as_ref()).to_string_lossy(),
            ".agents/skills",
            setup,
        )
        .await?;
        self.remove_disabled_skills(setup);
        if situation.is_pull_request() {
            setup.add_settings(CONFIG, json!({"project_doc_max_bytes": 0}));
        }
        names.extend(settings::texts_at(&self.config, "/project_doc_fallback_filenames"));
        for folder in situation.folders_out_of_sight(project, &names).await? {
            if let Some((path, text)) = project.first_text(&in_folder(&folder, &names)).await? {
                setup.append(INSTRUCTIONS, &headed(&path, &text));
            }
            for skills in [".agents/skills", ".codex/skills"] {
                copy_skills(project, &format!("{folder}{skills}"), skills, setup).await?;
            }
        }
        Ok(())
    }

    /// The user names them by their path, which is not that of the copies.
    fn remove_disabled_skills(&self, setup: &mut Setup) {
        let entries = self.config["skills"]["config"].as_array().into_iter().flatten();
        for path in entries
            .filter(|entry| entry["enabled"] == false)
            .filter_map(|entry| text_at(entry, "/path"))
        {
            if let Some((_, name)) = path.trim_end_matches("/SKILL.md").rsplit_once("/skills/") {
                setup.files.retain(|copy, _| !copy.contains(&format!("/skills/{name}/")));
            }
        }
    }
}

fn add_mcp_servers(situation: &Situation, setup: &mut Setup) {
    for (name, server) in &situation.recipe.mcp_servers {
        let mut entry = match &server.url {
            Some(url) => json!({"url": url, "bearer_token_env_var": server.bearer_token_env}),
            None => {
                json!({"command": server.command[0], "args": server.command[1..], "env_vars": Vec::from_iter(server.env.iter().map(String::as_str).chain(INHERITED))})
            }
        };
        entry["default_tools_approval_mode"] = "approve".into();
        entry["required"] = true.into();
        setup.add_settings(CONFIG, json!({"mcp_servers": {name: entry}}));
    }
}
