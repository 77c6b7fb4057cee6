//! Claude Code's settings, instructions and MCP servers.

mod login;

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::instructions::{Source, copy_folder, copy_skills, headed, with_imports};
use super::settings::{self, Variables};
use super::setup::{Setup, Situation};
use super::trust::{Layer, chosen_by_the_project};
use crate::base::error::Result;
use crate::base::text::matches_name;
use crate::disk::files;
use crate::disk::hidden::Hidden;

const SETTINGS: &str = ".claude/settings.json";
const LOCAL_SETTINGS: &str = ".claude/settings.local.json";
const INSTRUCTIONS: &str = ".claude/CLAUDE.md";
const MANAGED: &str = "/etc/claude-code";
const CARRIED: &[&str] =
    &["/model", "/modelOverrides", "/effortLevel", "/alwaysThinkingEnabled", "/language"];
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
        settings::merge(&mut all, settings::read(&folder.join("settings.json"))?);

        let mut shared: Vec<(_, Value)> = Vec::new();
        for name in [SETTINGS, LOCAL_SETTINGS] {
            match Layer::read(&situation.launch.project, name, setup).await? {
                Layer::Own(layer) => {
                    // What it sets, it sets over the shared file before it.
                    for (_, earlier) in &mut shared {
                        settings::remove_where(earlier, &|key| {
                            key != "env"
                                && (layer.get(key).is_some() || layer["env"].get(key).is_some())
                        });
                    }
                    settings::merge(&mut all, layer);
                }
                Layer::Shared(layer) => {
                    settings::merge(
                        &mut all,
                        settings::pick(&layer, &[CARRIED, MODEL_VARIABLES].concat()),
                    );
                    shared.push((name, layer));
                }
            }
        }
        let managed = managed_settings()?;
        let is_managed = settings::pairs(&managed["env"]).iter().any(|(name, _)| {
            is_provider_variable(name)
                && ["_URL", "_KEY", "_TOKEN"].iter().any(|ending| name.ends_with(ending))
        });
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
                    file,
                    &setting,
                    &format!(
                        "set it in your own settings too, or in a git repository's untracked {LOCAL_SETTINGS}"
                    ),
                ));
            }
        }
        Ok(Self { folder, state, settings: all, variables, is_managed })
    }

    /// Claude Code loads a project's instructions only along with its settings, which can run programs.
    /// So all of them are given as the user's own.
    async fn add_instructions(&self, situation: &Situation<'_>, setup: &mut Setup) -> Result<()> {
        let (user, project) = (Source::user(), situation.project()?);
        let own = self.folder.to_string_lossy();
        setup.append(INSTRUCTIONS, &with_imports(&user, &format!("{own}/CLAUDE.md")).await?);
        let above: Vec<_> = situation.launch.project.ancestors().skip(1).collect();
        for folder in above.into_iter().rev() {
            // It may be a stranger's checkout too, with this project nested in it.
            let outer = Source::project(folder, Hidden::default());
            for name in ["CLAUDE.md", "CLAUDE.local.md"] {
                setup.append(
                    INSTRUCTIONS,
                    &headed(
                        &folder.join(name).to_string_lossy(),
                        &with_imports(&outer, name).await?,
                    ),
                );
            }
        }
        for folder in project.folders_with(&["CLAUDE.md", "AGENTS.md"]).await? {
            let text = instructions_in(&project, &folder).await?;
            if folder.is_empty()
                || format!("{}/", situation.launch.workdir.as_deref().unwrap_or_default())
                    .starts_with(&folder)
            {
                setup.append(INSTRUCTIONS, &text);
            } else if !text.is_empty() {
                // Such a rule is loaded when a file below its folder is read.
                let rule = format!("---\npaths: [{}]\n---\n{text}", json!(format!("{folder}**")));
                setup.append(&format!(".claude/rules/folders/{folder}CLAUDE.md"), &rule);
            }
        }
        let local = with_imports(&situation.users_tree()?, "CLAUDE.local.md").await?;
        setup.append(INSTRUCTIONS, &headed("CLAUDE.local.md", &local));

        // The user's own skills win over the project's.
        for (source, folder, label) in [(&project, ".claude", "project"), (&user, &own, "user")] {
            let rules = source.files_below(&format!("{folder}/rules")).await?.unwrap_or_default();
            for (name, _) in rules.iter().filter(|(name, _)| name.ends_with(".md")) {
                let rule = with_imports(source, &format!("{folder}/rules/{name}")).await?;
                setup.append(&format!(".claude/rules/{label}/{name}"), &rule);
            }
            copy_skills(source, &format!("{folder}/skills"), ".claude/skills", setup).await?;
            copy_folder(source, &format!("{folder}/commands"), ".claude/commands", setup).await?;
        }
        let memory = memory_folder(&situation.launch.project);
        copy_folder(&user, &format!("{own}/{memory}"), &format!(".claude/{memory}"), setup).await
    }
}

/// `folder` is empty, or ends with `/`.
async fn instructions_in(project: &Source, folder: &str) -> Result<String> {
    let mut texts = Vec::new();
    for name in ["CLAUDE.md", ".claude/CLAUDE.md", "AGENTS.md"] {
        let path = format!("{folder}{name}");
        // AGENTS.md only stands in for the others, and `.claude` is no folder of the project's own.
        if (name != "AGENTS.md" || texts.is_empty()) && !folder.ends_with(".claude/") {
            texts.push(headed(&path, &with_imports(project, &path).await?));
            texts.retain(|text| !text.is_empty());
        }
    }
    Ok(texts.join("\n\n"))
}

fn memory_folder(project: &Path) -> String {
    let name = project.to_string_lossy().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    format!("projects/{name}/memory")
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
