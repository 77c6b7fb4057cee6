//! Gives a checkout its files.
//!
//! A file that the user has in the same version is a copy of theirs, with their time. So it looks as
//! it does to them, whatever filter made it, and their build outputs count as fresh. Any other comes
//! from git and is dated now, so that no lent output can pass for built from it.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use bstr::BString;
use rayon::prelude::*;

use super::checkout::Checkout;
use super::scan;
use super::source::{self, Source};
use crate::base::error::{IoContext, Result};
use crate::base::logging::OrLog;
use crate::disk::{files, private};
use crate::git::Mode;
use crate::git::index::{self, Entry, Stat, Time, stat_of};

/// An entry whose file is missing or may be out of date, and what the user has at its path.
struct Pending {
    position: usize,
    users: Option<Metadata>,
    is_same: bool,
}

/// How the user's tree differs from a checkout.
#[derive(Default)]
pub struct Differences {
    /// At paths that the checkout has too.
    pub has_other_files: bool,
    /// The topmost files and folders that only they have.
    pub only_users: Vec<BString>,
}

impl Checkout {
    /// Fills every entry. The index is then out of date.
    pub async fn fill(&mut self, project: &Path, sources: &[Source]) -> Result<Differences> {
        let compared = scan::compare_with_users(project, &self.entries)?;
        let has_other_files = self.fill_paths(project, sources, &compared.tracked()).await?;
        Ok(Differences { has_other_files, only_users: compared.added })
    }

    /// Returns whether any of them is not as the user has it.
    pub async fn fill_paths(
        &mut self,
        project: &Path,
        sources: &[Source],
        paths: &[BString],
    ) -> Result<bool> {
        let mut by_source: Vec<Vec<Pending>> = sources.iter().map(|_| Vec::new()).collect();
        for path in paths {
            let Ok(position) = self.entries.binary_search_by(|entry| entry.path.cmp(path)) else {
                continue;
            };
            if self.entries[position].object.mode != Mode::Submodule {
                let users = files::at(project, path).symlink_metadata().ok();
                let pending = Pending { position, users, is_same: false };
                by_source[source::owner(sources, path)].push(pending);
            }
        }
        let mut differs = false;
        for (position, mut pending) in by_source.into_iter().enumerate() {
            if pending.is_empty() {
                continue;
            }
            self.compare(&sources[position], &mut pending).await?;
            let from_git = self.copy_from_user(project, pending)?;
            differs |= !from_git.is_empty();
            self.write_from_git(sources, position, &from_git).await?;
        }
        Ok(differs)
    }

    /// Finds which of the user's files hold their entry's object.
    async fn compare(&self, source: &Source, pending: &mut [Pending]) -> Result<()> {
        let indexed =
            source.layout.index().metadata().map(|index| stat_of(&index).mtime).unwrap_or_default();
        let bytes: u64 =
            pending.iter().filter_map(|pending| pending.users.as_ref()).map(Metadata::len).sum();
        let is_hashing_faster =
            self.entries.len() > 20_000 && pending.len() < 100 && bytes < 1 << 20;
        let users_index = if is_hashing_faster { Vec::new() } else { source.users_index()? };
        let mut unknown = Vec::new();
        for pending in pending {
            let entry = &self.entries[pending.position];
            let path = &entry.path[source.prefix.len()..];
            let Some(users) = &pending.users else { continue };
            if !has_mode(users, entry.object.mode, source) {
                continue;
            }
            // A file that changed as the index was written could have kept its time.
            let known = index::find(&users_index, path)
                .filter(|known| known.stat == stat_of(users) && known.stat.mtime < indexed);
            match known {
                Some(known) => pending.is_same = known.object.id == entry.object.id,
                None if users.is_file() => unknown.push((path, entry.object.id, pending)),
                None => {
                    let target = files::at(source.git.root(), path).read_link().unwrap_or_default();
                    let committed = source.git.blob(entry.object.id).await?;
                    pending.is_same = committed == target.as_os_str().as_encoded_bytes();
                }
            }
        }
        let paths: Vec<_> = unknown.iter().map(|(path, ..)| *path).collect();
        // A file that cannot be read or filtered is only not copied.
        let ids = source.git.hash_files(&paths).await.or_log("compare the user's files");
        let ids = ids.unwrap_or_default();
        for ((_, wanted, pending), id) in unknown.into_iter().zip(ids) {
            pending.is_same = id == wanted;
        }
        Ok(())
    }

