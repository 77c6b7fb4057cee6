//! Without mounts a workspace has a path of its own. This makes what was lent name that path, so that
//! no command is led back to the user's tree.
//!
//! Only files that are known to hold paths are rewritten. In any other, `/app` may be a route or data.

use std::path::{Path, PathBuf};
use std::{fs, io};

use bstr::{BString, ByteSlice};
use rayon::prelude::*;
use walkdir::DirEntry;

use super::{Workspace, lend};
use crate::base::error::{IoContext, Result};
use crate::disk::files;
use crate::disk::relocation::{self, Relocation};

/// Where pnpm notes its store, in `node_modules`.
const PNPM_NOTE: &str = ".modules.yaml";
const NAMES: &[&str] = &[
    "pyvenv.cfg",
    "direct_url.json",
    PNPM_NOTE,
    ".pnpm-workspace-state.json",
    ".pnpm-workspace-state-v1.json",
    "compile_commands.json",
    "config.status",
    "CMakeCache.txt",
    "Makefile",
    "makefile",
    "GNUmakefile",
    ".depend",
];
const ENDINGS: &[&str] = &[
    ".pth",
    ".egg-link",
    ".cmake",
    ".d",
    ".la",
    ".pc",
    ".mk",
    ".mak",
    ".make",
    ".ninja",
    ".Po",
    ".Plo",
];

/// What made a folder. Such a tool notes paths all over it, and makes again what is missing.
#[derive(Clone, Copy, PartialEq)]
enum Builder {
    Cargo,
    CMake,
}

impl Builder {
    fn of(folder: &Path) -> Option<Self> {
        let signs = [
            (".rustc_info.json", Self::Cargo),
            (".fingerprint", Self::Cargo),
            ("CMakeCache.txt", Self::CMake),
        ];
        signs.into_iter().find(|(sign, _)| folder.join(sign).exists()).map(|(_, builder)| builder)
    }

    fn makes_again(self, file: &Path) -> bool {
        // Cargo does not miss what a build script left in `build/PACKAGE/out`.
        let is_scripts = |folder: &Path| {
            folder.ends_with("out")
                && folder.ancestors().nth(2).is_some_and(|up| up.ends_with("build"))
        };
        self != Self::Cargo || !file.ancestors().any(is_scripts)
    }
}

impl Workspace {
    /// From the user's tree to this one, if commands find them at different paths.
    pub fn relocation(&self) -> Option<Relocation> {
        (!self.project.can_mount).then(|| Relocation::new(&self.project.root, &self.root()))
    }

    pub(super) fn repoint_lent(&self) -> Result<()> {
        // An untracked file can be delivered, and must not take the workspace's path with it.
        let mut untracked = self.record.snapshot.unstored.clone();
        untracked.sort();
        let ignored = self.record.lent.all().filter(|path| !lend::is_among(&untracked, path));
        self.relocation().map_or(Ok(()), |relocation| self.repoint(&relocation, ignored))
    }

    /// Makes the copies at `paths` follow `relocation`.
    pub(super) fn repoint<'a>(
        &self,
        relocation: &Relocation,
        paths: impl Iterator<Item = &'a BString>,
    ) -> Result<()> {
        let root = self.checkout.files();
        let mut found = Vec::new();
        for path in paths.filter(|path| files::look(&root, path).is_some()) {
            // A build folder that also holds a tracked file is lent entry by entry.
            let outer =
                files::folders_of(path).find_map(|folder| Builder::of(&files::at(&root, folder)));
            // The builder of each folder that leads to the entry.
            let mut builders: Vec<Option<Builder>> = Vec::new();
            for entry in files::walk(&root, path) {
                builders.truncate(entry.depth());
                let builder = builders.last().copied().unwrap_or(outer);
                if entry.file_type().is_dir() {
                    let builder = builder.filter(|_| !is_download(entry.path()));
                    builders.push(builder.or_else(|| Builder::of(entry.path())));
                } else if !self.is_tracked(entry.path()) {
                    found.push((entry, builder));
                }
            }
        }
        found.par_iter().try_for_each(|(entry, builder)| {
            match repoint_entry(relocation, entry, *builder) {
                // Compiled Python goes with its source, which another thread may have got to.
                Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
                done => done.cannot_at("rewrite the paths in", entry.path()),
            }
        })
    }

    /// pnpm refuses to change packages that came from another store than the one that it is given.
    pub fn follow_store(&self, relocation: &Relocation) -> Result<()> {
        let root = self.checkout.files();
        for note in self.record.lent.all().map(|path| files::join(path, PNPM_NOTE.as_bytes())) {
            if files::look(&root, &note).is_some_and(|found| found.is_file()) {
                let note = files::at(&root, &note);
                relocation.in_file(&note).cannot_at("rewrite the paths in", &note)?;
            }
        }
        Ok(())
    }

    fn is_tracked(&self, file: &Path) -> bool {
        let path = files::relative(&self.checkout.files(), file);
        path.is_some_and(|path| self.checkout.entry(&path).is_some())
    }
}

/// Packages that lie in a build folder, but that no build makes again.
fn is_download(folder: &Path) -> bool {
    let is_fetched = folder.parent().is_some_and(|parent| parent.ends_with("_deps"))
        && folder.as_os_str().as_encoded_bytes().ends_with(b"-src");
    is_fetched || folder.ends_with("vcpkg_installed")
}

fn repoint_entry(
    relocation: &Relocation,
    entry: &DirEntry,
    builder: Option<Builder>,
) -> io::Result<()> {
    let path = entry.path();
    let name = entry.file_name().as_encoded_bytes();
    if entry.path_is_symlink() {
        return relocation.in_link(path);
    } else if !entry.file_type().is_file() {
        return Ok(());
    } else if name.ends_with(b".pyc") && name.contains_str("-pytest-") {
        // Python corrects the path in its own compiled files, and pytest does not.
        return fs::remove_file(path);
    }
    if (builder.is_some() || holds_paths(path, name)) && relocation.in_file(path)? {
        return compiled_from(path).iter().try_for_each(fs::remove_file);
    }
    // A path that is compiled in cannot be rewritten: a library's folder, say, or that of test data.
    if (builder.is_some_and(|builder| builder.makes_again(path)) || name == b".ninja_deps")
        && relocation::read_text(path)?.is_none()
        && relocation.is_named_in(path)?
    {
        fs::remove_file(path)?;
    }
    Ok(())
}

fn holds_paths(file: &Path, name: &[u8]) -> bool {
    let folder = file.parent().unwrap_or(file);
    let is_environments_program = || {
        let has = |sign: &&str| folder.with_file_name(sign).exists();
        folder.ends_with("bin") && ["pyvenv.cfg", "conda-meta"].iter().any(has)
    };
    NAMES.iter().any(|known| name == known.as_bytes())
        || ENDINGS.iter().any(|ending| name.ends_with_str(ending))
        || (folder.ends_with("site-packages") && name.contains_str("editable"))
        || folder.ends_with("node_modules/.bin")
        || is_environments_program()
}

/// Python would take these for current if the two paths happened to be equally long.
fn compiled_from(source: &Path) -> Vec<PathBuf> {
    let name = source.file_name().unwrap_or_default().as_encoded_bytes();
    let cache = source.with_file_name("__pycache__");
    let Some(stem) = name.strip_suffix(b".py").filter(|_| !cache.is_symlink()) else {
        return Vec::new();
    };
    let start = [stem, b"."].concat();
    let compiled = files::entries_in(&cache)
        .filter(|entry| entry.file_name().as_encoded_bytes().starts_with(&start));
    compiled.map(|entry| entry.path()).collect()
}
