//! A Python environment outside the project, whose editable installs name the user's tree.
//!
//! It is not copied, so it cannot be rewritten. But Python looks in `PYTHONPATH` first.

use std::path::{Path, PathBuf};

use super::Workspace;
use super::installed_copy::{activated_environments, packages_in};
use crate::disk::home;

impl Workspace {
    /// The folders of the user's tree that such environments import from.
    pub fn imported_from_outside(&self) -> Vec<PathBuf> {
        let project = &self.project.root;
        let environments = activated_environments().chain(self.environments());
        let outside = environments.filter(|path| !home::resolve(path).starts_with(project));
        let named = outside.flat_map(|path| packages_in(&path)).flat_map(|file| folders_in(&file));
        named.map(|path| home::resolve(&path)).filter(|path| path.starts_with(project)).collect()
    }
}

/// The folders that a file in `site-packages` has Python import from.
fn folders_in(file: &Path) -> Vec<PathBuf> {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let read = || std::fs::read_to_string(file).unwrap_or_default();
    if name.ends_with(".pth") {
        read().lines().filter(|line| line.starts_with('/')).map(Into::into).collect()
    } else if name.starts_with("__editable__") && name.ends_with(".py") {
        // setuptools writes `MAPPING = {'shop': '/project/shop'}`.
        let finder = read();
        let mapping = finder.lines().find(|line| line.starts_with("MAPPING")).unwrap_or_default();
        let packages = mapping.split('\'').filter(|word| word.starts_with('/'));
        packages.filter_map(|package| Some(Path::new(package).parent()?.into())).collect()
    } else {
        Vec::new()
    }
}
