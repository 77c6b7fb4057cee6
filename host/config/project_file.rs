//! A project's `errand.toml`. It is read before the run, and grants nothing.

use std::path::Path;

use serde::Deserialize;

use super::parse_toml;
use crate::base::error::{Code, Result};
use crate::base::text;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ProjectFile {
    pub setup: Option<String>,
    pub check: Option<String>,
    pub hide: Vec<String>,
}

impl ProjectFile {
    pub fn read(project: &Path) -> Result<Self> {
        let path = project.join("errand.toml");
        if !path.is_file() {
            return Ok(Self::default());
        }
        let file = text::read_document(&path).and_then(|source| parse_toml(&source, &path));
        file.map_err(|error| error.with_code(Code::Config))
    }
}
