//! Claude Code loads a project's instructions only along with its settings, which can run programs.
//! So all of them are given to it as the user's own.

use std::path::Path;

use globset::{Glob, GlobSet};
use serde_json::json;

use super::Claude;
use crate::agent::instructions::{
    Source, copy_folder, copy_skills, folders_with, headed, with_imports,
};
use crate::agent::setup::{Setup, Situation};
use crate::base::error::Result;
use crate::disk::hidden::Hidden;

const INSTRUCTIONS: &str = ".claude/CLAUDE.md";

/// Reads the instructions below one folder, but for those that the setting `claudeMdExcludes` names.
struct Reader<'a> {
    source: Source,
    root: &'a Path,
    excluded: &'a GlobSet,
}

impl Reader<'_> {
    async fn text(&self, path: &str) -> Result<String> {
        if self.excluded.is_match(self.root.join(path)) {
            return Ok(String::new());
        }
        with_imports(&self.source, path).await
    }

    /// `folder` is empty, or ends with `/`.
    async fn instructions_in(&self, folder: &str) -> Result<String> {
        let mut texts = Vec::new();
        // AGENTS.md only stands in for the others.
        for name in ["CLAUDE.md", ".claude/CLAUDE.md", "AGENTS.md"] {
            let path = format!("{folder}{name}");
            if name != "AGENTS.md" || texts.is_empty() {
                texts.extend(
                    Some(headed(&path, &self.text(&path).await?)).filter(|text| !text.is_empty()),
                );
            }
        }
        Ok(texts.join("\n\n"))
    }

    /// Each with its path in the folder `rules` of `claude_folder`.
    async fn rules_in(&self, claude_folder: &str) -> Result<Vec<(String, String)>> {
        let folder = format!("{claude_folder}/rules");
        let mut rules = Vec::new();
        for (name, _) in self.source.files_below(&folder).await?.unwrap_or_default() {
            if name.ends_with(".md") {
                rules.push((self.text(&format!("{folder}/{name}")).await?, name));
            }
        }
        Ok(rules)
    }

    /// Copies what a `.claude` folder has besides instructions and rules.
    async fn add_skills(&self, claude_folder: &str, setup: &mut Setup) -> Result<()> {
        copy_skills(&self.source, &format!("{claude_folder}/skills"), ".claude/skills", setup)
            .await?;
        for name in ["commands", "output-styles"] {
            copy_folder(
                &self.source,
                &format!("{claude_folder}/{name}"),
                &format!(".claude/{name}"),
                setup,
            )
            .await?;
        }
        Ok(())
    }
}

impl Claude {
    pub(super) async fn add_instructions(
        &self,
        situation: &Situation<'_>,
        setup: &mut Setup,
    ) -> Result<()> {
        let globs = self.excluded.iter().filter_map(|pattern| Glob::new(pattern).ok());
        let excluded = &GlobSet::new(globs).unwrap_or_default();
        let root = &situation.launch.project;
        let user = Reader { source: Source::user(), root, excluded };
        let own = self.folder.to_string_lossy();
        setup.append(INSTRUCTIONS, &user.text(&format!("{own}/CLAUDE.md")).await?);
        for (rule, name) in user.rules_in(&own).await? {
            setup.append(&format!(".claude/rules/user/{name}"), &rule);
        }
        for root in Vec::from_iter(root.ancestors().skip(1)).into_iter().rev() {
            // It may be a stranger's checkout too, with this project nested in it.
            let outer = Reader { source: Source::project(root, Hidden::default()), root, excluded };
            for name in ["CLAUDE.md", "CLAUDE.local.md"] {
                setup.append(
                    INSTRUCTIONS,
                    &headed(&root.join(name).to_string_lossy(), &outer.text(name).await?),
                );
            }
        }
        let project = Reader { source: situation.project()?, root, excluded };
        let users_tree = Reader { source: situation.users_tree()?, root, excluded };
        add_folders(&project, &users_tree, &situation.folders(), setup).await?;
        // The user's own skills win over the project's.
        user.add_skills(&own, setup).await?;

        let name = situation.main_worktree().unwrap_or(root.clone());
        let memory = |project: &Path| {
            format!(
                "projects/{}/memory",
                project.to_string_lossy().replace(|c: char| !c.is_ascii_alphanumeric(), "-")
            )
        };
        copy_folder(
            &user.source,
            &format!("{own}/{}", memory(&name)),
            &format!(".claude/{}", memory(root)),
            setup,
        )
        .await
    }
}

/// Those of `first` are loaded at the start, and any other when a file below it is read.
async fn add_folders(
    project: &Reader<'_>,
    users_tree: &Reader<'_>,
    first: &[String],
    setup: &mut Setup,
) -> Result<()> {
    let paths = project.source.paths().await?;
    let has_claude_folder = folders_with(&paths, |path| path.starts_with(".claude/"));
    let mut folders = folders_with(&paths, |path| ["CLAUDE.md", "AGENTS.md"].contains(&path));
    folders.extend(has_claude_folder.iter().cloned());
    folders.retain(|folder| !folder.contains(".claude/"));
    let others = folders
        .iter()
        .filter(|folder| has_claude_folder.contains(*folder) && !first.contains(folder));
    // The last copy of a skill wins: the top's, then that of a folder on the way to where errand ran.
    for folder in others.chain(first.iter().rev()) {
        project.add_skills(&format!("{folder}.claude"), setup).await?;
    }
    folders.extend(first.iter().cloned());
    for folder in &folders {
        let local = format!("{folder}CLAUDE.local.md");
        let mut texts = vec![
            project.instructions_in(folder).await?,
            headed(&local, &users_tree.text(&local).await?),
        ];
        let rules = if has_claude_folder.contains(folder) || first.contains(folder) {
            project.rules_in(&format!("{folder}.claude")).await?
        } else {
            Vec::new()
        };
        for (rule, name) in rules {
            if folder.is_empty() {
                setup.append(&format!(".claude/rules/project/{name}"), &rule);
            } else {
                texts.push(headed(&format!("{folder}{name}"), &rule));
            }
        }
        let text = texts.join("\n\n");
        if first.contains(folder) {
            setup.append(INSTRUCTIONS, &text);
        } else if !text.trim().is_empty() {
            let rule = format!("---\npaths: [{}]\n---\n{text}", json!(format!("{folder}**")));
            setup.append(&format!(".claude/rules/folders/{folder}CLAUDE.md"), &rule);
        }
    }
    Ok(())
}
