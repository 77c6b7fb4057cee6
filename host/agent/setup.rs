//! Works out all that a built-in CLI is given, so that it behaves as it would for its user.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;

use super::instructions::Source;
use super::settings::{self, Variables};
use super::{claude, codex, gemini, opencode};
use crate::base::error::{Code, Error, Result};
use crate::base::text::matches_name;
use crate::disk::hidden::Hidden;
use crate::gateway::{Address, Route};
use crate::git::Git;
use crate::model::{Cli, HostPattern, Launch, Price, Recipe};

/// What the answer depends on, besides the user's own files and variables.
pub struct Situation<'a> {
    pub recipe: &'a Recipe,
    pub launch: &'a Launch,
    /// The agent's private one.
    pub home: &'a Path,
    pub gateway: &'a Address,
}

#[derive(Default)]
pub struct Setup {
    /// Where the model is, if it is reached through the gateway.
    pub host: Option<String>,
    /// In words.
    pub login: String,
    pub routes: Vec<Route>,
    /// What the agent reaches by itself, if its login cannot go through the gateway.
    pub direct_hosts: Vec<HostPattern>,
    /// The credentials that were found. Unless it goes direct, the agent is given none of them.
    pub secrets: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub args: Vec<String>,
    /// By their path in the private home. The recipe's own settings go over these.
    pub settings: BTreeMap<String, Value>,
    pub files: BTreeMap<String, Vec<u8>>,
    /// Those that the CLI knows, by model.
    pub prices: BTreeMap<String, Price>,
    /// What the user should know.
    pub notes: Vec<String>,
}

impl Setup {
    /// A login that is missing or cannot be used is `Code::AuthRequired`.
    pub async fn work_out(situation: &Situation<'_>) -> Result<Self> {
        let mut setup = Self::default();
        let variables = match situation.recipe.cli {
            Some(Cli::Claude) => claude::set_up(situation, &mut setup).await?,
            Some(Cli::Codex) => codex::set_up(situation, &mut setup).await?,
            Some(Cli::Gemini) => gemini::set_up(situation, &mut setup).await?,
            Some(Cli::Opencode) => opencode::set_up(situation, &mut setup).await?,
            None => return Ok(setup),
        };
        for route in &setup.routes {
            setup.secrets.extend(route.load_credentials().await?);
        }
        let is_direct = setup.routes.is_empty();
        for (name, value) in variables.0 {
            let is_named = situation.recipe.env.iter().any(|pattern| matches_name(pattern, &name));
            if is_named && (is_direct || !setup.secrets.iter().any(|secret| secret == value.trim()))
            {
                setup.env.entry(name).or_insert(value);
            }
        }
        Ok(setup)
    }

    /// Adds a route to the model, and returns the base URL that leads to it.
    pub(super) fn connect(&mut self, gateway: &Address, route: Route) -> String {
        let url = gateway.url_of(&route);
        self.host.get_or_insert_with(|| route.upstream.host_str().unwrap_or_default().into());
        self.routes.push(route);
        url
    }

    /// For a login that only the CLI itself can use. It is given the variables that match `patterns`.
    pub(super) fn go_direct(
        &mut self,
        login: &str,
        hosts: &[&str],
        variables: &Variables,
        patterns: &[&str],
    ) {
        self.login = format!("{login}, which the agent holds itself");
        self.direct_hosts =
            hosts.iter().filter_map(|host| String::from(*host).try_into().ok()).collect();
        let given = variables
            .0
            .iter()
            .filter(|(name, _)| patterns.iter().any(|pattern| matches_name(pattern, name)));
        self.env.extend(given.map(|(name, value)| (name.clone(), value.clone())));
    }

    pub(super) fn set_env(&mut self, name: &str, value: impl Into<String>) {
        self.env.insert(name.into(), value.into());
    }

    pub(super) fn add_settings(&mut self, file: &str, settings: Value) {
        settings::merge(self.settings.entry(file.into()).or_default(), settings);
    }

    /// Adds a paragraph to a file of instructions.
    pub(super) fn append(&mut self, file: &str, text: &str) {
        if !text.trim().is_empty() {
            self.files
                .entry(file.into())
                .or_default()
                .extend(format!("{}\n\n", text.trim_end()).bytes());
        }
    }
}

impl Situation<'_> {
    /// The project's instructions: the base's for a pull request, and otherwise the user's own tree.
    pub(super) fn project(&self) -> Result<Source> {
        match &self.launch.instructions_from {
            Some(commit) => Ok(Source::commit(
                Git::at(&self.launch.project)?,
                commit,
                Hidden::new(&self.launch.hide)?,
            )),
            None => self.users_tree(),
        }
    }

    pub(super) fn users_tree(&self) -> Result<Source> {
        Ok(Source::project(&self.launch.project, Hidden::new(&self.launch.hide)?))
    }

    pub(super) fn is_pull_request(&self) -> bool {
        self.launch.instructions_from.is_some()
    }

    /// Whether a file of the user's tree is theirs alone. Any other may have come with a stranger's branch.
    pub(super) async fn is_users_own(&self, path: &str) -> bool {
        let project = &self.launch.project;
        let Ok(git) = Git::at(project) else { return false };
        // Behind a link, or in a submodule, a tracked file goes by another name.
        let top = path.split('/').next().unwrap_or(path);
        let is_plain =
            project.join(path).canonicalize().is_ok_and(|real| real == project.join(path));
        is_plain
            && git
                .tracked(&[top])
                .await
                .is_ok_and(|tracked| !tracked.iter().any(|name| name == path || name == top))
    }
}

pub(super) fn no_login(why: impl Into<String>, fix: impl Into<String>) -> Error {
    Code::AuthRequired.error(why).hint(fix)
}

/// For a file that git tracks, and that would have the CLI use another provider or login than the user's own.
pub(super) fn chosen_by_the_project(file: &str, setting: &str, fix: &str) -> Error {
    Code::Denied
        .error(format!("the project's {file} sets {setting}, and a file that comes with a project may not choose where it is sent"))
        .hint(format!("if you want that provider, {fix}"))
}
