//! Repositories that borrow the user's objects, and have none of their credentials, hooks or filters.

use std::path::{Path, PathBuf};
use std::{fs, io};

use gix_hash::Kind;

use super::source::Source;
use super::{Workspace, excludes};
use crate::base::error::{IoContext, Result};
use crate::disk::{files, private};
use crate::git::{Git, quote};

/// The settings that decide what a file on disk means to git.
const FILE_SETTINGS: &[&str] =
    &["autocrlf", "eol", "filemode", "symlinks", "checkroundtripencoding", "abbrev"];
/// Where the user's global attributes are copied to. They give way to the project's.
pub const GLOBAL_ATTRIBUTES: &str = "info/global-attributes";

/// Makes an empty repository of the same kind as `source`, which reads the objects in `borrowed`.
pub fn create(
    git_dir: &Path,
    source: &Source,
    head: &str,
    borrowed: &[PathBuf],
    more_config: &[u8],
) -> Result<()> {
    let mut config = b"[core]\nrepositoryformatversion = 1\nbare = false\n".to_vec();
    for key in FILE_SETTINGS {
        if let Some(value) = source.config.get(&format!("core.{key}")) {
            config.extend(setting(key, value));
        }
    }
    if source.hash() == Kind::Sha256 {
        config.extend(b"[extensions]\nobjectformat = sha256\n");
    }
    config.extend(more_config);
    let common = &source.layout.common_dir;
    let attributes =
        attributes_outside_the_tree(source).into_iter().zip([GLOBAL_ATTRIBUTES, "info/attributes"]);
    let write = || {
        for folder in ["objects/info", "refs", "info"] {
            fs::create_dir_all(git_dir.join(folder))?;
        }
        fs::write(git_dir.join("config"), config)?;
        fs::write(git_dir.join("HEAD"), format!("{head}\n"))?;
        if !borrowed.is_empty() {
            fs::write(git_dir.join("objects/info/alternates"), lines_of(borrowed))?;
        }
        for (users, name) in attributes {
            if let Ok(rules) = fs::read(users) {
                fs::write(git_dir.join(name), rules)?;
            }
        }
        if let Ok(shallow) = fs::read(common.join("shallow")) {
            fs::write(git_dir.join("shallow"), shallow)?;
        }
        io::Result::Ok(())
    };
    write().cannot_at("create", git_dir)
}

/// The user's global attributes file, and their repository's own.
pub fn attributes_outside_the_tree(source: &Source) -> [PathBuf; 2] {
    [
        source.config.file("core.attributesfile", "attributes"),
        source.layout.common_dir.join("info/attributes"),
    ]
}

impl Workspace {
    /// A repository that only errand uses, and that looks at the workspace's files of `source`.
    pub(super) fn staging(&self, source: &Source) -> Result<(Git, PathBuf)> {
        let git_dir = self.folder.scratch().join(format!("staging-{}", source.key()));
        private::remove_tree(&git_dir)?;
        // Its objects are copied or thrown away in a moment.
        let mut config =
            b"[fastimport]\nunpackLimit = 0\n[core]\nfsync = none\nlooseCompression = 1\n".to_vec();
        config
            .extend(setting("attributesFile", &git_dir.join(GLOBAL_ATTRIBUTES).to_string_lossy()));
        create(&git_dir, source, &source.commit, &source.layout.object_folders(), &config)?;
        private::write(
            &git_dir.join("info/exclude"),
            &excludes::patterns(source, &self.record.from_setup),
        )?;
        let work_tree = files::at(&self.checkout.files(), &source.prefix);
        // Git would otherwise read the user's global ignore file again from there.
        let home = self.folder.scratch();
        Ok((Git::private(&git_dir, &work_tree).with("XDG_CONFIG_HOME", home), git_dir))
    }
}

/// A line of a config file.
pub fn setting(key: &str, value: &str) -> Vec<u8> {
    [key.as_bytes(), b" = ", &quote(value.as_bytes()), b"\n"].concat()
}

pub fn lines_of(paths: &[PathBuf]) -> Vec<u8> {
    paths.iter().flat_map(|path| [path.as_os_str().as_encoded_bytes(), b"\n"].concat()).collect()
}
