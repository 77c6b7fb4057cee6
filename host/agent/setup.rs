//! Works out all that a built-in CLI is given, so that it behaves as it would for its user.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::instructions::{Source, folders_with};
use super::settings::{self, Variables};
use super::{claude, codex, gemini, opencode};
use crate::base::error::{Code, Error, Result};
use crate::base::secrets::Secrets;
use crate::base::text::matches_name;
use crate::disk::hidden::Hidden;
use crate::gateway::{Address, Route};
use crate::git::{Git, Layout};
use crate::model::{Cli, HostPattern, Launch, Price, Recipe};

const MAX_FILE_BYTES: usize = 128 << 20;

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
    file_bytes: usize,
    /// Those that the CLI knows, by model.
    pub prices: BTreeMap<String, Price>,
    /// What the user should know.
    pub notes: Vec<String>,
}

impl Setup {
    /// A login that is missing or cannot be used is `Code::AuthRequired`.
    pub async fn work_out(situation: &Situation<'_>) -> Result<Self> {
        check_mcp_servers(situation.recipe)?;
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
        setup.hide_secrets_in_files();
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

    /// Instructions can import, and skills can hold, whatever file has a key.
    fn hide_secrets_in_files(&mut self) {
        let mut secrets = Secrets::from_environment();
        self.secrets.iter().for_each(|secret| secrets.add(secret));
        let secrets = secrets.distinctive();
        for bytes in self.files.values_mut() {
            secrets.hide_in_stream(bytes);
        }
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

    /// Counts these bytes, if they fit. Links can make a project's instructions as large as it likes.
    pub(super) fn has_room_for(&mut self, bytes: usize) -> bool {
        let was_full = self.is_full();
        self.file_bytes += bytes;
        if self.is_full() && !was_full {
            self.notes.push(format!(
                "instructions and skills past {} MiB were left out",
                MAX_FILE_BYTES >> 20
            ));
        }
        !self.is_full()
    }

    pub(super) fn is_full(&self) -> bool {
        self.file_bytes > MAX_FILE_BYTES
    }

    /// Adds a paragraph to a file of instructions.
    pub(super) fn append(&mut self, file: &str, text: &str) {
        if !text.trim().is_empty() && self.has_room_for(text.len()) {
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
        self.project_without(&[])
    }

    pub(super) fn project_without(&self, names: &[&str]) -> Result<Source> {
        let more = names.iter().map(ToString::to_string);
        let hidden = Hidden::new(&Vec::from_iter(self.launch.hide.iter().cloned().chain(more)))?;
        Ok(match &self.launch.instructions_from {
            Some(commit) => Source::commit(Git::at(&self.launch.project)?, commit, hidden),
            None => Source::project(&self.launch.project, hidden),
        })
    }

    pub(super) fn users_tree(&self) -> Result<Source> {
        Ok(Source::project(&self.launch.project, Hidden::new(&self.launch.hide)?))
    }

    /// The folders from the top to where the user ran errand, each as the start of a path.
    pub(super) fn folders(&self) -> Vec<String> {
        let here = self.launch.workdir.as_deref().map_or(self.launch.typed_in.as_path(), Path::new);
        let mut folders = vec![String::new()];
        for name in here.iter().filter(|name| *name != ".") {
            folders.push(format!("{}{}/", folders[folders.len() - 1], name.display()));
        }
        folders
    }

    /// Those whose instructions a CLI that starts at the top does not find, or for a pull request, must not.
    pub(super) async fn folders_out_of_sight(
        &self,
        project: &Source,
        names: &[impl AsRef<str>],
    ) -> Result<BTreeSet<String>> {
        if !self.is_pull_request() {
            return Ok(self.folders().into_iter().skip(1).collect());
        }
        let is_named = |path: &str| names.iter().any(|name| path == name.as_ref());
        Ok(folders_with(&project.paths().await?, is_named)
            .into_iter()
            .chain(self.folders())
            .collect())
    }

    /// Where the repository is, if the project is a linked worktree of it.
    pub(super) fn main_worktree(&self) -> Option<PathBuf> {
        let main = Layout::of(&self.launch.project)?.common_dir.parent()?.to_owned();
        (main != self.launch.project && main.join(".git").is_dir()).then_some(main)
    }

    pub(super) fn is_pull_request(&self) -> bool {
        self.launch.instructions_from.is_some()
    }
}

/// A CLI would go on without such a server, and not say so.
fn check_mcp_servers(recipe: &Recipe) -> Result<()> {
    for (name, server) in &recipe.mcp_servers {
        let refuse = |why: String| {
            Err(Code::Config.error(format!("its MCP server {name} cannot work: {why}")))
        };
        if let Some(program) =
            server.command.first().filter(|program| super::locate_program(program).is_none())
        {
            return refuse(format!("{program} was not found"));
        } else if let Some(variable) =
            server.bearer_token_env.as_ref().filter(|name| std::env::var_os(name).is_none())
        {
            return refuse(format!("{variable} is not set"));
        }
    }
    Ok(())
}

pub(super) fn no_login(why: impl Into<String>, fix: impl Into<String>) -> Error {
    Code::AuthRequired.error(why).hint(fix)
}
