//! Merges each of one repository's edits with the bytes that the user has on disk.

use std::collections::HashMap;
use std::fs::{self, Metadata};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::PathBuf;

use bstr::{BString, ByteSlice};

use super::content::{
    MAX_MERGED_BYTES, copy_afresh, differing_line_ends, is_same, line_end, match_line_ends,
    read_if_mergeable,
};
use super::journal::{Journal, Version};
use crate::base::error::{IoContext, Result};
use crate::base::logging::OrLog;
use crate::disk::{files, private};
use crate::git::index::{Entry, stat_of};
use crate::git::{Edit, Git, Mode};
use crate::workspace::originals::{Beginning, Original, Originals};

pub enum Outcome {
    Unchanged,
    Conflict,
    Remove(Version),
    /// A new file waits in the journal, to replace this version if there is one.
    Write(Option<Version>),
}

pub struct Merger<'a> {
    pub git: &'a Git,
    /// Where the repository lies in the project.
    pub folder: &'a [u8],
    pub originals: &'a Originals,
    pub parked: PathBuf,
    pub journal: &'a Journal,
    pub marks_conflicts: bool,
}

/// One edit, and the three files that it is about.
struct Sides<'a> {
    edit: &'a Edit,
    ours: PathBuf,
    base: PathBuf,
    theirs: PathBuf,
    /// What the user has there, unless it is a folder.
    found: Option<Metadata>,
    /// The user's file is still the one that the agent began with.
    is_pristine: bool,
}

