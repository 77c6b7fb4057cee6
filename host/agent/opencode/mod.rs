//! OpenCode's settings, instructions and MCP servers.

mod agent_file;
mod choice;
mod config;
mod login;
mod providers;

use std::path::PathBuf;

use globset::GlobBuilder;
use serde_json::{Value, json};

use super::instructions::{Source, copy_skills, headed};
use super::settings::{self, Variables};
use super::setup::{Setup, Situation};
use crate::base::error::Result;
use crate::disk::home;

const CONFIG: &str = ".config/opencode/opencode.json";
const INSTRUCTIONS: &str = ".config/opencode/AGENTS.md";
const SKILLS: &str = ".config/opencode/skills";
const NAMES: [&str; 3] = ["AGENTS.md", "CLAUDE.md", "CONTEXT.md"];

/// What OpenCode would make of the user's files.
struct OpenCode {
    /// Its folder of settings.
    folder: PathBuf,
    config: Value,
    /// The project's own settings, as far as git tracks them. Only their choice of a model is in `config`.
    shared: Value,
    /// Each model that one of those files names.
    projects_models: Vec<String>,
    /// The saved logins, by provider, and their file if they have one.
    logins: Value,
    login_file: Option<PathBuf>,
    /// Its list of the providers and models that there are, if it has downloaded one.
    catalogue: Option<PathBuf>,
    variables: Variables,
}

pub async fn set_up(situation: &Situation<'_>, setup: &mut Setup) -> Result<Variables> {
    let opencode = OpenCode::load(situation, setup).await?;
    let providers = opencode.providers(situation.recipe).await?;
    let choice = opencode.choose(situation.recipe.model_for(situation.launch), &providers)?;
    opencode.connect(&choice, situation.gateway, setup).await?;
    setup.add_settings(
        CONFIG,
        settings::pick(
            &opencode.config,
            &[
                "/compaction",
                "/agent/build/prompt",
                "/agent/build/temperature",
                "/agent/build/variant",
            ],
        ),
    );
    if let Some(text) =
        opencode.catalogue.as_deref().map(std::fs::read).and_then(std::io::Result::ok)
    {
        setup.files.insert(".cache/opencode/models.json".into(), text);
    }
    opencode.add_instructions(situation, setup).await?;
    add_mcp_servers(situation, setup);
    Ok(opencode.variables)
}

impl OpenCode {
    /// OpenCode loads a project's instructions only along with its settings, which can run programs.
    /// So all of them are given as the user's own.
    async fn add_instructions(&self, situation: &Situation<'_>, setup: &mut Setup) -> Result<()> {
        // Its settings may hold keys, so they are no instructions.
        let (user, project) =
            (Source::user(), situation.project_without(&["opencode.json", "opencode.jsonc"])?);
        let own = self.folder.to_string_lossy();
        let in_home = |path: &str| home::expand(path.as_ref()).to_string_lossy().into_owned();
        if let Some((_, text)) =
            user.first_text(&[format!("{own}/AGENTS.md"), in_home("~/.claude/CLAUDE.md")]).await?
        {
            setup.append(INSTRUCTIONS, &text);
        }
        let mut folders = situation.folders_out_of_sight(&project, &NAMES).await?;
        folders.insert(String::new());
        for folder in folders {
            if let Some((path, text)) =
                project.first_text(&NAMES.map(|name| format!("{folder}{name}"))).await?
            {
                setup.append(INSTRUCTIONS, &headed(&path, &text));
            }
        }
        let mut patterns = settings::texts_at(&self.config, "/instructions");
        let with_settings = situation.project()?;
        for name in config::project_files(situation) {
            let text = with_settings.text(&name).await?.unwrap_or_default();
            let layer = settings::parse(&text, name).unwrap_or_default();
            patterns.extend(
                settings::texts_at(&layer, "/instructions")
                    .into_iter()
                    .filter(|pattern| !pattern.starts_with(['/', '~'])),
            );
        }
        add_named_instructions(&patterns, &project, setup).await?;

        let named = settings::texts_at(&self.config, "/skills/paths");
        let usual = [
            "~/.claude/skills".into(),
            "~/.agents/skills".into(),
            format!("{own}/skill"),
            format!("{own}/skills"),
        ];
        for folder in usual.iter().chain(&named).filter(|folder| folder.starts_with(['/', '~'])) {
            copy_skills(&user, &in_home(folder), SKILLS, setup).await?;
        }
        for folder in situation.folders() {
            for skills in
                [".claude/skills", ".agents/skills", ".opencode/skill", ".opencode/skills"]
            {
                copy_skills(&project, &format!("{folder}{skills}"), SKILLS, setup).await?;
            }
        }
        Ok(())
    }
}

/// The files that the setting `instructions` names. Only the last part of a whole path may be a pattern.
async fn add_named_instructions(
    patterns: &[String],
    project: &Source,
    setup: &mut Setup,
) -> Result<()> {
    let user = Source::user();
    let mut seen = std::collections::HashSet::new();
    for pattern in patterns {
        if pattern.contains("://") {
            setup.notes.push("OpenCode's instructions at a URL were left out".into());
            continue;
        }
        let is_users = pattern.starts_with(['/', '~']);
        let pattern =
            home::expand(pattern.trim_start_matches("./").as_ref()).to_string_lossy().into_owned();
        let Ok(glob) = GlobBuilder::new(&pattern).literal_separator(true).build() else { continue };
        let (source, mut paths) = match pattern.rsplit_once('/').filter(|_| is_users) {
            Some((folder, _)) => (
                &user,
                user.names_in(folder)
                    .await?
                    .iter()
                    .map(|name| format!("{folder}/{name}"))
                    .collect(),
            ),
            None => (project, project.paths().await?),
        };
        let matcher = glob.compile_matcher();
        paths.retain(|path| matcher.is_match(path));
        // It may be a file that git does not know.
        paths.push(pattern);
        for path in paths.into_iter().filter(|path| seen.insert(path.clone())) {
            if let Some(text) = source.text(&path).await? {
                setup.append(INSTRUCTIONS, &format!("# Instructions from {path}\n\n{text}"));
            }
        }
    }
    Ok(())
}

fn add_mcp_servers(situation: &Situation, setup: &mut Setup) {
    for (name, server) in &situation.recipe.mcp_servers {
        let mut entry = match &server.url {
            Some(url) => json!({"type": "remote", "url": url, "oauth": false}),
            None => json!({"type": "local", "command": server.command}),
        };
        if let Some(variable) = &server.bearer_token_env {
            entry["headers"] = json!({"Authorization": format!("Bearer {{env:{variable}}}")});
        }
        setup.add_settings(CONFIG, json!({"mcp": {name: entry}}));
    }
}
