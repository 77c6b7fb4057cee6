//! Asks OpenCode which providers the user's variables, logins and settings make usable.
//!
//! Only it has the catalogue that says so. It is run in an empty home, so it loads no plugin and changes no file.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use super::OpenCode;
use crate::agent::{self, Placeholders, Setup, settings};
use crate::base::error::{Code, IoContext, Result};
use crate::base::logging::OrLog;
use crate::model::{self, Recipe};

const PATIENCE: Duration = Duration::from_secs(60);
const NOT_INHERITED: &[&str] = &[
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "XDG_CACHE_HOME",
    "XDG_STATE_HOME",
    "OPENCODE_CONFIG",
    "OPENCODE_CONFIG_DIR",
    "OPENCODE_CONFIG_CONTENT",
    "OPENCODE_AUTH_CONTENT",
    "OPENCODE_SERVER_USERNAME",
    "OPENCODE_DB",
];

/// It is killed, with whatever it has started, when this is dropped.
struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        if let Some(group) = self.0.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
            kill_process_group(group, Signal::KILL).or_log("stop OpenCode's server");
        }
    }
}

impl OpenCode {
    /// `providers` lists them in OpenCode's order, each with its key. `default` has the best model of each.
    pub(super) async fn providers(&self, recipe: &Recipe) -> Result<Value> {
        let home = tempfile::tempdir().cannot("make a temporary folder")?;
        let password = model::new_id() + &model::new_id();
        let mut server =
            Server(self.command(recipe, home.path(), &password)?.spawn().cannot("start OpenCode")?);
        let asked = tokio::time::timeout(PATIENCE, ask(&mut server.0, &password)).await;
        asked.ok().flatten().ok_or_else(|| {
            Code::Config
                .error("OpenCode did not say which providers it has")
                .hint("see whether `opencode models` works")
        })
    }

    fn command(&self, recipe: &Recipe, home: &Path, password: &str) -> Result<Command> {
        let mut files = recipe.files.clone();
        files.retain(|file| file.to.ends_with("package-lock.json"));
        agent::fill_home(
            home,
            &Recipe { files, ..Recipe::default() },
            &Placeholders(Vec::new()),
            &Setup::default(),
        )?;
        let config = settings::pick(
            &self.config,
            &["/provider", "/enabled_providers", "/disabled_providers"],
        );
        let mut command = Command::new(agent::locate(recipe).unwrap_or("opencode".into()));
        command.args(["serve", "--pure", "--hostname=127.0.0.1", "--port=0"]).current_dir(home);
        for name in NOT_INHERITED {
            command.env_remove(name);
        }
        command.envs(&recipe.set_env).env("HOME", home).env("OPENCODE_SERVER_PASSWORD", password);
        command
            .env("OPENCODE_CONFIG_CONTENT", config.to_string())
            .env("OPENCODE_AUTH_CONTENT", self.unspendable_logins().to_string());
        command.envs(self.catalogue.as_ref().map(|file| ("OPENCODE_MODELS_PATH", file)));
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).process_group(0);
        Ok(command)
    }
}

async fn ask(server: &mut Child, password: &str) -> Option<Value> {
    let mut lines = BufReader::new(server.stdout.as_mut()?).lines();
    let url = loop {
        if let Some((_, url)) = lines.next_line().await.ok()??.split_once("listening on ") {
            break format!("{}/config/providers", url.trim());
        }
    };
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().ok()?;
    let response = client.get(url).basic_auth("opencode", Some(password)).send().await;
    let body = response
        .and_then(reqwest::Response::error_for_status)
        .or_log("ask OpenCode's server")?
        .bytes()
        .await
        .ok()?;
    serde_json::from_slice(&body).ok()
}
