//! The patch of an agent's changes so far, made while it works.
//!
//! The changed files are copied to a temporary workspace, and the save's own rules are applied there.
//! The agent's `.git` is never read, so what only that knows, such as `git add -f`, does not show.

use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use bstr::{BString, ByteSlice};

use super::checkout::Checkout;
use super::mirror::{Mirror, Mirrored};
use super::save::{Gathering, History};
use super::source::{self, Source};
use super::{Folder, Project, Record, Workspace, read_json};
use crate::base::error::{IoContext, Result};
use crate::disk::files;
use crate::git::{Git, Mode};
use crate::model::Authority;
use crate::sys::no_follow::PinnedFolder;

/// Writes the patch from the commit `from` to the files that the workspace in `folder` has now.
/// `named` are the project's files that the payload names.
///
/// Returns false, having written nothing, unless the workspace was in use all the while it was read.
pub async fn preview(
    project: &Project,
    folder: &Folder,
    from: &str,
    named: &[String],
    to: File,
) -> Result<bool> {
    let mark = match File::open(folder.in_use_mark()) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(false),
        mark => mark.cannot_at("open", folder.in_use_mark())?,
    };
    // It holds files that the user's filters have yet to encrypt.
    let only_the_owner = Permissions::from_mode(0o700);
    let temporary =
        tempfile::Builder::new().prefix("errand-diff-").permissions(only_the_owner).tempdir();
    let temporary = temporary.cannot("make a temporary folder")?;

    let copied = Preview::copy(project, folder, temporary.path(), named).await;
    // Parking removes the mark before it moves any file, and a later run makes another.
    if !is_still_at(&mark, &folder.in_use_mark()) {
        return Ok(false);
    }
    copied?.write(from, named, to).await?;
    Ok(true)
}

fn is_still_at(file: &File, path: &Path) -> bool {
    match (file.metadata(), path.symlink_metadata()) {
        (Ok(opened), Ok(found)) => opened.ino() == found.ino(),
        _ => false,
    }
}

struct Preview {
    /// It lies in the temporary folder, and has only the files that matter to the patch.
    workspace: Workspace,
    /// One for each source.
    stagings: Vec<Git>,
    mirrored: Mirrored,
}

/// What a save would commit in one source.
struct Commits {
    result: String,
    /// On top of that, the files that cannot be delivered.
    aside: Option<String>,
}

impl Preview {
    async fn copy(
        project: &Project,
        live: &Folder,
        temporary: &Path,
        named: &[String],
    ) -> Result<Self> {
        let record: Record = read_json(&live.record())?;
        let live_files = PinnedFolder::open(&live.files()).cannot_at("open", live.files())?;
        let folder = Folder(temporary.into());
        let mut checkout = Checkout::create(&folder.checkout())?;
        checkout.entries = Checkout::open(&live.checkout())?.entries;
        let (sources, _) = source::load(project, &record.snapshot.commit).await?;
        let mut workspace = Workspace::new(project, &folder, sources, checkout, record);

        let mut stagings = Vec::new();
        for position in 0..workspace.sources.len() {
            let (staging, git_dir) = workspace.staging(&workspace.sources[position])?;
            // The user's git runs their filters, and would store what they give in their repository.
            let source = &mut workspace.sources[position];
            source.git = source.git.storing_in(&git_dir);
            stagings.push(staging);
        }
        let mirrored = Mirror::new(&live_files, &workspace).fill(&stagings, named).await?;
        Ok(Self { workspace, stagings, mirrored })
    }

    /// Its parts come in the order that the saved patch has them.
    async fn write(&self, from: &str, named: &[String], mut to: File) -> Result<()> {
        let sources = &self.workspace.sources;
        let commits = self.commit_all(named).await?;
        let mut pending = vec![(&sources[0], from.to_owned(), commits[0].result.clone())];
        while let Some((source, old, new)) = pending.pop() {
            let file = to.try_clone().cannot("write the patch")?;
            source.git.write_patch(&old, &new, &source.prefix.to_str_lossy(), file).await?;
            if sources.len() > 1 {
                pending.extend(self.moved_submodules(source, &old, &new).await?);
            }
        }

        let mut comments = Vec::new();
        for (source, Commits { result, aside }) in sources.iter().zip(&commits) {
            let Some(aside) = aside else { continue };
            let shown =
                source.git.show_commits(aside, result, &source.prefix.to_str_lossy()).await?;
            comments.extend(b"# Not part of the result, and to be kept on a ref:\n");
            for line in shown.lines_with_terminator() {
                comments.extend([b"# ", line].concat());
            }
        }
        if !self.mirrored.unreadable.is_empty() {
            let paths = files::list(&Vec::from_iter(&self.mirrored.unreadable));
            comments
                .extend(format!("# Left out, since they cannot be read now: {paths}\n").bytes());
        }
        to.write_all(&comments).cannot("write the patch")
    }

    /// By source. A submodule's result is a change to the repository that holds it, so it is made first.
    async fn commit_all(&self, named: &[String]) -> Result<Vec<Commits>> {
        let mut moved = Vec::new();
        let mut all = Vec::new();
        for (position, source) in self.workspace.sources.iter().enumerate().rev() {
            let commits = self.commit(position, &moved, named).await?;
            if position > 0 && commits.result != source.commit {
                moved.push((source.folder().into(), commits.result.clone()));
            }
            all.push(commits);
        }
        all.reverse();
        Ok(all)
    }

    async fn commit(
        &self,
        position: usize,
        moved: &[(BString, String)],
        named: &[String],
    ) -> Result<Commits> {
        let source = &self.workspace.sources[position];
        let staging = &self.stagings[position];
        let changes = &self.mirrored.changes;
        let mut result = source.commit.clone();
        if changes.lacks(source.folder()) {
            return Ok(Commits { result, aside: None });
        }
        // The authority decides only what the agent's index means, and there is none here.
        let history = History::untouched(&source.commit);
        let mut gathering =
            Gathering::new(&self.workspace, position, staging, history, named, Authority::Edit);
        let gathered = gathering.gather(changes, moved).await?;
        if !gathered.edits.is_empty() {
            let identity = source.config.identity();
            result =
                staging.commit_edits(&[&source.commit], &gathered.edits, "", &identity).await?;
        }
        let aside = gathering.commit_aside(&result, gathered.aside).await?;
        Ok(Commits { result, aside })
    }

    /// The cloned submodules that differ between two commits of `parent`, each with its own two.
    async fn moved_submodules(
        &self,
        parent: &Source,
        from: &str,
        to: &str,
    ) -> Result<Vec<(&Source, String, String)>> {
        let mut moved = Vec::new();
        for edit in parent.git.edits(Some(from), to).await? {
            let path = parent.in_project(&edit.path);
            if let Some(source) =
                self.workspace.sources.iter().find(|source| source.folder() == path)
                && let Some((old, new)) = edit.old.zip(edit.new)
                && old.mode == Mode::Submodule
                && new.mode == Mode::Submodule
                && source.git.has_object(&old.id.to_string()).await
            {
                moved.push((source, old.id.to_string(), new.id.to_string()));
            }
        }
        Ok(moved)
    }
}
