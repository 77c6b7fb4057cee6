//! The agent's private home: a copy of the user's login and model settings, and nothing else.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use super::settings::{self, Found};
use super::{Placeholders, search_path};
use crate::base::error::{Code, IoContext, Result};
use crate::base::text;
use crate::disk::private;
use crate::model::{self, HomeFile, Recipe, Renewal};

/// When the CLIs themselves take a login for due. Later, the agent would try to renew its copy.
const RENEW_MARGIN_MS: i64 = 300_000;
const RENEW_GAP: Duration = Duration::from_secs(20);
const RENEW_TIME: Duration = Duration::from_secs(30);
const MAX_LOGIN_BYTES: u64 = 1 << 20;

pub struct AgentHome {
    /// The agent can plant links in its home, so nothing here is reached by a plain path.
    dir: Dir,
    files: Vec<Carried>,
    pub found: Found,
}

struct Carried {
    file: HomeFile,
    source: Option<PathBuf>,
    /// The user's file as last copied.
    original: Value,
    last_renewal: Option<Instant>,
}

impl AgentHome {
    pub fn furnish(path: &Path, recipe: &Recipe, placeholders: &Placeholders) -> Result<Self> {
        let dir =
            Dir::open_ambient_dir(path, cap_std::ambient_authority()).cannot_at("open", path)?;
        let mut home = Self { dir, files: Vec::new(), found: Found::default() };
        // A login shell resets PATH, and with it the way to `errand` and to the toolchains.
        home.write(".profile", b"export PATH=\"$ERRAND_PATH\"\n")?;
        for file in &recipe.files {
            let file = HomeFile {
                set: file.set.as_ref().map(|set| placeholders.fill(set)),
                ..file.clone()
            };
            let (source, original) = settings::read(&file)?;
            home.files.push(Carried { file, source, original, last_renewal: None });
            home.copy(home.files.len() - 1)?;
        }
        Ok(home)
    }

    pub fn has_login(&self) -> bool {
        self.files.iter().any(|carried| carried.file.login && carried.source.is_some())
    }

    fn copy(&mut self, index: usize) -> Result<()> {
        let Carried { file, original, .. } = &self.files[index];
        let Some(copy) = settings::for_the_agent(file, original) else { return Ok(()) };
        self.found.add(&copy, file.login);
        let is_toml = file.to.ends_with(".toml");
        let text = if is_toml {
            toml::to_string(&copy).map_err(|error| Code::Config.error(error.to_string()))?
        } else {
            copy.to_string()
        };
        self.write(&file.to, text.as_bytes())
    }

    fn write(&self, path: &str, bytes: &[u8]) -> Result<()> {
        let write = || {
            self.dir.create_dir_all(Path::new(path).parent().unwrap_or(Path::new("")))?;
            let draft = model::new_id();
            let mut file = self
                .dir
                .open_with(&draft, OpenOptions::new().write(true).create_new(true).mode(0o600))?;
            std::io::Write::write_all(&mut file, bytes)?;
            self.dir.rename(&draft, &self.dir, path)
        };
        write().cannot_at("give the agent", path)
    }

    /// Keeps the user's logins and the agent's copies in step. Call it before a run, during and after.
    pub async fn sync_logins(&mut self, may_renew: bool) -> Result<()> {
        for index in 0..self.files.len() {
            let Some(source) =
                self.files[index].source.clone().filter(|_| self.files[index].file.login)
            else {
                continue;
            };
            self.give_back(index, &source)?;
            let carried = &mut self.files[index];
            let is_due = |renewal: &&Renewal| may_renew && expires_soon(&carried.original, renewal);
            if let Some(renewal) = carried.file.renew.as_ref().filter(is_due)
                && carried.last_renewal.is_none_or(|last| last.elapsed() > RENEW_GAP)
            {
                carried.last_renewal = Some(Instant::now());
                let _ =
                    tokio::time::timeout(RENEW_TIME, renew(&carried.file, renewal, &source)).await;
            }
            // A file that is being rewritten is read again next time.
            if let Ok((_, latest)) = settings::read(&carried.file)
                && latest != carried.original
            {
                carried.original = latest;
                self.copy(index)?;
            }
        }
        Ok(())
    }

