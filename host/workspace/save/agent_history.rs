//! What an agent did with git: its commits, branches, stashes and index.
//!
//! The agent can write all of its `.git`, so only a confined git looks there. What comes back is a pack.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use bstr::BString;

use crate::base::error::{Code, IoContext, Result};
use crate::confine;
use crate::disk::private;
use crate::git::{self, Edit, Filters, Git, NewCommit, split_fields};
use crate::workspace::source::Source;
use crate::workspace::{Workspace, private_repository};

#[derive(Default)]
pub struct History {
    pub head: String,
    /// Whether HEAD has left the branch that the agent was given.
    pub has_switched: bool,
    /// The commits of the user's that `head` is built on.
    pub foundations: Vec<String>,
    /// Whether `head` builds on an amended copy of the start.
    pub has_amended_the_start: bool,
    /// Whether `head` is a commit of the agent's own.
    pub is_new: bool,
    /// Branches, tags, stashes and detached heads with commits that `head` lacks, each with a name.
    pub side_tips: Vec<(String, String)>,
    /// From the start to the agent's index.
    pub staged: Vec<Edit>,
    /// The paths of that index that lie outside the sparse cone.
    pub outside_cone: HashSet<BString>,
    /// As in "a merge".
    pub unfinished: Option<&'static str>,
    new_commits: Vec<NewCommit>,
}

impl Workspace {
    /// For each source, the folder that describes its history, unless no command has used git there.
    pub(super) async fn export_histories(&self) -> Result<Vec<Option<PathBuf>>> {
        let mut folders = Vec::new();
        for source in &self.sources {
            if !self.is_repository_touched(source) {
                folders.push(None);
                continue;
            }
            let folder = self.folder.scratch().join(format!("history-{}", source.key()));
            let exported = self.export(source, &folder).await;
            exported.map_err(|error| error.about("its repository cannot be read"))?;
            folders.push(Some(folder));
        }
        Ok(folders)
    }

    /// Its objects go to `staging`.
    pub(super) async fn read_history(
        &self,
        source: &Source,
        exported: Option<&Path>,
        staging: &Git,
        staging_dir: &Path,
    ) -> Result<History> {
        let start = &source.commit;
        let Some(folder) = exported else {
            return Ok(History::untouched(start));
        };
        let read = |name: &str| fs::read(folder.join(name)).unwrap_or_default();
        let text = |name: &str| String::from_utf8_lossy(&read(name)).trim().to_owned();
        staging
            .take_pack(File::open(folder.join("pack")).cannot("read the agent's commits")?)
            .await?;

        let head = checked_id(&text("head"))?;
        let mut side_tips = Vec::new();
        for (id, name) in text("tips").lines().filter_map(|line| line.split_once(' ')) {
            side_tips
                .push((name.splitn(3, '/').last().unwrap_or(name).to_owned(), checked_id(id)?));
        }
        let staged = match text("staged") {
            tree if tree.is_empty() => Vec::new(),
            tree => staging.edits(Some(start), &checked_id(&tree)?).await?,
        };
        let mut tips: Vec<_> =
            side_tips.iter().map(|(_, id)| id.clone()).chain([head.clone()]).collect();
        tips.retain(|tip| tip != start);
        let with_agents_objects = source.git.borrowing(&[staging_dir.join("objects")]);
        let new_commits = if tips.is_empty() {
            Vec::new()
        } else {
            with_agents_objects.new_commits(&tips, start).await?
        };

        let own: HashSet<_> = new_commits.iter().map(|commit| &commit.id).collect();
        let reached = reached_from(&head, &new_commits);
        side_tips.retain(|(_, id)| own.contains(id) && !reached.contains(id));
        drop_covered_tips(&mut side_tips, &new_commits);
        let amended = text("amended");
        let has_amended_the_start =
            amended_copies(start, &amended).iter().any(|copy| reached.contains(copy));
        let listing = split_fields(&read("listing"));
        let has_conflicts = !read("unmerged").is_empty();
        Ok(History {
            has_switched: text("branch") != self.own_branch(),
            foundations: reached.into_iter().filter(|id| !own.contains(id)).cloned().collect(),
            has_amended_the_start,
            is_new: own.contains(&head),
            head,
            side_tips,
            staged,
            outside_cone: listing
                .iter()
                .filter_map(|line| Some(line.strip_prefix(b"S ")?.into()))
                .collect(),
            unfinished: git::operation_in_progress(&self.git_dir(source))
                .or(has_conflicts.then_some("a conflict")),
            new_commits,
        })
    }

