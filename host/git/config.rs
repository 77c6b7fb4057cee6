//! The user's git config, as it applies in one repository.

use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use super::{Git, split_fields};
use crate::base::error::Result;

pub struct Setting {
    /// The file that sets it.
    pub origin: Option<PathBuf>,
    /// In lower case, apart from a subsection.
    pub key: String,
    pub value: String,
}

pub struct Config(pub Vec<Setting>);

impl Git {
    pub async fn config(&self) -> Result<Config> {
        let mut command = self.command_with_hooks(&["config", "-z", "--list", "--show-origin"]);
        let fields = split_fields(&super::output_of(&mut command).await?.unwrap_or_default());
        let settings = fields.as_chunks().0.iter().map(|[origin, setting]| {
            let setting = setting.to_str_lossy();
            let (key, value) = setting.split_once('\n').unwrap_or((&setting, "true"));
            let origin =
                origin.strip_prefix(b"file:").map(|file| self.root.join(file.to_path_lossy()));
            Setting { origin, key: key.into(), value: value.into() }
        });
        Ok(Config(settings.collect()))
    }
}

impl Config {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.iter().rfind(|setting| setting.key == key).map(|setting| setting.value.as_str())
    }

    pub fn flag(&self, key: &str) -> Option<bool> {
        let value = self.get(key)?.to_ascii_lowercase();
        Some(!matches!(value.as_str(), "" | "0" | "false" | "no" | "off"))
    }

    /// The file that `key` names, or else git's own of that name, such as `ignore`.
    pub fn file(&self, key: &str, usual_name: &str) -> PathBuf {
        match self.get(key) {
            Some(path) => crate::disk::home::expand(Path::new(path)),
            None => crate::disk::home::xdg_folder("XDG_CONFIG_HOME", ".config")
                .join("git")
                .join(usual_name),
        }
    }

    /// Whether git takes a file's executable bit from the disk.
    pub fn trusts_modes(&self) -> bool {
        self.flag("core.filemode").unwrap_or(true)
    }

    /// Whether `filter` encrypts and is not set up, so that git itself would commit plain text.
    pub fn is_locked(&self, filter: &str) -> bool {
        filter.contains("crypt") && !self.has_filter(filter)
    }

    pub fn has_any_filter(&self) -> bool {
        self.0.iter().any(|setting| setting.key.starts_with("filter."))
    }

    pub fn has_filter(&self, name: &str) -> bool {
        let is_set = |kind| {
            self.get(&format!("filter.{name}.{kind}")).is_some_and(|command| !command.is_empty())
        };
        is_set("clean") || is_set("process")
    }

    /// The user's name and address.
    pub fn identity(&self) -> Identity {
        let find = |variable: &str, key: &str, fallback: &str| {
            let configured =
                self.get(&format!("author.{key}")).or(self.get(&format!("user.{key}")));
            let found = std::env::var(variable).ok().or(configured.map(String::from));
            let found = found.filter(|text| !text.trim().is_empty()).unwrap_or(fallback.into());
            found.replace(['<', '>', '\n'], "")
        };
        let address = std::env::var("EMAIL").unwrap_or("errand@localhost".into());
        Identity {
            name: find("GIT_AUTHOR_NAME", "name", "errand"),
            email: find("GIT_AUTHOR_EMAIL", "email", &address),
        }
    }
}

pub struct Identity {
    pub name: String,
    pub email: String,
}

impl Identity {
    /// The variables that make git commit under it.
    pub fn variables(&self) -> [(&'static str, &str); 4] {
        [
            ("GIT_AUTHOR_NAME", &self.name),
            ("GIT_AUTHOR_EMAIL", &self.email),
            ("GIT_COMMITTER_NAME", &self.name),
            ("GIT_COMMITTER_EMAIL", &self.email),
        ]
    }
}