    /// Only the listed fields of entries that already had them go back, so nothing can be added.
    fn give_back(&self, index: usize, source: &Path) -> Result<()> {
        let Carried { file, original, .. } = &self.files[index];
        let is_plain = self.dir.symlink_metadata(&file.to).is_ok_and(|metadata| metadata.is_file());
        let copy = (is_plain && !file.give_back.is_empty())
            .then(|| self.dir.open(&file.to).ok())
            .flatten();
        let copy = copy.and_then(|copy| text::read_limited(copy, MAX_LOGIN_BYTES, source).ok());
        let Some(copy) = copy.and_then(|bytes| serde_json::from_slice::<Value>(&bytes).ok()) else {
            return Ok(());
        };
        let (_, before) = settings::read(file)?;
        let mut after = before.clone();
        for (name, entry) in after
            .as_object_mut()
            .into_iter()
            .flatten()
            .filter(|(name, entry)| **entry == original[*name])
        {
            for field in &file.give_back {
                let renewed = &copy[name][field];
                if let Some(old) = entry
                    .get_mut(field)
                    .filter(|old| std::mem::discriminant(&**old) == std::mem::discriminant(renewed))
                {
                    *old = renewed.clone();
                }
            }
        }
        if after == before {
            Ok(())
        } else {
            private::replace(&crate::disk::home::resolve(source), format!("{after:#}").as_bytes())
        }
    }

    /// Takes every copied credential out of a home, whether or not its run got to do so.
    pub fn clear(path: &Path, recipe: &Recipe) {
        if let Ok(dir) = Dir::open_ambient_dir(path, cap_std::ambient_authority()) {
            for file in &recipe.files {
                let _ = dir.remove_file(&file.to);
                let _ = file.backups.as_ref().map(|folder| dir.remove_dir_all(folder));
            }
        }
    }
}

fn expires_soon(login: &Value, renewal: &Renewal) -> bool {
    let expiry = login.pointer(&renewal.expiry).unwrap_or(&json!(null)).clone();
    let of_jwt = || {
        let claims = BASE64_URL_SAFE_NO_PAD.decode(expiry.as_str()?.split('.').nth(1)?).ok()?;
        serde_json::from_slice::<Value>(&claims).ok()?["exp"].as_i64()?.checked_mul(1000)
    };
    expiry
        .as_i64()
        .or_else(of_jwt)
        .is_some_and(|expiry| expiry < jiff::Timestamp::now().as_millisecond() + RENEW_MARGIN_MS)
}

/// Runs the agent's own program as the user, far from any project. One run at a time may renew.
async fn renew(file: &HomeFile, renewal: &Renewal, source: &Path) -> std::io::Result<()> {
    let turn = std::fs::File::open(source.parent().unwrap_or(source))?;
    let _turn = tokio::task::spawn_blocking(move || turn.lock().map(|()| turn)).await??;
    if !settings::read(file).is_ok_and(|(_, login)| expires_soon(&login, renewal)) {
        return Ok(());
    }
    let mut command = tokio::process::Command::new(&renewal.command[0]);
    command
        .args(&renewal.command[1..])
        .current_dir("/")
        .env("PATH", std::env::join_paths(search_path()).unwrap_or_default());
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let (Some(mut input), Some(output)) = (child.stdin.take(), child.stdout.take()) else {
        return Ok(());
    };
    input.write_all(renewal.input.as_bytes()).await?;
    let mut lines = BufReader::new(output).lines();
    while lines
        .next_line()
        .await?
        .is_some_and(|line| renewal.until.as_ref().is_none_or(|until| !line.contains(until)))
    {}
    Ok(())
}
