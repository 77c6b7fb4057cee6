//! Repositories that borrow the user's objects, and have none of their credentials, hooks or filters.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use bstr::{BString, ByteSlice};
use gix_hash::Kind;

use super::source::{self, Source};
use super::{Workspace, usual};
use crate::base::error::{IoContext, Result};
use crate::disk::{files, private};
use crate::git::index::{self, Entry, stat_of};
use crate::git::{Git, quote, without_credentials};

/// The settings that decide what a file on disk means to git.
const FILE_SETTINGS: &[&str] =
    &["autocrlf", "eol", "filemode", "symlinks", "checkroundtripencoding", "abbrev"];
/// Where the user's global attributes are copied to. They give way to the project's.
const GLOBAL_ATTRIBUTES: &str = "info/global-attributes";
/// The agent's branch, where the user is on none.
const SPARE_BRANCH: &str = "errand-task";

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
        fs::write(git_dir.join("objects/info/alternates"), lines_of(borrowed))?;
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
    /// The `.git` that commands see for `source`.
    pub(super) fn git_dir(&self, source: &Source) -> PathBuf {
        files::at(&self.checkout.files(), &source.in_project(b".git"))
    }

    /// Where commands find the user's objects. The user's own `.git` lies hidden below the workspace.
    pub(super) fn borrowed_objects(&self, source: &Source) -> Vec<PathBuf> {
        let users = source.layout.object_folders();
        let mounted = |number| self.folder.0.join(format!("objects/{}-{number}", source.key()));
        if self.project.can_mount { (0..users.len()).map(mounted).collect() } else { users }
    }

    /// The refs that the private `.git` of `source` began with.
    pub(super) fn first_refs(&self, source: &Source) -> PathBuf {
        self.folder.0.join(format!("refs-{}", source.key()))
    }

    pub(super) fn own_branch(&self) -> String {
        format!("refs/heads/{}", self.record.snapshot.branch.as_deref().unwrap_or(SPARE_BRANCH))
    }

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
        private::write(&git_dir.join("info/exclude"), &excludes(source, &self.record.from_setup))?;
        let work_tree = files::at(&self.checkout.files(), &source.prefix);
        // Git would otherwise read the user's global ignore file again from there.
        let home = self.folder.scratch();
        Ok((Git::private(&git_dir, &work_tree).with("XDG_CONFIG_HOME", home), git_dir))
    }

    pub(super) async fn add_repositories(&mut self) -> Result<()> {
        for (position, source) in self.sources.iter().enumerate() {
            let git_dir = self.git_dir(source);
            let head = if position == 0 {
                format!("ref: {}", self.own_branch())
            } else {
                source.commit.clone()
            };
            create(
                &git_dir,
                source,
                &head,
                &source.layout.object_folders(),
                &config_for_commands(source),
            )?;
            let stand_in = self.stand_in_for_filters(position).await?;
            let config = fs::File::options().append(true).open(git_dir.join("config"));
            config
                .and_then(|mut config| config.write_all(&stand_in.config))
                .cannot_at("write in", &git_dir)?;
            self.write_refs(source, &stand_in.refs).cannot_at("write the refs of", &git_dir)?;
        }
        self.write_indexes()?;
        // The user's uncommitted changes show as such, staged or not.
        if let Some(staged) = &self.record.snapshot.staged {
            let git = Git::private(&self.git_dir(&self.sources[0]), &self.checkout.files());
            git.read_into_index(staged).await?;
        }
        self.write_excludes()?;
        self.write_alternates()?;
        self.record.untouched = self
            .sources
            .iter()
            .map(|source| (source.key(), self.state_of_repository(source)))
            .collect();
        Ok(())
    }

    /// The checkout's own, and one for each repository. In a large project each takes a while.
    fn write_indexes(&self) -> Result<()> {
        std::thread::scope(|threads| {
            let own = threads.spawn(|| self.checkout.write_index(self.sources[0].hash()));
            (0..self.sources.len()).try_for_each(|position| self.write_index_of(position))?;
            own.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    /// Git is to take what errand has written over for unchanged. The checkout is not, or the next task would get it.
    fn write_index_of(&self, position: usize) -> Result<()> {
        let source = &self.sources[position];
        let given: HashMap<_, _> = self.given.touched.iter().cloned().collect();
        let entries = self.checkout.entries.iter();
        let own = entries.filter(|entry| source::owner(&self.sources, &entry.path) == position);
        let own = own.map(|entry| match given.get(&entry.path) {
            Some(&stat) => Cow::Owned(Entry { stat, ..entry.clone() }),
            None => Cow::Borrowed(entry),
        });
        let file = self.git_dir(source).join("index");
        index::write(&file, own, source.prefix.len(), Some(&source.folders), source.hash())
    }

    fn write_refs(&self, source: &Source, replacements: &[u8]) -> io::Result<()> {
        let git_dir = self.git_dir(source);
        let mut refs = source.refs.clone();
        if source.prefix.is_empty() {
            let branch = self.own_branch();
            let is_in_the_way = |line: &[u8]| {
                let name = line.trim_ascii().rsplit_str(" ").next().unwrap_or_default();
                files::is_within(name, branch.as_bytes())
                    || files::is_within(branch.as_bytes(), name)
            };
            refs = source
                .refs
                .lines_with_terminator()
                .filter(|line| !is_in_the_way(line))
                .flatten()
                .copied()
                .collect();
            let commit = self.record.snapshot.head.as_ref().unwrap_or(&source.commit);
            writeln!(refs, "{commit} {branch}")?;
        }
        if source.is_sparse() {
            let cone =
                fs::read(source.layout.git_dir.join("info/sparse-checkout")).unwrap_or_default();
            fs::write(git_dir.join("info/sparse-checkout"), cone)?;
        }
        fs::write(self.first_refs(source), &refs)?;
        fs::write(git_dir.join("packed-refs"), [&refs, replacements].concat())
    }

    /// Keeps `git add --all` away from all that is not the agent's work.
    pub(super) fn write_excludes(&self) -> Result<()> {
        let mut paths = [&self.record.from_setup[..], &self.record.snapshot.unstored].concat();
        paths.extend(self.record.lent.all().filter(|path| usual::is_in_packages(path)).cloned());
        self.sources.iter().try_for_each(|source| {
            self.replace_in_repository(source, b".git/info/exclude", &excludes(source, &paths))
        })
    }

    pub(super) fn write_alternates(&self) -> Result<()> {
        self.sources.iter().try_for_each(|source| {
            self.replace_in_repository(
                source,
                b".git/objects/info/alternates",
                &lines_of(&self.borrowed_objects(source)),
            )
        })
    }

    /// A command may have left a link there, or removed the repository.
    pub(super) fn replace_in_repository(
        &self,
        source: &Source,
        path: &[u8],
        content: &[u8],
    ) -> Result<()> {
        let root = self.checkout.files();
        if files::look(&root, &source.in_project(b".git/HEAD")).is_none() {
            return Ok(());
        }
        let path = files::make_way(&root, &source.in_project(path)).cannot_at("write in", &root)?;
        private::remove_tree(&path)?;
        private::write(&path, content)
    }

    /// Whether a command may have committed, staged or switched there.
    pub(super) fn is_repository_touched(&self, source: &Source) -> bool {
        let exists = files::look(&self.checkout.files(), &source.in_project(b".git/HEAD"))
            .is_some_and(|head| head.is_file());
        exists && !self.record.untouched.contains(&(source.key(), self.state_of_repository(source)))
    }

    /// Every ref begins in `packed-refs`, so a new or moved one changes the folder `refs`.
    fn state_of_repository(&self, source: &Source) -> String {
        let git_dir = self.git_dir(source);
        let parts = ["HEAD", "index", "packed-refs", "refs", "worktrees"];
        format!(
            "{:?}",
            parts.map(|part| git_dir
                .join(part)
                .symlink_metadata()
                .ok()
                .map(|found| stat_of(&found)))
        )
    }
}

/// What tools ask git about: where the project comes from, and which part of it is there.
fn config_for_commands(source: &Source) -> Vec<u8> {
    let mut config =
        b"[gc]\nauto = 0\n[maintenance]\nauto = false\n[index]\nskipHash = true\n".to_vec();
    config.extend(format!("[core]\nattributesFile = .git/{GLOBAL_ATTRIBUTES}\n").bytes());
    for found in &source.config.0 {
        let Some((section, key)) = found.key.rsplit_once('.') else { continue };
        let (section, name) = section.split_once('.').unwrap_or((section, ""));
        let value = match (section, key) {
            ("remote" | "submodule", "url") => without_credentials(&found.value),
            ("remote", "fetch" | "promisor")
            | ("submodule", "active")
            | ("core", "sparsecheckout" | "sparsecheckoutcone")
            | ("user", "name" | "email") => found.value.clone(),
            _ => continue,
        };
        let name = if name.is_empty() {
            Vec::new()
        } else {
            [b" ", &quote(without_credentials(name).as_bytes())[..]].concat()
        };
        config.extend([b"[", section.as_bytes(), &name, b"]\n", &setting(key, &value)].concat());
    }
    config
}

fn setting(key: &str, value: &str) -> Vec<u8> {
    [key.as_bytes(), b" = ", &quote(value.as_bytes()), b"\n"].concat()
}

/// What the user ignores without the project saying so, and those of `paths` that are in `source`.
fn excludes(source: &Source, paths: &[BString]) -> Vec<u8> {
    let users = [
        source.config.file("core.excludesfile", "ignore"),
        source.layout.common_dir.join("info/exclude"),
    ];
    let mut patterns = (usual::ignore_patterns(source.git.root()).join("\n") + "\n").into_bytes();
    // Where the project commits such a folder, as a test's fixture, a new file in it is work.
    for folder in source.folders.paths().filter(|folder| usual::is_packages(folder)) {
        patterns.push(b'!');
        patterns.extend(pattern_for(folder));
    }
    patterns.extend(joined(&users));
    let own = paths.iter().filter_map(|path| path.strip_prefix(source.prefix.as_bytes()));
    patterns.extend(own.flat_map(pattern_for));
    patterns
}

/// The line of an ignore file that matches `path`.
fn pattern_for(path: &[u8]) -> Vec<u8> {
    let mut pattern = vec![b'/'];
    for &byte in path {
        match byte {
            b'\n' => pattern.push(b'?'),
            b'*' | b'?' | b'[' | b'\\' | b' ' => pattern.extend([b'\\', byte]),
            _ => pattern.push(byte),
        }
    }
    pattern.push(b'\n');
    pattern
}

/// The contents of those files that exist, one after the other.
fn joined(paths: &[PathBuf]) -> Vec<u8> {
    let mut all = Vec::new();
    for content in paths.iter().filter_map(|path| fs::read(path).ok()) {
        // Git skips a byte order mark only at the start of a file.
        all.extend(content.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&content));
        all.push(b'\n');
    }
    all
}

pub fn lines_of(paths: &[PathBuf]) -> Vec<u8> {
    paths.iter().flat_map(|path| [path.as_os_str().as_encoded_bytes(), b"\n"].concat()).collect()
}
