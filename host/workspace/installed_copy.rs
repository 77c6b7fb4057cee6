//! A copy of the project that is installed in a Python environment, which tests would import.

use std::path::{Path, PathBuf};

use bstr::{BString, ByteSlice};
use serde_json::Value;

use crate::base::text::shell_word;
use crate::disk::{files, home};

/// A package that was installed from a folder of the project.
pub struct Install {
    /// Its `.dist-info` folder.
    pub description: PathBuf,
    /// Relative to the project.
    pub source: PathBuf,
    pub is_editable: bool,
}

pub fn activated_environments() -> impl Iterator<Item = PathBuf> {
    ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(std::env::var_os).map(PathBuf::from)
}

/// What is at the top of an environment's `site-packages`.
pub fn packages_in(environment: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = |folder: PathBuf| files::entries_in(&folder).map(|entry| entry.path());
    entries(environment.join("lib")).flat_map(move |python| entries(python.join("site-packages")))
}

pub fn installs_in<'a>(
    environment: &Path,
    project: &'a Path,
) -> impl Iterator<Item = Install> + use<'a> {
    let descriptions = packages_in(environment)
        .filter(|path| path.extension().is_some_and(|ending| ending == "dist-info"));
    descriptions.filter_map(move |description| Install::described_in(description, project))
}

impl Install {
    fn described_in(description: PathBuf, project: &Path) -> Option<Self> {
        let origin = std::fs::read(description.join("direct_url.json")).ok()?;
        let origin: Value = serde_json::from_slice(&origin).ok()?;
        let address: url::Url = origin["url"].as_str()?.parse().ok()?;
        let folder = home::resolve(&address.to_file_path().ok()?);
        let source = folder.strip_prefix(project).ok()?.to_owned();
        let is_editable = origin["dir_info"].as_object()?.get("editable") == Some(&true.into());
        Some(Self { description, source, is_editable })
    }
}

pub struct InstalledCopy {
    name: String,
    environment: PathBuf,
    /// Where it was installed from, relative to the project.
    source: PathBuf,
    /// Its files, relative to `site-packages`.
    files: Vec<String>,
}

impl InstalledCopy {
    /// Looks in `lent` environments, and in the one that the user has activated.
    pub fn find(project: &Path, lent: Vec<PathBuf>) -> Vec<Self> {
        let mut environments: Vec<_> = activated_environments().chain(lent).collect();
        environments.sort();
        environments.dedup();
        let mut copies = Vec::new();
        for environment in &environments {
            for Install { description, source, is_editable } in installs_in(environment, project) {
                if is_editable {
                    continue;
                }
                let record =
                    std::fs::read_to_string(description.join("RECORD")).unwrap_or_default();
                let name = description.file_name().unwrap_or_default().to_string_lossy();
                copies.push(Self {
                    name: name.split('-').next().unwrap_or_default().into(),
                    environment: environment.clone(),
                    source,
                    files: record
                        .lines()
                        .filter_map(|line| Some(line.split(',').next()?.into()))
                        .collect(),
                });
            }
        }
        copies
    }

    /// Whether one of the `changed` files is in it, at a path where the source is not found first.
    pub fn shadows(&self, changed: &[BString]) -> bool {
        changed
            .iter()
            .any(|path| self.files.iter().any(|file| path.ends_with_str(format!("/{file}"))))
    }

    /// What is wrong, and the set-up that cures it.
    pub fn explanation(&self) -> String {
        let python = self.environment.join("bin/python");
        let python = shell_word(python.to_str().unwrap_or_default());
        let source = Path::new(".").join(&self.source);
        let source = shell_word(source.to_str().unwrap_or_default().trim_end_matches('/'));
        let install = if self.environment.join("bin/pip").exists() {
            format!("{python} -m pip install --no-deps -e {source}")
        } else {
            format!("uv pip install --python {python} --no-deps -e {source}")
        };
        format!(
            "{} holds an installed copy of {}, which tests would import in place of the source; \
             cure that with --setup {}, or by running that command once yourself",
            self.environment.display(),
            self.name,
            shell_word(&install)
        )
    }
}
