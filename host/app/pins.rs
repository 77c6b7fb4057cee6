//! `errand.lock`: the plugins that a project pins. It grants nothing; each user still consents.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::Errand;
use crate::base::error::{Code, Result};
use crate::base::text;
use crate::config::parse_toml;
use crate::plugin::{Plugin, Source};

pub const FILE_NAME: &str = "errand.lock";

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lock {
    #[serde(default)]
    pub plugin: Vec<Pin>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pin {
    pub name: String,
    pub sha256: String,
    /// A local path is relative to the project.
    #[serde(flatten)]
    pub source: Source,
}

impl Lock {
    pub fn read(project: &Path) -> Result<Self> {
        let path = project.join(FILE_NAME);
        if !path.is_file() {
            return Ok(Self::default());
        }
        text::read_document(&path)
            .and_then(|source| parse_toml(&source, &path))
            .map_err(|error| error.with_code(Code::Config))
    }
}

impl Errand {
    /// Refuses an installed plugin that is not the one that the project pins.
    pub(crate) fn check_pin(&self, project: &Path, plugin: &Plugin) -> Result<()> {
        let Plugin::Installed(installed) = plugin else { return Ok(()) };
        let name = &installed.manifest.name;
        let differs =
            |pin: &Pin| pin.name == *name && !pin.sha256.eq_ignore_ascii_case(&installed.digest);
        if Lock::read(project)?.plugin.iter().any(differs) {
            let hint = format!(
                "`errand plugin install` installs that one, \
                 and `errand plugin lock {name}` pins yours"
            );
            return Err(Code::Config
                .error(format!("this project pins another version of the plugin {name}"))
                .hint(hint));
        }
        Ok(())
    }
}
