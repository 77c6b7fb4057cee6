//! The agent's private home: its settings and instructions, and no credential.

use std::io::{self, Write};
use std::path::Path;

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};

use super::placeholders::Placeholders;
use super::{Setup, settings};
use crate::base::error::{Code, IoContext, Result};
use crate::model::{self, Recipe};

/// Writes the files of `setup` and of the recipe, over those of an earlier run.
pub fn fill_home(
    path: &Path,
    recipe: &Recipe,
    placeholders: &Placeholders,
    setup: &Setup,
) -> Result<()> {
    // The agent can plant links in its home, so nothing here is reached by a plain path.
    let home = Dir::open_ambient_dir(path, cap_std::ambient_authority()).cannot_at("open", path)?;
    // A login shell resets PATH, and with it the way to `errand` and to the toolchains.
    write(&home, ".profile", b"export PATH=\"$ERRAND_PATH\"\n")?;
    for (name, bytes) in &setup.files {
        write(&home, name, bytes)?;
    }
    let mut all = setup.settings.clone();
    for file in &recipe.files {
        let fixed = placeholders.fill(file.set.as_deref().unwrap_or("{}"));
        settings::merge(
            all.entry(file.to.clone()).or_default(),
            serde_json::from_str(&fixed).expect("valid in the recipe"),
        );
    }
    for (name, value) in all {
        let text = if name.ends_with(".toml") {
            toml::to_string(&value).map_err(|error| {
                Code::Config.error(format!("cannot write the agent's {name}")).because(error)
            })?
        } else {
            value.to_string()
        };
        write(&home, &name, text.as_bytes())?;
    }
    Ok(())
}

/// Each file can be run, since a skill may come with scripts.
fn write(home: &Dir, path: &str, bytes: &[u8]) -> Result<()> {
    let write = || {
        home.create_dir_all(Path::new(path).parent().unwrap_or(Path::new("")))?;
        let draft = model::new_id();
        let mut options = OpenOptions::new();
        options.write(true).create_new(true).mode(0o700);
        home.open_with(&draft, &options)?.write_all(bytes)?;
        home.rename(&draft, home, path)
    };
    write().cannot_at("give the agent", path)
}

/// Takes the settings out of a home again. A run of errand 0.1.0 had logins among them.
pub fn clear_home(path: &Path, recipe: &Recipe) {
    let Ok(home) = Dir::open_ambient_dir(path, cap_std::ambient_authority()) else { return };
    for file in &recipe.files {
        if let Err(error) = home.remove_file(&file.to)
            && error.kind() != io::ErrorKind::NotFound
        {
            tracing::warn!("cannot remove {} from the agent's home: {error}", file.to);
        }
    }
}