    async fn export(&self, source: &Source, folder: &Path) -> Result<()> {
        let theirs = self.git_dir(source);
        let git_dir = folder.join("git");
        let users_objects = source.layout.object_folders();
        private::remove_tree(folder)?;
        private_repository::create(&git_dir, source, &source.commit, &[], b"")?;
        // Pack-objects leaves out borrowed objects, so the agent's are linked as this repository's own.
        for part in ["objects", "refs", "logs", "packed-refs"] {
            private::remove_tree(&git_dir.join(part))?;
            std::os::unix::fs::symlink(theirs.join(part), git_dir.join(part))
                .cannot_at("link", &theirs)?;
        }
        self.replace_in_repository(
            source,
            b".git/objects/info/alternates",
            &private_repository::lines_of(&users_objects),
        )?;
        let first_refs = self.first_refs(source);
        let mut env = vec![
            ("THEIRS", theirs.as_os_str()),
            ("GIT_DIR", git_dir.as_os_str()),
            ("FIRST_REFS", first_refs.as_os_str()),
            ("START", source.commit.as_ref()),
            ("IS_SPARSE", if source.is_sparse() { "yes" } else { "" }.as_ref()),
        ];
        env.extend(git::NO_USER_CONFIG.map(|(name, value)| (name, value.as_ref())));
        let readable = [users_objects, vec![theirs.clone(), first_refs.clone()]].concat();
        let writable = [folder.into(), theirs.join("objects")];
        let exported =
            confine::run_script(include_str!("export.sh"), &env, readable, &writable).await;
        self.write_alternates().and(exported)
    }
}

impl History {
    /// That of an agent that has not used git.
    pub fn untouched(start: &str) -> Self {
        Self { head: start.into(), foundations: vec![start.into()], ..Self::default() }
    }

    /// Copies the agent's commits wherever a filter changes them, so that no ref gets the unfiltered ones.
    pub async fn filter(
        &mut self,
        source: &Source,
        staging: &Git,
        filters: &mut Filters<'_>,
    ) -> Result<()> {
        if !filters.may_apply() {
            return Ok(());
        }
        let identity = source.config.identity();
        let mut copies: HashMap<&String, String> = HashMap::new();
        for NewCommit { id, parents } in &self.new_commits {
            let raw = staging.edits(parents.first().map(String::as_str), id).await?;
            let mut edits = raw.clone();
            filters.clean(&mut edits, Some(id)).await?;
            let new_parents: Vec<_> =
                parents.iter().map(|parent| copies.get(parent).unwrap_or(parent).clone()).collect();
            if edits != raw || new_parents != *parents {
                let first = new_parents.first().map(String::as_str);
                let content = staging.commit_edits(first.as_slice(), &edits, "", &identity).await?;
                copies.insert(
                    id,
                    staging.copy_commit(id, &content, &new_parents, &identity, false).await?,
                );
            }
        }
        for tip in self.side_tips.iter_mut().map(|(_, id)| id).chain([&mut self.head]) {
            if let Some(copy) = copies.get(tip) {
                tip.clone_from(copy);
            }
        }
        Ok(())
    }
}

/// `head`, the new commits that it is built on, and their parents.
fn reached_from<'a>(head: &'a String, new_commits: &'a [NewCommit]) -> HashSet<&'a String> {
    let mut reached = HashSet::from([head]);
    for commit in new_commits.iter().rev() {
        if reached.contains(&commit.id) {
            reached.extend(&commit.parents);
        }
    }
    reached
}

/// A tip that another has among its parents is kept with it, unless it is a stash.
fn drop_covered_tips(tips: &mut Vec<(String, String)>, new_commits: &[NewCommit]) {
    let inner: HashSet<_> = new_commits.iter().flat_map(|commit| &commit.parents).collect();
    let mut seen = HashSet::new();
    tips.retain(|(name, id)| (name == "stash" || !inner.contains(id)) && seen.insert(id.clone()));
}

/// What `commit` became by being amended, once or more. Each line of `amends` has an old id and a new one.
fn amended_copies(commit: &str, amends: &str) -> Vec<String> {
    let mut copies: Vec<String> = Vec::new();
    for (old, new) in amends.lines().filter_map(|line| line.split_once(' ')) {
        if old == commit || copies.iter().any(|copy| copy == old) {
            copies.push(new.into());
        }
    }
    copies
}

/// These go on git's command line.
fn checked_id(text: &str) -> Result<String> {
    let id = text
        .parse::<gix_hash::ObjectId>()
        .map_err(|error| Code::Io.error("its repository gave an invalid id").because(error))?;
    Ok(id.to_string())
}
