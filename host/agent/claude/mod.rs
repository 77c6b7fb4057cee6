//! Claude Code's settings and MCP servers.

mod instructions;
mod login;

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::settings::{self, Variables};
use super::setup::{Setup, Situation};
use super::trust::{Layer, chosen_by_the_project};
use crate::base::error::Result;
use crate::base::text::matches_name;
use crate::disk::files;

const SETTINGS: &str = ".claude/settings.json";
const LOCAL_SETTINGS: &str = ".claude/settings.local.json";
const MANAGED: &str = "/etc/claude-code";
const EXCLUDES: &str = "/claudeMdExcludes";
const CARRIED: &[&str] = &[
    "/model",
    "/modelOverrides",
    "/effortLevel",
    "/alwaysThinkingEnabled",
    "/language",
    "/attribution",
    "/includeCoAuthoredBy",
    "/outputStyle",
];
const MODEL_VARIABLES: &[&str] =
    &["/env/ANTHROPIC_MODEL", "/env/ANTHROPIC_DEFAULT_*", "/env/ANTHROPIC_SMALL_FAST_MODEL"];
/// These say where a call goes, and as whom.
const PROVIDER_VARIABLES: &[&str] = &[
    "ANTHROPIC_BASE_URL",
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "ANTHROPIC_CUSTOM_HEADERS",
    "ANTHROPIC_BEDROCK_*",
    "ANTHROPIC_VERTEX_*",
    "ANTHROPIC_FOUNDRY_*",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "CLAUDE_CODE_USE_BEDROCK",
    "CLAUDE_CODE_USE_VERTEX",
    "CLAUDE_CODE_USE_FOUNDRY",
    "CLAUDE_CODE_USE_MANTLE",
    "CLAUDE_CODE_USE_ANTHROPIC_*",
];

/// What Claude Code would make of the user's files.
struct Claude {
    folder: PathBuf,
    /// `.claude.json`.
    state: Value,
    settings: Value,
    /// `claudeMdExcludes`, of which each file adds to the others.
    excluded: Vec<String>,
    variables: Variables,
    /// The machine's own settings name the provider, and nothing can overrule them.
    is_managed: bool,
}

pub async fn set_up(situation: &Situation<'_>, setup: &mut Setup) -> Result<Variables> {
    let claude = Claude::load(situation, setup).await?;
    claude.connect(situation.gateway, setup).await?;
    setup.add_settings(SETTINGS, settings::pick(&claude.settings, CARRIED));
    claude.add_instructions(situation, setup).await?;
    add_mcp_servers(situation, setup);
    Ok(claude.variables)
}

