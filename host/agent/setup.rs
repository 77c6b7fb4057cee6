//! Works out all that a built-in CLI is given, so that it behaves as it would for its user.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;

use super::instructions::Source;
use super::settings::{self, Variables};
use super::{claude, codex, gemini, opencode};
use crate::base::error::{Code, Error, Result};
use crate::base::secrets::Secrets;
use crate::base::text::matches_name;
use crate::disk::hidden::Hidden;
use crate::gateway::{Address, Route};
use crate::git::Git;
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

    pub(super) fn is_pull_request(&self) -> bool {
        self.launch.instructions_from.is_some()
    }
}

pub(super) fn no_login(why: impl Into<String>, fix: impl Into<String>) -> Error {
    Code::AuthRequired.error(why).hint(fix)
}
