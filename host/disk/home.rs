//! Where errand keeps its config and state.

use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;

use crate::base::error::{Code, IoContext, Result};
use crate::base::text::check_name;

#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Home {
    config: PathBuf,
    data: PathBuf,
    cache: PathBuf,
    profile: String,
}

impl Home {
    /// `ERRAND_HOME`, or else the platform's usual folders.
    pub fn locate(profile: Option<&str>) -> Result<Self> {
        let profile = profile.filter(|name| !name.is_empty()).unwrap_or("default");
        check_name("profile name", profile).map_err(|error| error.with_code(Code::Usage))?;
        if let Some(root) = std::env::var_os("ERRAND_HOME").filter(|root| !root.is_empty()) {
            return Ok(Self::at(&std::path::absolute(&root).cannot_at("find", &root)?, profile));
        }
        let base = etcetera::choose_base_strategy().map_err(|error| {
            Code::Config
                .error("cannot find errand's folders")
                .because(error)
                .hint("set HOME or ERRAND_HOME")
        })?;
        Ok(Self {
            config: base.config_dir().join("errand"),
            data: base.data_dir().join("errand"),
            cache: base.cache_dir().join("errand"),
            profile: profile.into(),
        })
    }

    pub fn at(root: &Path, profile: &str) -> Self {
        let cache = root.join("cache");
        Self { config: root.into(), data: root.into(), cache, profile: profile.into() }
    }

    pub fn config_file(&self) -> PathBuf {
        self.config.join("config.toml")
    }

    /// The database, large bodies and run folders of this profile.
    pub fn store_dir(&self) -> PathBuf {
        self.data.join("profiles").join(&self.profile)
    }

    pub fn plugins_dir(&self) -> PathBuf {
        self.data.join("plugins")
    }

    pub fn compiled_dir(&self) -> PathBuf {
        self.cache.join("compiled")
    }

    /// Every folder that holds something of errand's, with links resolved.
    pub fn folders(&self) -> Vec<PathBuf> {
        let mut folders = vec![&self.config, &self.data, &self.cache];
        folders.dedup();
        folders.into_iter().map(|folder| resolve(folder)).collect()
    }
}

/// Puts the user's home folder in place of a leading `~`.
pub fn expand(path: &Path) -> PathBuf {
    if let Ok(rest) = path.strip_prefix("~")
        && let Some(home) = std::env::home_dir()
    {
        return home.join(rest);
    }
    path.into()
}

/// The folder that an XDG variable names, or else `usual` in the user's home.
pub fn xdg_folder(variable: &str, usual: &str) -> PathBuf {
    let named = std::env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    named.unwrap_or_else(|| expand(&Path::new("~").join(usual)))
}

/// Resolves the links in as much of `path` as exists.
pub fn resolve(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) => resolve(parent).join(name),
        _ => path.into(),
    })
}
