//! Lets a git that has no filters work on the files that the user's git filters.

use std::collections::HashMap;

use bstr::{BString, ByteSlice};

use super::Workspace;
use super::private_repository::attributes_outside_the_tree;
use crate::error::Result;
use crate::files;
use crate::git::Git;
use crate::git::index::Entry;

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
        let root = files::at(&self.checkout.files(), &source.prefix);
        let in_tree = rules
            .iter()
            .filter(|rule| rule.object.mode.is_regular())
            .map(|rule| files::at(&root, &rule.path));
        let mut all_rules = in_tree.chain(attributes_outside_the_tree(source));
        if !all_rules
            .any(|file| std::fs::read(file).is_ok_and(|rules| rules.contains_str("filter")))
        {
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
        let set_up = filters.into_iter().filter(|(_, name)| source.config.has_filter(name));
        let mut filtered: Vec<_> = set_up
            .filter_map(|(path, name)| {
                Some((self.checkout.entry(&source.in_project(&path))?, name))
            })
            .collect();
        filtered.sort_by_key(|(entry, _)| (entry.stat.size, &entry.path));
        Ok(filtered)
    }

    /// Stores the `filtered` files as they look, and returns refs that put them in place of their objects.
    /// So `git diff` shows text, and `git stash` or `git switch` never writes the stored form.
    pub(super) async fn replacements(
        &self,
        position: usize,
        filtered: &[(&Entry, String)],
    ) -> Result<Vec<u8>> {
        if filtered.is_empty() {
            return Ok(Vec::new());
        }
        let source = &self.sources[position];
        let mut uses: HashMap<_, _> =
            filtered.iter().map(|(entry, _)| (entry.object.id, 0)).collect();
        for entry in &self.checkout.entries {
            uses.entry(entry.object.id).and_modify(|count| *count += 1);
        }
        for (entry, _) in filtered {
            uses.entry(entry.object.id).and_modify(|count| *count -= 1);
        }
        let root = self.checkout.files();
        let mut lfs_bytes = 0;
        let mut chosen = Vec::new();
        for (entry, filter) in filtered {
            let size = files::look(&root, &entry.path).map_or(0, |file| file.len());
            lfs_bytes += if filter == "lfs" { size } else { 0 };
            // An object that an unfiltered file has too must stay as it is.
            if uses.remove(&entry.object.id) == Some(0)
                && (filter != "lfs" || lfs_bytes <= LFS_BYTES)
            {
                chosen.push(*entry);
            }
        }
        let paths: Vec<BString> = chosen.iter().map(|entry| source.own_entry(entry).path).collect();
        let git = Git::private(&self.git_dir(source), &files::at(&root, &source.prefix));
        let plain = git.store_exactly(&paths).await?;
        let pairs = chosen.iter().zip(plain).filter(|(entry, plain)| entry.object.id != *plain);
        Ok(pairs
            .flat_map(|(entry, plain)| {
                format!("{plain} refs/replace/{}\n", entry.object.id).into_bytes()
            })
            .collect())
    }
}

/// Git reads a file again if it is of the same second as the index, and would take these for changed.
pub async fn outwait(filtered: &[(&Entry, String)]) {
    if filtered.iter().any(|(entry, _)| entry.stat.mtime.secs >= files::now().0 as u32) {
        files::outwait_this_second().await;
    }
}
