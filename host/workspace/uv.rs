//! Keeps `uv run` from building and installing the project again in every workspace.
//!
//! uv takes an install for current if a few files still have the change time that it noted, and `src`
//! its creation time. No copy can have those, so the note is rewritten where it is true for the user.

use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde_json::{Value, json};

use super::Workspace;
use super::installed_copy::{Install, installs_in};
use crate::base::logging::OrLog;
use crate::disk::{files, private};

const WATCHED: &[&str] = &["pyproject.toml", "setup.py", "setup.cfg"];

impl Workspace {
    /// Where this fails or does not apply, uv only builds again.
    pub(super) fn carry_over_uv_installs(&self) {
        for environment in self.environments() {
            let installs = installs_in(&environment, &self.project.root);
            for install in installs.filter(|install| install.is_editable) {
                self.carry_over(&install);
            }
        }
    }

    fn carry_over(&self, install: &Install) -> Option<()> {
        let note_file = install.description.join("uv_cache.json");
        let mut note: Value = serde_json::from_slice(&fs::read(&note_file).ok()?).ok()?;
        let root = self.checkout.files();
        let source = files::relative(Path::new(""), &install.source)?;
        let users = files::at(&self.project.root, &source);
        let ours = files::at(&root, &source);
        files::look(&root, &source).filter(Metadata::is_dir)?;

        // A project can tell uv to watch other files, which may well differ here.
        let settings = ["pyproject.toml", "uv.toml"]
            .map(|name| fs::read_to_string(users.join(name)).unwrap_or_default());
        let version = |folder: &Path, name| {
            folder.join(name).symlink_metadata().ok().map(|file| (file.len(), file.modified().ok()))
        };
        let is_same = WATCHED.iter().all(|name| version(&users, name) == version(&ours, name));
        if !is_same
            || settings.concat().contains("cache-keys")
            || note["timestamp"] != last_change(&users)?
        {
            return None;
        }
        note["timestamp"] = last_change(&ours)?;
        if let Some(noted) = note["directories"].get_mut("src")
            && creation(&users).as_ref() == Some(&*noted)
        {
            *noted = creation(&ours)?;
        }

        let path = files::relative(&self.project.root, &note_file)?;
        let original = files::look(&self.project.root, &path)?;
        let copy = files::make_way(&root, &path).ok()?;
        private::remove_tree(&copy).or_log("replace uv's note")?;
        fs::write(&copy, note.to_string()).or_log("write uv's note")?;
        // With the user's time, it does not count as something that the agent wrote.
        files::set_time(&copy, original.mtime(), original.mtime_nsec()).or_log("date uv's note")
    }
}

fn last_change(project: &Path) -> Option<Value> {
    let files = WATCHED.iter().filter_map(|name| project.join(name).symlink_metadata().ok());
    let (seconds, nanoseconds) = files.map(|file| (file.ctime(), file.ctime_nsec())).max()?;
    Some(json!({"secs_since_epoch": seconds, "nanos_since_epoch": nanoseconds}))
}

fn creation(project: &Path) -> Option<Value> {
    serde_json::to_value(project.join("src").symlink_metadata().ok()?.created().ok()?).ok()
}
