//! The `.git` that commands see in a workspace: one for the project, and one for each submodule.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fs;

use std::path::PathBuf;

use bstr::ByteSlice;

use super::private_repository::{self, GLOBAL_ATTRIBUTES, lines_of, setting};
use super::source::{self, Source};
use super::{Workspace, excludes, filtered_files, usual};
use crate::base::error::{IoContext, Result};
use crate::disk::{files, private};
use crate::git::index::{self, Entry, stat_of};
use crate::git::{Git, quote, without_credentials};

/// The agent's branch, where the user is on none.
const SPARE_BRANCH: &str = "errand-task";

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

    /// Errand's own git in that repository, for use before any command has run there.
    /// The objects that it borrows may be mounted only for commands.
    pub(super) fn git_in(&self, source: &Source) -> Git {
        let work_tree = files::at(&self.checkout.files(), &source.prefix);
        Git::private(&self.git_dir(source), &work_tree).borrowing(&source.layout.object_folders())
    }

    pub(super) async fn add_repositories(&mut self) -> Result<()> {
        for (position, source) in self.sources.iter().enumerate() {
            let head = if position == 0 {
                format!("ref: {}", self.own_branch())
            } else {
                source.commit.clone()
            };
            let filtered = self.filtered_files(position).await?;
            let config = [config_for_commands(source), filtered_files::config(&filtered)].concat();
            private_repository::create(&self.git_dir(source), source, &head, &[], &config)?;
            self.write_refs(source, &self.store_as_they_look(source, &filtered).await?)?;
        }
        self.index_files().await?;
        self.write_excludes()?;
        self.write_alternates()
    }

    /// Makes the repositories take the filtered files that errand has written over for unchanged.
    pub(super) async fn note_given_files(&mut self) -> Result<()> {
        for (position, source) in self.sources.iter().enumerate() {
            let filtered = self.filtered_files(position).await?;
            self.write_refs(source, &self.store_as_they_look(source, &filtered).await?)?;
        }
        self.index_files().await
    }

    /// Whatever happens to the repositories after this is a command's doing.
    async fn index_files(&mut self) -> Result<()> {
        self.write_indexes()?;
        // The user's uncommitted changes show as such, staged or not.
        if let Some(staged) = &self.record.snapshot.staged {
            self.git_in(&self.sources[0]).read_into_index(staged).await?;
        }
        let states =
            self.sources.iter().map(|source| (source.key(), self.state_of_repository(source)));
        self.record.untouched = states.collect();
        Ok(())
    }

    /// The checkout's own, and one for each repository. In a large project each takes a while.
    fn write_indexes(&self) -> Result<()> {
        std::thread::scope(|threads| {
            let own = threads.spawn(|| self.checkout.write_index(self.sources[0].hash()));
            for position in 0..self.sources.len() {
                self.write_index_of(position)?;
            }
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
        private::remove_tree(&file)?;
        index::write(&file, own, source.prefix.len(), Some(&source.folders), source.hash())
    }

    /// `replacements` are more lines of `packed-refs`.
    fn write_refs(&self, source: &Source, replacements: &[u8]) -> Result<()> {
        let git_dir = self.git_dir(source);
        let refs = if source.prefix.is_empty() {
            self.refs_with_own_branch(source)
        } else {
            source.refs.clone()
        };
        let write = || {
            if source.is_sparse() {
                let cone = fs::read(source.layout.git_dir.join("info/sparse-checkout"))
                    .unwrap_or_default();
                fs::write(git_dir.join("info/sparse-checkout"), cone)?;
            }
            fs::write(self.first_refs(source), &refs)?;
            fs::write(git_dir.join("packed-refs"), [&refs, replacements].concat())
        };
        write().cannot_at("write the refs of", &git_dir)
    }

    /// The agent's branch takes the place of any ref of the user's that could not exist beside it.
    fn refs_with_own_branch(&self, source: &Source) -> Vec<u8> {
        let branch = self.own_branch();
        let mut refs = Vec::new();
        for line in source.refs.lines_with_terminator() {
            let name = line.trim_ascii().rsplit_str(" ").next().unwrap_or_default();
            if !files::is_within(name, branch.as_bytes())
                && !files::is_within(branch.as_bytes(), name)
            {
                refs.extend(line);
            }
        }
        let commit = self.record.snapshot.head.as_ref().unwrap_or(&source.commit);
        refs.extend(format!("{commit} {branch}\n").bytes());
        refs
    }

    /// Keeps `git add --all` away from all that is not the agent's work.
    pub(super) fn write_excludes(&self) -> Result<()> {
        let mut paths = [&self.record.from_setup[..], &self.record.snapshot.unstored].concat();
        paths.extend(self.record.lent.all().filter(|path| usual::is_in_packages(path)).cloned());
        for source in &self.sources {
            let patterns = excludes::patterns(source, &paths);
            self.replace_in_repository(source, b".git/info/exclude", &patterns)?;
        }
        Ok(())
    }

    pub(super) fn write_alternates(&self) -> Result<()> {
        for source in &self.sources {
            let folders = lines_of(&self.borrowed_objects(source));
            self.replace_in_repository(source, b".git/objects/info/alternates", &folders)?;
        }
        Ok(())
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
        let state_of =
            |part| git_dir.join(part).symlink_metadata().ok().map(|found| stat_of(&found));
        format!("{:?}", parts.map(state_of))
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
