//! Changes that would later run outside any sandbox, and so wait for the user to look at them.

use std::collections::BTreeSet;
use std::path::Path;

use bstr::{BString, ByteSlice};

use super::Saved;
use super::runs_by_itself::RunsByItself;
use crate::base::error::Result;
use crate::disk::files;
use crate::disk::hidden::is_env_file;
use crate::git::{Config, Edit, Git, Mode, Object};

/// A file or folder of this name, at any depth.
const NAMES: &[&[&str]] = &[
    // Git and its hook managers.
    &[".git", ".gitmodules", ".gitconfig", ".lfsconfig", ".githooks", ".husky"],
    &[".lefthook", "lefthook.yml", "lefthook.yaml", ".lefthook.yml", ".pre-commit-config.yaml"],
    // CI.
    &[".github", ".gitlab", ".gitlab-ci.yml", ".gitea", ".forgejo", ".circleci", ".buildkite"],
    &[".woodpecker", ".woodpecker.yml", ".ci", ".travis.yml", ".drone.yml", ".cirrus.yml"],
    &["jenkinsfile", "azure-pipelines.yml", "bitbucket-pipelines.yml", "appveyor.yml"],
    // Editors, shells and package managers.
    &[".vscode", ".idea", ".zed", ".helix", ".devcontainer", ".devcontainer.json"],
    &[".dir-locals.el", ".exrc", ".nvim.lua", ".vimrc", "mise.toml", ".mise.toml"],
    &[".cargo", ".npmrc", ".yarnrc", ".yarnrc.yml"],
    // Agents, and errand itself.
    &[".claude", ".codex", ".gemini", ".opencode", ".cursor", ".cursorrules", ".agents"],
    &[".mcp.json", "opencode.json", "opencode.jsonc", ".errand", "errand.toml", "errand.lock"],
    &["claude.md", "claude.local.md", "agents.md", "gemini.md"],
];

/// The paths of those `edits` that must be held back. They are those of `saved`.
pub async fn paths(
    git: &Git,
    config: &Config,
    saved: &Saved,
    edits: &[Edit],
) -> Result<Vec<BString>> {
    let result = &saved.result;
    let runs = RunsByItself::find(git.root(), config, result)?;
    let mut risky = new_repositories(git, result, edits).await?;
    for edit in edits {
        let path = edit.path.to_str_lossy();
        let is_risky = match edit.new {
            _ if has_risky_name(&path) || runs.includes(edit) => true,
            _ if files::split(&edit.path).1 == b".gitattributes" => {
                filter_rules(git, edit.old).await? != filter_rules(git, edit.new).await?
                    || changes_a_filter(git, saved).await?
            }
            Some(Object { mode: Mode::Link, id }) => {
                link_leaves_tree(&path, &git.blob(id).await?.to_str_lossy())
            }
            new => new.is_some_and(|new| new.mode == Mode::Submodule),
        };
        if is_risky {
            risky.push(edit.path.clone());
        }
    }
    Ok(risky)
}

pub fn has_risky_name(path: &str) -> bool {
    let is_risky = |name: &str| {
        NAMES.iter().any(|names| names.contains(&name))
            || is_env_file(name)
            || name.ends_with(".code-workspace")
    };
    path.to_lowercase().split('/').any(is_risky)
}

/// Git takes a folder with the right entries for a repository, and then obeys the config in it.
async fn new_repositories(git: &Git, result: &str, edits: &[Edit]) -> Result<Vec<BString>> {
    const PARTS: &[&[u8]] = &[b"HEAD", b"objects", b"refs", b"commondir", b"config", b"hooks"];
    let mut suspects = BTreeSet::new();
    for path in edits.iter().filter(|edit| edit.new.is_some()).map(|edit| &edit.path[..]) {
        for (folder, name) in files::folders_of(path).chain([path]).map(files::split) {
            if !folder.is_empty() && PARTS.contains(&name) {
                suspects.insert(folder);
            }
        }
    }
    let mut found = Vec::new();
    for folder in suspects {
        let names = git.names_in(result, folder).await?;
        let has = |name: &str| {
            names.iter().any(|known| known == name)
                || files::at(git.root(), folder).join(Path::new(name)).exists()
        };
        if has("HEAD") && (has("commondir") || (has("objects") && has("refs"))) {
            found.push(folder.into());
        }
    }
    Ok(found)
}

/// A macro can give a file its filter, in a line that does not say so.
async fn changes_a_filter(git: &Git, Saved { base, result }: &Saved) -> Result<bool> {
    let (entries, _) = git.entries(result).await?;
    let paths: Vec<_> = entries.iter().map(|entry| &entry.path).collect();
    Ok(git.filters_in(base, &paths).await? != git.filters_in(result, &paths).await?)
}

/// The lines that choose a filter. Without one of them, the user's next commit could hold plain text.
async fn filter_rules(git: &Git, attributes: Option<Object>) -> Result<Vec<BString>> {
    let Some(Object { id, .. }) = attributes.filter(|file| file.mode != Mode::Submodule) else {
        return Ok(Vec::new());
    };
    let rules = git.blob(id).await?;
    Ok(rules.lines().filter(|line| line.contains_str("filter")).map(Into::into).collect())
}

/// A `..` after a name counts too, since that name may itself be a link.
fn link_leaves_tree(path: &str, target: &str) -> bool {
    let names: Vec<_> = target.split('/').filter(|name| !matches!(*name, "" | ".")).collect();
    let ups = names.iter().take_while(|name| **name == "..").count();
    target.starts_with('/')
        || ups > path.matches('/').count()
        || names[ups..].contains(&"..")
        || has_risky_name(target)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_runs_by_itself_is_risky() {
        for path in [".github/workflows/a.yml", "sub/.envrc", "CLAUDE.md", ".VSCode/tasks.json"] {
            assert!(has_risky_name(path), "{path}");
        }
        for path in ["src/github.rs", ".gitignore", ".env.example", "tools/hooks.rs"] {
            assert!(!has_risky_name(path), "{path}");
        }
    }

    #[test]
    fn a_link_may_only_lead_within_the_tree() {
        for target in ["/etc", "../../x", "b/../../..", "../.git/config"] {
            assert!(link_leaves_tree("a/link", target), "{target}");
        }
        assert!(!link_leaves_tree("a/link", "../b/c") && !link_leaves_tree("link", "./a"));
    }
}
