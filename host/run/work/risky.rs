//! Changes that would later run outside any sandbox, and so wait for the user to look at them.

use crate::git::is_env_file;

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

pub fn is_risky_path(path: &str, hooks_folder: Option<&str>) -> bool {
    let is_risky = |name: &str| {
        NAMES.iter().any(|names| names.contains(&name))
            || is_env_file(name)
            || name.ends_with(".code-workspace")
    };
    path.to_lowercase().split('/').any(is_risky)
        || hooks_folder.is_some_and(|hooks| std::path::Path::new(path).starts_with(hooks))
}

/// A `..` after a name counts too, since that name may itself be a link.
pub fn link_leaves_tree(path: &str, target: &str) -> bool {
    let names: Vec<_> = target.split('/').filter(|name| !matches!(*name, "" | ".")).collect();
    let ups = names.iter().take_while(|name| **name == "..").count();
    target.starts_with('/')
        || ups > path.matches('/').count()
        || names[ups..].contains(&"..")
        || is_risky_path(target, None)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_runs_by_itself_is_risky() {
        for path in [
            ".github/workflows/a.yml",
            "sub/.envrc",
            "CLAUDE.md",
            ".VSCode/tasks.json",
            "tools/hooks/pre-push",
        ] {
            assert!(is_risky_path(path, Some("tools/hooks")), "{path}");
        }
        for path in ["src/github.rs", ".gitignore", ".env.example", "tools/hooks.rs"] {
            assert!(!is_risky_path(path, Some("tools/hooks")), "{path}");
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