impl Claude {
    async fn load(situation: &Situation<'_>, setup: &mut Setup) -> Result<Self> {
        let mut variables = Variables::of_the_user();
        let folder = variables.folder("CLAUDE_CONFIG_DIR", "~/.claude");
        let state =
            settings::read(&variables.folder("CLAUDE_CONFIG_DIR", "~").join(".claude.json"))?;
        let mut all = settings::pick(&state, &["/env"]);
        let own = folder.join("settings.json");
        if !is_passed_over(&own, setup) {
            settings::merge(&mut all, settings::read(&own)?);
        }

        let mut excluded = settings::texts_at(&all, EXCLUDES);
        let mut shared: Vec<(_, Value)> = Vec::new();
        for (root, name) in settings_files(situation) {
            if is_passed_over(&root.join(&name), setup) {
                continue;
            }
            match Layer::read(&root, &name, setup).await? {
                Layer::Own(layer) => {
                    // What it sets, it sets over the shared file before it.
                    for (_, earlier) in &mut shared {
                        settings::remove_where(earlier, &|key| {
                            key != "env"
                                && (layer.get(key).is_some() || layer["env"].get(key).is_some())
                        });
                    }
                    excluded.extend(settings::texts_at(&layer, EXCLUDES));
                    settings::merge(&mut all, layer);
                }
                Layer::Shared(layer) => {
                    // The working tree may be the pull request, which must not silence its base.
                    if !situation.is_pull_request() {
                        excluded.extend(settings::texts_at(&layer, EXCLUDES));
                    }
                    let carried = settings::pick(&layer, &[CARRIED, MODEL_VARIABLES].concat());
                    settings::merge(&mut all, carried);
                    shared.push((name, layer));
                }
            }
        }
        let managed = managed_settings()?;
        let is_managed = settings::pairs(&managed["env"]).iter().any(|(name, _)| {
            is_provider_variable(name)
                && ["_URL", "_KEY", "_TOKEN"].iter().any(|ending| name.ends_with(ending))
        });
        excluded.extend(settings::texts_at(&managed, EXCLUDES));
        settings::merge(&mut all, managed);
        variables.0.extend(settings::pairs(&all["env"]));

        let is_in_a_cloud = ["BEDROCK", "MANTLE", "VERTEX"]
            .iter()
            .any(|cloud| variables.is_on(&format!("CLAUDE_CODE_USE_{cloud}")));
        let is_of_the_cloud = |name: &str| {
            is_in_a_cloud && ["AWS_PROFILE", "AWS_REGION", "CLOUD_ML_REGION"].contains(&name)
        };
        for (file, layer) in shared {
            let differs = |(name, value): &(String, String)| {
                (is_provider_variable(name) || is_of_the_cloud(name))
                    && variables.get(name).unwrap_or_default() != value
            };
            let has_helper =
                layer.get("apiKeyHelper").is_some() && all.get("apiKeyHelper").is_none();
            let variable =
                settings::pairs(&layer["env"]).into_iter().find(differs).map(|(name, _)| name);
            if let Some(setting) = variable.or(has_helper.then(|| "apiKeyHelper".into())) {
                return Err(chosen_by_the_project(
                    &file,
                    &setting,
                    &format!(
                        "set it in your own settings too, or in a git repository's untracked {LOCAL_SETTINGS}"
                    ),
                ));
            }
        }
        Ok(Self { folder, state, settings: all, excluded, variables, is_managed })
    }
}

/// The folder and the path of each of the project's files of settings, the weakest first.
fn settings_files(situation: &Situation) -> Vec<(PathBuf, String)> {
    let project = &situation.launch.project;
    let mut all = Vec::new();
    for folder in situation.folders() {
        all.push((project.clone(), format!("{folder}{SETTINGS}")));
        if folder.is_empty() {
            all.extend(situation.main_worktree().map(|main| (main, LOCAL_SETTINGS.into())));
        }
        all.push((project.clone(), format!("{folder}{LOCAL_SETTINGS}")));
    }
    all
}

/// Claude Code passes over a file with comments or a trailing comma.
fn is_passed_over(file: &Path, setup: &mut Setup) -> bool {
    let text = settings::read_text(file).ok().flatten().filter(|text| !text.trim().is_empty());
    let is_broken = text.is_some_and(|text| serde_json::from_str::<Value>(&text).is_err());
    if is_broken {
        setup.notes.push(format!("{} cannot be parsed, so it was passed over", file.display()));
    }
    is_broken
}

fn is_provider_variable(name: &str) -> bool {
    PROVIDER_VARIABLES.iter().any(|pattern| matches_name(pattern, name))
}

fn managed_settings() -> Result<Value> {
    let folder = Path::new(MANAGED);
    let mut more: Vec<_> =
        files::entries_in(&folder.join("managed-settings.d")).map(|entry| entry.path()).collect();
    more.retain(|path| path.extension().is_some_and(|extension| extension == "json"));
    more.sort();
    let mut all = settings::read(&folder.join("managed-settings.json"))?;
    for path in more {
        settings::merge(&mut all, settings::read(&path)?);
    }
    Ok(all)
}

fn add_mcp_servers(situation: &Situation, setup: &mut Setup) {
    for (name, server) in &situation.recipe.mcp_servers {
        let mut entry = match &server.url {
            Some(url) => json!({"type": "http", "url": url}),
            None => json!({"command": server.command[0], "args": server.command[1..]}),
        };
        entry["alwaysLoad"] = true.into();
        if let Some(variable) = &server.bearer_token_env {
            entry["headers"] = json!({"Authorization": format!("Bearer ${{{variable}}}")});
        }
        let config = json!({"mcpServers": {name: entry}}).to_string();
        setup.args.extend(["--mcp-config".into(), config, format!("--allowedTools=mcp__{name}")]);
    }
}
