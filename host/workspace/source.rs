//! The user's repositories that a workspace is made from: the project's own, and its submodules'.

use bstr::{BString, ByteSlice};
use gix_hash::Kind;

use super::{Project, key_of, usual};
use crate::base::error::{Code, Result};
use crate::disk::files;
use crate::git::index::{self, Entry, Folders};
use crate::git::{Config, Git, Layout, Mode};

pub struct Source {
    /// Where it lies in the project. It is empty for the project's own, and otherwise ends in `/`.
    pub prefix: BString,
    pub git: Git,
    pub layout: Layout,
    pub config: Config,
    pub commit: String,
    pub folders: Folders,
    /// Its branches and tags, as lines of `packed-refs`.
    pub refs: Vec<u8>,
    /// What the user has there that git ignores, by its path in the project.
    pub ignored: Vec<BString>,
}

/// The repositories of `commit`, each before its submodules, and the sorted entries of them all.
pub async fn load(project: &Project, commit: &str) -> Result<(Vec<Source>, Vec<Entry>)> {
    let mut sources = Vec::new();
    let mut all = Vec::new();
    let mut pending = vec![(BString::default(), commit.to_owned())];
    while let Some((prefix, commit)) = pending.pop() {
        let (source, mut entries) = Source::open(project, prefix, commit).await?;
        for entry in &entries {
            if entry.object.mode != Mode::Submodule || entry.is_omitted {
                continue;
            }
            let commit = entry.object.id.to_string();
            if has_commit(project, &entry.path, &commit).await {
                pending.push(([&entry.path[..], b"/"].concat().into(), commit));
            }
        }
        sources.push(source);
        all.append(&mut entries);
    }
    all.sort_by(|a, b| a.path.cmp(&b.path));
    Ok((sources, all))
}

/// A submodule that the user has not cloned, or not fetched, stays empty as it would for git.
async fn has_commit(project: &Project, path: &[u8], commit: &str) -> bool {
    let is_folder = files::is_folder(&project.root, path);
    match Git::at(&files::at(&project.root, path)) {
        Ok(git) if is_folder => git.has_object(commit).await,
        _ => false,
    }
}

/// The position of the repository that tracks `path`, or would.
pub fn owner(sources: &[Source], path: &[u8]) -> usize {
    sources.iter().rposition(|source| path.starts_with(&source.prefix)).unwrap_or(0)
}

impl Source {
    async fn open(
        project: &Project,
        prefix: BString,
        commit: String,
    ) -> Result<(Self, Vec<Entry>)> {
        let root = files::at(&project.root, &prefix);
        let git = Git::at(&root)?;
        let layout = Layout::of(&root).ok_or_else(|| {
            Code::NotApplicable.error(format!("{} is no longer a git repository", root.display()))
        })?;
        let always_ignored = usual::ignore_patterns(&root);
        let (mut ignored, (mut entries, folders), config, refs) = tokio::try_join!(
            git.ignored(&always_ignored),
            git.entries(&commit),
            git.config(),
            git.public_refs()
        )?;
        check_paths(&entries)?;
        for path in &mut ignored {
            *path = [&prefix[..], path].concat().into();
        }
        let source = Self { prefix, git, layout, config, commit, folders, refs, ignored };
        if source.is_sparse() {
            source.omit_outside_cone(&mut entries)?;
        }
        for entry in &mut entries {
            if !source.prefix.is_empty() {
                entry.path = source.in_project(&entry.path);
            }
            entry.is_omitted |=
                project.hidden.covers(&entry.path, entry.object.mode == Mode::Submodule);
        }
        Ok((source, entries))
    }

    pub fn key(&self) -> String {
        key_of(&self.prefix)
    }

    /// Its path in the project, without the closing `/`.
    pub fn folder(&self) -> &[u8] {
        self.prefix.strip_suffix(b"/").unwrap_or_default()
    }

    pub fn hash(&self) -> Kind {
        index::hash_kind(&self.commit)
    }

    pub fn is_sparse(&self) -> bool {
        self.config.flag("core.sparsecheckout") == Some(true)
    }

    pub fn users_index(&self) -> Result<Vec<Entry>> {
        index::read(&self.layout.index(), self.hash())
    }

    /// `path` as the project has it.
    pub fn in_project(&self, path: &[u8]) -> BString {
        [&self.prefix, path].concat().into()
    }

    /// An entry of the project's, as this repository has it.
    pub fn own_entry(&self, entry: &Entry) -> Entry {
        Entry::new(entry.path[self.prefix.len()..].into(), entry.object)
    }

    fn omit_outside_cone(&self, entries: &mut [Entry]) -> Result<()> {
        let users = self.users_index()?;
        let is_outside =
            |path: &[u8]| index::find(&users, path).is_some_and(|entry| entry.is_omitted);
        for entry in entries {
            let path = &entry.path;
            let mut folders = files::folders_of(path).map(|folder| &path[..=folder.len()]);
            entry.is_omitted = is_outside(path) || folders.any(is_outside);
        }
        Ok(())
    }
}

/// A fetched commit can hold what git would never check out, and errand writes these paths itself.
fn check_paths(entries: &[Entry]) -> Result<()> {
    let mut earlier: &[u8] = b"";
    for entry in entries {
        let path = entry.path.as_bytes();
        // Only a folder that the entry before did not have can be new.
        let mut new_folders =
            files::folders_of(path).filter(|folder| !earlier.starts_with(&path[..=folder.len()]));
        let is_also_a_file = new_folders.any(|folder| index::find(entries, folder).is_some());
        if path <= earlier || is_also_a_file || !is_safe_path(path) {
            return Err(Code::InvalidInput
                .error(format!("the commit has the invalid path {:?}", entry.path)));
        }
        earlier = path;
    }
    Ok(())
}

/// Whether `path` stays in the project, and out of every `.git`.
pub fn is_safe_path(path: &[u8]) -> bool {
    let is_unsafe =
        |name: &[u8]| matches!(name, b"" | b"." | b"..") || name.eq_ignore_ascii_case(b".git");
    !path.split_str("/").any(is_unsafe)
}