impl Merger<'_> {
    /// Each outcome comes with its path in the project.
    pub async fn merge(&self, edits: &[Edit]) -> Result<Vec<(BString, Outcome)>> {
        let all = self.prepare(edits).await?;
        let contested: Vec<_> = all
            .iter()
            .filter(|sides| sides.found.is_some() && !sides.is_pristine)
            .map(|sides| &sides.edit.path)
            .collect();
        let drivers = if contested.is_empty() {
            HashMap::new()
        } else {
            self.git.attribute("merge", &contested, None).await?
        };
        let mut outcomes = Vec::new();
        for sides in &all {
            // Any other driver means that lines cannot be merged there, or would drop a side.
            let is_text = drivers
                .get(&sides.edit.path)
                .is_none_or(|driver| matches!(driver.as_str(), "set" | "text" | "union"));
            outcomes.push((
                files::join(self.folder, &sides.edit.path),
                self.decide(sides, is_text).await?,
            ));
        }
        Ok(outcomes)
    }

    /// Writes the agent's side of each edit, and the common one where the user has changed theirs.
    async fn prepare<'e>(&self, edits: &'e [Edit]) -> Result<Vec<Sides<'e>>> {
        let originals: HashMap<_, _> =
            self.originals.files.iter().map(|original| (&original.edit.path, original)).collect();
        let new_files = files::at(&self.journal.new_files(), self.folder);
        let bases = files::at(&self.journal.scratch(), self.folder);
        fs::create_dir_all(&new_files)
            .and_then(|()| fs::create_dir_all(&bases))
            .cannot_at("create", &new_files)?;
        let mut all = Vec::new();
        let mut theirs_from_git = Vec::new();
        let mut bases_from_git = Vec::new();
        for edit in edits {
            let path = files::join(self.folder, &edit.path);
            let found = files::look(self.git.root(), &edit.path).filter(|found| !found.is_dir());
            let original = originals
                .get(&path)
                .filter(|original| (original.edit.old, original.edit.new) == (edit.old, edit.new));
            // The agent's own bytes hold what a filter drops, which the user's file may have too.
            let parked = files::look(&self.parked, &path)
                .filter(|parked| original.is_some() && !parked.is_dir());
            let is_exact = |original: &Original| {
                parked.is_some() || edit.new.is_none() || !original.is_filtered
            };
            let is_pristine = match found.as_ref().zip(original) {
                Some((found, original)) if is_exact(original) => {
                    self.is_pristine(found, edit, original).await
                }
                _ => false,
            };
            let is_as_it_began = is_pristine || found.is_none();
            let theirs = files::at(&new_files, &edit.path);
            match (edit.new, parked) {
                (Some(_), Some(parked)) if is_as_it_began => {
                    let copy = files::make_way(&new_files, &edit.path).and_then(|_| {
                        copy_afresh(&files::at(&self.parked, &path), parked.mode() & 0o777, &theirs)
                    });
                    copy.cannot_at("write", &theirs)?;
                }
                (Some(new), _) => theirs_from_git.push(Entry::new(edit.path.clone(), new)),
                (None, _) => {}
            }
            if !is_as_it_began && let Some(old) = edit.old {
                bases_from_git.push(Entry::new(edit.path.clone(), old));
            }
            let ours = files::at(self.git.root(), &edit.path);
            all.push(Sides {
                edit,
                ours,
                base: files::at(&bases, &edit.path),
                theirs,
                found,
                is_pristine,
            });
        }
        self.git.write_files(theirs_from_git, Vec::new(), &new_files).await?;
        self.git.write_files(bases_from_git, Vec::new(), &bases).await?;
        keep_modes_of_moved_files(&all)?;
        Ok(all)
    }

    async fn is_pristine(&self, found: &Metadata, edit: &Edit, original: &Original) -> bool {
        let stat = stat_of(found);
        let is_same_file = match original.began_as {
            Beginning::Nothing => false,
            Beginning::Lent => true,
            Beginning::Tracked { size, time } => {
                (size, time) == (stat.size, (stat.mtime.secs, stat.mtime.nsecs))
            }
        };
        if !is_same_file || !files::has_changed_since(found, self.originals.copied) {
            return is_same_file;
        }
        // A delivery that was taken back has moved it twice, and git's copy lacks what a filter drops.
        let Some(old) = edit.old else { return false };
        self.git.hash_files(&[&edit.path]).await.is_ok_and(|ids| ids == [old.id])
    }

    async fn decide(&self, sides: &Sides<'_>, is_text: bool) -> Result<Outcome> {
        let Sides { edit, ours, base, theirs, .. } = sides;
        let Some(found) = &sides.found else {
            return Ok(match (edit.old, edit.new) {
                (None, _) => Outcome::Write(None),
                (Some(_), None) => Outcome::Unchanged,
                (Some(_), Some(_)) => Outcome::Conflict,
            });
        };
        let version = Version::of(found);
        let is_mergeable = found.is_file() && found.len() <= MAX_MERGED_BYTES;
        if is_mergeable && !sides.is_pristine {
            match_line_ends(ours, base, theirs).cannot_at("read", ours)?;
        } else if is_mergeable {
            self.keep_line_ends(sides).await?;
        }
        let is_as_it_began = sides.is_pristine || (edit.old.is_some() && is_same(ours, base)?);
        let Some(new) = edit.new else {
            return Ok(if is_as_it_began { Outcome::Remove(version) } else { Outcome::Conflict });
        };
        if !is_as_it_began && !is_same(ours, theirs)? {
            let has_lines = is_mergeable
                && new.mode.is_regular()
                && edit.old.is_some_and(|old| old.mode.is_regular());
            let is_mode_only = edit.old.is_some_and(|old| old.id == new.id);
            if !has_lines || !(is_text || is_mode_only) {
                return Ok(Outcome::Conflict);
            }
            let merged = self.journal.scratch().with_file_name("merged");
            private::remove_tree(&merged)?;
            copy_afresh(ours, 0o600, &merged).cannot_at("read", ours)?;
            let conflicts = if is_mode_only {
                Some(0)
            } else {
                self.git.merge_file(&merged, base, theirs).await?
            };
            if conflicts.is_none_or(|count| count > 0 && !self.marks_conflicts) {
                return Ok(Outcome::Conflict);
            }
            fs::rename(&merged, theirs).cannot_at("write", theirs)?;
        }
        let mode = permissions(found, edit);
        if found.is_file() && new.mode.is_regular() {
            // The group matters where several people share the tree. It may not be the user's to give.
            std::os::unix::fs::chown(theirs, None, Some(found.gid())).or_log("keep a file's group");
            fs::set_permissions(theirs, PermissionsExt::from_mode(mode))
                .cannot_at("write", theirs)?;
        }
        let is_done = mode == found.mode() & 0o7777 && is_same(ours, theirs)?;
        Ok(if is_done { Outcome::Unchanged } else { Outcome::Write(Some(version)) })
    }

    /// The agent's git may have rewritten the file with other line ends. Only a stored change is meant.
    async fn keep_line_ends(&self, Sides { edit, ours, theirs, .. }: &Sides<'_>) -> Result<()> {
        let Some((old, new)) = edit.old.zip(edit.new) else { return Ok(()) };
        let read = |path| read_if_mergeable(path).cannot_at("read", path);
        let Some((users, agents)) = read(ours)?.zip(read(theirs)?) else { return Ok(()) };
        let Some((from, to)) = differing_line_ends(&agents, &users) else { return Ok(()) };
        let before = line_end(&self.git.blob(old.id).await?);
        if before.is_some() && before == line_end(&self.git.blob(new.id).await?) {
            fs::write(theirs, agents.replace(from, to)).cannot_at("write", theirs)?;
        }
        Ok(())
    }
}

fn keep_modes_of_moved_files(all: &[Sides]) -> Result<()> {
    let mut modes = HashMap::new();
    for Sides { edit, found, .. } in all.iter().filter(|sides| sides.edit.new.is_none()) {
        if let Some(old) = edit.old
            && let Some(found) = found
            && found.is_file()
        {
            modes.insert(old, found.mode());
        }
    }
    for Sides { edit, theirs, .. } in all.iter().filter(|sides| sides.edit.old.is_none()) {
        if let Some(new) = edit.new
            && new.mode.is_regular()
            && let Some(mode) = modes.get(&new)
        {
            fs::set_permissions(theirs, PermissionsExt::from_mode(mode & 0o777))
                .cannot_at("write", theirs)?;
        }
    }
    Ok(())
}

/// The user's permissions, with the executable bits changed only if the agent changed them.
fn permissions(found: &Metadata, edit: &Edit) -> u32 {
    let mode = found.mode() & 0o7777;
    match (edit.old.map(|old| old.mode), edit.new.map(|new| new.mode)) {
        (Some(Mode::File), Some(Mode::Executable)) => mode | (mode & 0o444) >> 2,
        (Some(Mode::Executable), Some(Mode::File)) => mode & !0o111,
        _ => mode,
    }
}
