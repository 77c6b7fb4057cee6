//! A task file: TOML between `+++` lines, then a MiniJinja body.

use std::path::Path;

use super::manifest::Manifest;
use crate::base::error::{Code, Result};
use crate::base::text;

const FENCE: &str = "+++";

pub struct TaskFile {
    /// Both parts keep their line numbers, so that an error in either names the file's own line.
    pub front_matter: String,
    pub template: String,
}

impl TaskFile {
    pub fn parse(bytes: &[u8], path: &Path) -> Result<Self> {
        let source =
            text::decode(bytes).map_err(|error| error.about(path.display()))?.replace("\r\n", "\n");
        let lines: Vec<_> = source.split_inclusive('\n').collect();
        let invalid = |line: usize, why: &str| {
            let error = Code::InvalidInput.error(format!("{}:{}: {why}", path.display(), line + 1));
            error.hint("`errand plugin new NAME` writes a task file to start from")
        };
        let start = lines.iter().position(|line| !line.trim().is_empty()).unwrap_or(0);
        if lines.get(start).is_none_or(|line| line.trim() != FENCE) {
            return Err(invalid(
                start,
                "it is not a WASM component, and a task file starts with a +++ line",
            ));
        }
        let end = (start + 1..lines.len()).find(|&line| lines[line].trim() == FENCE);
        let end = end.ok_or_else(|| invalid(start, "this +++ has no closing +++"))?;
        if lines[end + 1..].iter().all(|line| line.trim().is_empty()) {
            return Err(invalid(end, "there is no brief after this +++"));
        }
        Ok(Self {
            front_matter: "\n".repeat(start + 1) + &lines[start + 1..end].concat(),
            template: format!("{{#{}#}}{}", "\n".repeat(end + 1), lines[end + 1..].concat()),
        })
    }

    /// Other tools put TOML between `+++` lines too.
    pub fn declares_a_task(&self) -> bool {
        self.front_matter.lines().any(|line| line.trim_start().starts_with("authority"))
    }

    pub fn manifest(&self, path: &Path) -> Result<Manifest> {
        Manifest::of_one_task(&self.front_matter, path)
    }
}
