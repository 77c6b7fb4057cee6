//! Lets a git without the user's filters, and so without their keys, work on the files that they filter.
//!
//! Each such file is stored as it looks, and a replace ref shows that for its object: so `git diff` has
//! text, and `git stash` never writes the stored form. A stand-in filter leads back to the object.

use std::collections::{BTreeSet, HashSet};

use bstr::{BString, ByteSlice};
use gix_hash::ObjectId;

use super::Workspace;
use super::private_repository::attributes_outside_the_tree;
use super::source::Source;
use crate::base::error::Result;
use crate::disk::{files, private};
use crate::git::index::Entry;
use crate::git::quote;

/// Git LFS files are large, and are replaced whole if at all, so only this much of them is stored.
const LFS_BYTES: u64 = 16 << 20;

impl Workspace {
    /// The files of one source that have a filter, each with the filter's name.
    pub(super) async fn filtered_files(&self, position: usize) -> Result<Vec<(&Entry, String)>> {
        let source = &self.sources[position];
        if !source.config.has_any_filter() {
            return Ok(Vec::new());
        }
        let rules = self.checkout.attributes_files(&self.sources, position);
        if !self.mentions_a_filter(source, &rules) {
            return Ok(Vec::new());
        }
        let present = self
            .checkout
            .entries
            .iter()
            .filter(|entry| !entry.is_omitted && entry.object.mode.is_regular());
        let paths = self.own(position, present.map(|entry| &entry.path));
        let filters = source
            .git
            .attribute("filter", &Vec::from_iter(&paths), Some((rules, source.hash())))
            .await?;
        let mut filtered = Vec::new();
        for (path, name) in filters {
            if source.config.has_filter(&name)
                && let Some(entry) = self.checkout.entry(&source.in_project(&path))
            {
                filtered.push((entry, name));
            }
        }
        filtered.sort_by_key(|(entry, _)| (entry.stat.size, &entry.path));
        Ok(filtered)
    }

    /// Whether any attributes file has that word. Reading them costs far less than asking git.
    fn mentions_a_filter(&self, source: &Source, rules: &[Entry]) -> bool {
        let root = files::at(&self.checkout.files(), &source.prefix);
        let regular = rules.iter().filter(|rule| rule.object.mode.is_regular());
        let in_tree = regular.map(|rule| files::at(&root, &rule.path));
        let mut all = in_tree.chain(attributes_outside_the_tree(source));
        all.any(|file| std::fs::read(file).is_ok_and(|rules| rules.contains_str("filter")))
    }

    /// Stores `filtered` in the private repository, and returns their replace refs as lines of `packed-refs`.
    pub(super) async fn store_as_they_look(
        &self,
        source: &Source,
        filtered: &[(&Entry, String)],
    ) -> Result<Vec<u8>> {
        if filtered.is_empty() {
            return Ok(Vec::new());
        }
        let root = self.checkout.files();
        let mut lfs_bytes = 0;
        let (known, too_large): (Vec<_>, Vec<_>) = filtered.iter().partition(|(entry, filter)| {
            let size = files::look(&root, &entry.path).map_or(0, |file| file.len());
            lfs_bytes += if filter == "lfs" { size } else { 0 };
            filter != "lfs" || lfs_bytes <= LFS_BYTES
        });
        let paths: Vec<BString> =
            known.iter().map(|(entry, _)| source.own_entry(entry).path).collect();
        let git_dir = self.git_dir(source);
        let plain_ids = self.git_in(source).store_exactly(&paths).await?;

        let mut replaceable = self.only_filtered(filtered);
        let mut refs = Vec::new();
        let mut table = Vec::new();
        for (((entry, _), path), plain) in known.iter().zip(&paths).zip(plain_ids) {
            let stored = entry.object.id;
            table.extend([format!("{stored} {plain} ").as_bytes(), path, b"/\n"].concat());
            if stored != plain && replaceable.remove(&stored) {
                refs.extend(format!("{plain} refs/replace/{stored}\n").bytes());
            }
        }
        private::write(&git_dir.join("info/known-files"), &table)?;
        private::write(&git_dir.join("info/known-files.sh"), include_bytes!("known_files.sh"))?;

        // Git reads a file again if it is of the same second as the index, and would take these for changed.
        if too_large.iter().any(|(entry, _)| entry.stat.mtime.secs >= files::now().0 as u32) {
            files::outwait_this_second().await;
        }
        Ok(refs)
    }

    /// The objects of `filtered` that no unfiltered file has too.
    fn only_filtered(&self, filtered: &[(&Entry, String)]) -> HashSet<ObjectId> {
        let paths: HashSet<_> = filtered.iter().map(|(entry, _)| &entry.path).collect();
        let mut objects: HashSet<_> = filtered.iter().map(|(entry, _)| entry.object.id).collect();
        for entry in self.checkout.entries.iter().filter(|entry| !paths.contains(&entry.path)) {
            objects.remove(&entry.object.id);
        }
        objects
    }
}

/// The settings that put the stand-in in the place of each filter.
pub fn config(filtered: &[(&Entry, String)]) -> Vec<u8> {
    let command = quote(br#"sh "$(git rev-parse --git-common-dir)/info/known-files.sh" %f"#);
    let names: BTreeSet<_> = filtered.iter().map(|(_, name)| quote(name.as_bytes())).collect();
    names
        .iter()
        .flat_map(|name| [b"[filter ", &name[..], b"]\nclean = ", &command, b"\n"].concat())
        .collect()
}
