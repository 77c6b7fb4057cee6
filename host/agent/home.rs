//! The agent's private home: a copy of the user's login and model settings, and nothing else.

use std::io::{self, Write};
use std::mem::discriminant;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};
use serde_json::Value;

use super::placeholders::Placeholders;
use super::renewal;
use super::settings::{self, Found};
use crate::base::error::{Code, IoContext, Result};
use crate::base::text;
use crate::disk::private;
use crate::model::{self, HomeFile, Recipe};

const RENEW_GAP: Duration = Duration::from_secs(20);
const RENEW_TIME: Duration = Duration::from_secs(30);
const MAX_LOGIN_BYTES: u64 = 1 << 20;

pub struct AgentHome {
    /// The agent can plant links in its home, so nothing here is reached by a plain path.
    dir: Dir,
    files: Vec<CopiedFile>,
    pub found: Found,
}

struct CopiedFile {
    file: HomeFile,
    source: Option<PathBuf>,
    /// The user's file as last copied.
    original: Value,
    last_renewal: Option<Instant>,
    /// Why the last renewal failed, for as long as the login stays due.
    warning: Option<String>,
}

impl CopiedFile {
    fn is_due(&self) -> bool {
        self.file.renew.as_ref().is_some_and(|how| renewal::is_due(&self.original, how))
    }

    async fn renew_if_due(&mut self, source: &Path) {
        let Some(how) = &self.file.renew else { return };
        if !self.is_due() || self.last_renewal.is_some_and(|last| last.elapsed() <= RENEW_GAP) {
            return;
        }
        self.last_renewal = Some(Instant::now());
        self.warning = renewal::renew(&self.file, how, source, RENEW_TIME).await.err();
        if let Some(warning) = &self.warning {
            tracing::warn!("{warning}");
        }
    }
}

impl AgentHome {
    /// Copies into `path` what the recipe lists of the user's files.
    pub fn set_up(path: &Path, recipe: &Recipe, placeholders: &Placeholders) -> Result<Self> {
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
            home.files.push(CopiedFile {
                file,
                source,
                original,
                last_renewal: None,
                warning: None,
            });
            home.copy(home.files.len() - 1)?;
        }
        Ok(home)
    }

    pub fn has_login(&self) -> bool {
        self.files.iter().any(|copied| copied.file.login && copied.source.is_some())
    }

    /// One warning for each login that could not be renewed, however often that was tried.
    pub fn take_warnings(&mut self) -> Vec<String> {
        self.files.iter_mut().filter_map(|copied| copied.warning.take()).collect()
    }

    fn copy(&mut self, index: usize) -> Result<()> {
        let CopiedFile { file, original, .. } = &self.files[index];
        let Some(copy) = settings::for_the_agent(file, original) else { return Ok(()) };
        self.found.add(&copy, file.login);
        let text = if file.to.ends_with(".toml") {
            toml::to_string(&copy).map_err(|error| {
                Code::Config.error(format!("cannot write the agent's {}", file.to)).because(error)
            })?
        } else {
            copy.to_string()
        };
        self.write(&file.to, text.as_bytes())
    }

    fn write(&self, path: &str, bytes: &[u8]) -> Result<()> {
        let write = || {
            self.dir.create_dir_all(Path::new(path).parent().unwrap_or(Path::new("")))?;
            let draft = model::new_id();
            let mut options = OpenOptions::new();
            options.write(true).create_new(true).mode(0o600);
            self.dir.open_with(&draft, &options)?.write_all(bytes)?;
            self.dir.rename(&draft, &self.dir, path)
        };
        write().cannot_at("give the agent", path)
    }

    /// Keeps the user's logins and the agent's copies in step. Call it before a run, during and
    /// after.
    pub async fn sync_logins(&mut self, may_renew: bool) -> Result<()> {
        for index in 0..self.files.len() {
            if self.files[index].file.login
                && let Some(source) = self.files[index].source.clone()
            {
                self.give_back(index, &source)?;
                if may_renew {
                    self.files[index].renew_if_due(&source).await;
                }
                self.copy_if_changed(index)?;
            }
        }
        Ok(())
    }

    fn copy_if_changed(&mut self, index: usize) -> Result<()> {
        let copied = &mut self.files[index];
        // A file that is being rewritten is read again next time.
        let Ok((_, latest)) = settings::read(&copied.file) else { return Ok(()) };
        if latest == copied.original {
            return Ok(());
        }
        copied.original = latest;
        if !copied.is_due() {
            copied.warning = None;
        }
        self.copy(index)
    }

    /// Writes the tokens that the agent renewed in its copy back to the user's file.
    fn give_back(&self, index: usize, source: &Path) -> Result<()> {
        let CopiedFile { file, original, .. } = &self.files[index];
        if file.give_back.is_empty() {
            return Ok(());
        }
        let Some(copy) = self.read_copy(&file.to) else { return Ok(()) };
        let (_, before) = settings::read(file)?;
        let mut after = before.clone();
        for (name, entry) in after.as_object_mut().into_iter().flatten() {
            // An entry that the user has changed since it was copied is newer than the agent's.
            if *entry == original[name] {
                update_fields(entry, &copy[name], &file.give_back);
            }
        }
        if after == before {
            return Ok(());
        }
        private::replace(&crate::disk::home::resolve(source), format!("{after:#}").as_bytes())
    }

    /// `None` if the agent has left anything there but a small JSON file.
    fn read_copy(&self, path: &str) -> Option<Value> {
        if !self.dir.symlink_metadata(path).ok()?.is_file() {
            return None;
        }
        let file = self.dir.open(path).ok()?;
        let bytes = text::read_limited(file, MAX_LOGIN_BYTES, Path::new(path)).ok()?;
        serde_json::from_slice(&bytes).ok()
    }

    /// Takes every copied credential out of a home, whether or not its run got to do so.
    pub fn clear(path: &Path, recipe: &Recipe) {
        let Ok(dir) = Dir::open_ambient_dir(path, cap_std::ambient_authority()) else { return };
        for file in &recipe.files {
            log_if_left(&file.to, dir.remove_file(&file.to));
            if let Some(folder) = &file.backups {
                log_if_left(folder, dir.remove_dir_all(folder));
            }
        }
    }
}

/// Changes only fields that `entry` has, and only to the same type, so nothing can be added.
fn update_fields(entry: &mut Value, renewed: &Value, fields: &[String]) {
    for field in fields {
        if let Some(old) = entry.get_mut(field)
            && discriminant(old) == discriminant(&renewed[field])
        {
            *old = renewed[field].clone();
        }
    }
}

fn log_if_left(path: &str, removed: io::Result<()>) {
    if let Err(error) = removed
        && error.kind() != io::ErrorKind::NotFound
    {
        tracing::warn!("cannot remove {path} from the agent's home: {error}");
    }
}
