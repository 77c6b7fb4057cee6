//! Which of the settings in and above a project are the user's own. Any other may have come with a stranger's branch.

use std::path::Path;

use serde_json::Value;

use super::{Setup, settings};
use crate::base::error::{Code, Error, Result};
use crate::disk::home;
use crate::git::{self, Git};

/// One of a project's files of settings.
pub enum Layer {
    Own(Value),
    /// It may choose a model, but neither the provider nor the login.
    Shared(Value),
}

impl Layer {
    /// A shared one that cannot be parsed is passed over: mending it may be the task.
    pub async fn read(project: &Path, name: &str, setup: &mut Setup) -> Result<Self> {
        let file = project.join(name);
        if !file.is_file() || is_users_own(project, name, project).await {
            return settings::read(&file).map(Self::Own);
        }
        Ok(Self::Shared(settings::read(&file).unwrap_or_else(|_| {
            setup
                .notes
                .push(format!("the project's {name} cannot be parsed, so it was passed over"));
            Value::Null
        })))
    }
}

/// `folder` is in the project, or above it.
pub async fn is_users_own(folder: &Path, name: &str, project: &Path) -> bool {
    let home = home::resolve(&home::expand("~".as_ref()));
    if project == home {
        // A repository of dotfiles tracks the user's own settings, and leaves downloads untracked.
        let path = folder.join(name);
        let is_homes = |below: &str| path.parent() == Some(&home.join(below));
        return ["", ".claude", ".gemini", ".opencode"].into_iter().any(is_homes);
    } else if folder == home {
        return true;
    }
    let Ok(git) = git::project_root(folder).and_then(|root| Git::at(&root)) else {
        // A project without git may be a download.
        return !folder.starts_with(project);
    };
    let file = home::resolve(folder).join(name);
    let Some(path) = file.strip_prefix(git.root()).ok().and_then(Path::to_str) else {
        return false;
    };
    // Behind a link, or in a submodule, a tracked file goes by another name.
    let is_plain = file.canonicalize().is_ok_and(|real| real == file);
    let top = path.split('/').next().unwrap_or(path);
    let leads_to_it = |tracked: &String| Path::new(path).starts_with(tracked);
    is_plain && git.tracked(&[top]).await.is_ok_and(|tracked| !tracked.iter().any(leads_to_it))
}

/// For a shared file that would have the CLI use another provider or login than the user's own.
pub fn chosen_by_the_project(file: &str, setting: &str, fix: &str) -> Error {
    Code::Denied
        .error(format!(
            "the project's {file} sets {setting}, and a file that comes with a project may not choose where it is sent"
        ))
        .hint(format!("if you want that provider, {fix}"))
}