    /// Returns those that could not be copied.
    fn copy_from_user(&mut self, project: &Path, pending: Vec<Pending>) -> Result<Vec<Pending>> {
        let root = self.files();
        let copy = |pending: &Pending| {
            let entry = &self.entries[pending.position];
            let users = match &pending.users {
                Some(users) if pending.is_same => users,
                _ => return Ok(entry.stat),
            };
            let to = files::at(&root, &entry.path);
            private::remove_tree(&to)?;
            let afterwards = files::copy(&files::at(project, &entry.path), users, &to);
            if afterwards.is_ok_and(|afterwards| stat_of(&afterwards) == stat_of(users)) {
                to.symlink_metadata().map(|copy| stat_of(&copy)).cannot_at("read", &to)
            } else {
                Ok(Stat::default())
            }
        };
        let stats: Vec<_> = if pending.len() < 200 {
            pending.iter().map(copy).collect::<Result<_>>()?
        } else {
            pending.par_iter().map(copy).collect::<Result<_>>()?
        };
        let mut left = Vec::new();
        for (pending, stat) in pending.into_iter().zip(stats) {
            self.entries[pending.position].stat = stat;
            if !pending.is_same || stat == Stat::default() {
                left.push(pending);
            }
        }
        Ok(left)
    }

    async fn write_from_git(
        &mut self,
        sources: &[Source],
        position: usize,
        pending: &[Pending],
    ) -> Result<()> {
        let root = self.files();
        let source = &sources[position];
        let mut missing = Vec::new();
        for entry in pending.iter().map(|pending| &self.entries[pending.position]) {
            if entry.stat == Stat::default() {
                private::remove_tree(&files::at(&root, &entry.path))?;
                missing.push(source.own_entry(entry));
            }
        }
        if !missing.is_empty() {
            let rules = self.attributes_files(sources, position);
            source.git.write_files(missing, rules, &files::at(&root, &source.prefix)).await?;
        }

        self.outwait_python(pending).await;
        let now = jiff::Timestamp::now();
        for pending in pending {
            let entry = &mut self.entries[pending.position];
            let path = files::at(&root, &entry.path);
            files::set_time(&path, now.as_second(), now.subsec_nanosecond().into())
                .cannot_at("date", &path)?;
            entry.stat = stat_of(&path.symlink_metadata().cannot_at("read", &path)?);
        }
        Ok(())
    }

    /// Python takes compiled code for current if its source has the same size and the same second.
    async fn outwait_python(&self, pending: &[Pending]) {
        let now = jiff::Timestamp::now();
        let could_be_mistaken = |pending: &Pending| {
            let time = pending.users.as_ref().map(|users| stat_of(users).mtime);
            self.entries[pending.position].path.ends_with(b".py")
                && time.is_some_and(|Time { secs, .. }| secs == now.as_second() as u32)
        };
        if pending.iter().any(could_be_mistaken) {
            files::outwait_this_second().await;
        }
    }

    /// The `.gitattributes` files of one source, as it names them.
    pub fn attributes_files(&self, sources: &[Source], position: usize) -> Vec<Entry> {
        let is_wanted = |entry: &&Entry| {
            entry.is_attributes_file() && source::owner(sources, &entry.path) == position
        };
        self.entries
            .iter()
            .filter(is_wanted)
            .map(|entry| sources[position].own_entry(entry))
            .collect()
    }
}

fn has_mode(file: &Metadata, mode: Mode, source: &Source) -> bool {
    let found = Mode::from_bits(file.mode());
    let is_close_enough = mode.is_regular() && found.is_regular() && !source.config.trusts_modes();
    (file.is_file() || file.is_symlink()) && (found == mode || is_close_enough)
}
