//! Lends a store where nothing can be mounted: to be read where it is, or as a copy.

use std::fs;
use std::path::{Path, PathBuf};

use walkdir::DirEntry;

use super::{CARGO_CONFIGS, Loan, Store, remove_credentials};
use crate::base::error::{IoContext, Result};
use crate::disk::copy::copy_entries;
use crate::disk::relocation::Relocation;
use crate::disk::{files, private};

/// The most that is copied of a store that only saves time.
const MAX_FILES: usize = 20_000;
const MAX_BYTES: u64 = 512 << 20;

/// How one kind of store is lent. Each sandbox pays for its own copy, so as little as will do is copied.
#[derive(Clone, Copy)]
pub enum Unmounted {
    /// Its tool only reads it.
    Read,
    /// Its tool only reads it, unless it downloads. A command that can gets a copy of these folders,
    /// from which the tool unpacks the rest.
    ReadOrCopy(&'static [&'static str]),
    /// Every build needs it, and writes to it.
    Copy,
    /// The project's own folders hold what a build needs of it.
    CopyIfSmall,
}

impl Store {
    /// A copy goes in `writes`, and serves the later commands too. `is_offline` says that this one can
    /// download nothing, and `tracks` whether the project has a file of some name.
    pub fn lend_unmounted(
        &self,
        writes: &Path,
        home: &Path,
        is_offline: bool,
        tracks: impl Fn(&str) -> bool,
        loan: &mut Loan,
    ) -> Result<()> {
        let own = writes.join(self.kind.variable).join("copy");
        let settings = self.readable_settings();
        let is_read = match self.kind.unmounted {
            Unmounted::Read => true,
            Unmounted::ReadOrCopy(_) => is_offline && !own.exists() && settings.is_some(),
            Unmounted::Copy | Unmounted::CopyIfSmall => false,
        };
        // Cargo finds them even with another home, in a folder above the workspace.
        loan.readable.extend(settings.unwrap_or_default());
        if is_read {
            loan.readable.extend(self.readable());
            self.name_in(loan);
        } else if own.exists() || self.kind.signs.iter().any(|name| tracks(name)) {
            if !own.exists() {
                self.copy_to(&own, home)?;
                loan.moved.push(Relocation::new(&self.path, &own));
            }
            loan.env.push((self.kind.variable.into(), own.clone().into()));
            loan.writable.push(own);
        }
        Ok(())
    }

    /// `None` if they hold a credential. Cargo stops at settings that it may not read.
    fn readable_settings(&self) -> Option<Vec<PathBuf>> {
        let config = (self.kind.variable == "CARGO_HOME").then(|| self.cargo_config()).flatten();
        let Some(config) = config else { return Some(Vec::new()) };
        let mut public = config.clone();
        remove_credentials(&mut public);
        // Only the file that was looked at.
        let file = CARGO_CONFIGS.iter().find(|name| self.read(name).is_some())?;
        let text = std::fs::read_to_string(self.path.join(file)).ok()?;
        (public == config && !text.lines().any(has_credential_in_comment))
            .then(|| vec![self.path.join(file)])
    }

    fn readable(&self) -> Vec<PathBuf> {
        if self.kind.variable != "GOMODCACHE" {
            return self.below(self.kind.parts);
        }
        // Go's clones, whose remotes may hold a token, are in `cache/vcs`.
        let paths = files::entries_in(&self.path).map(|entry| entry.path());
        paths
            .map(|path| if path.ends_with("cache") { path.join("download") } else { path })
            .collect()
    }

    /// With no `names`, the whole store.
    fn below(&self, names: &[&str]) -> Vec<PathBuf> {
        if names.is_empty() {
            return vec![self.path.clone()];
        }
        names.iter().map(|name| self.path.join(name)).collect()
    }

    fn copy_to(&self, own: &Path, home: &Path) -> Result<()> {
        // It gets its name last, so that half of a copy is never taken for the whole.
        let draft = own.with_extension("draft");
        private::remove_tree(&draft)?;
        private::create_dir(&draft)?;
        let copy_of = |path: &Path| draft.join(path.strip_prefix(&self.path).unwrap_or(path));
        let entries = self.worth_copying();
        let links = entries.iter().filter(|entry| entry.file_type().is_symlink());
        let links: Vec<_> =
            links.filter_map(|link| files::relative(&self.path, link.path())).collect();
        for top in entries.iter().filter(|entry| entry.depth() == 0) {
            private::create_dir(&copy_of(top.path()))?;
        }
        let inner = entries.into_iter().filter(|entry| entry.depth() > 0);
        copy_entries(inner.map(|entry| {
            let to = copy_of(entry.path());
            (entry, to)
        }))?;
        let finish = || {
            self.write_settings(&draft, own, home)?;
            fs::rename(&draft, own)?;
            let relocation = Relocation::new(&self.path, own);
            let links = links.iter().map(|link| files::at(own, link));
            links.filter(|link| link.is_symlink()).try_for_each(|link| relocation.in_link(&link))
        };
        finish().cannot_at("lend", &self.path)
    }

    fn worth_copying(&self) -> Vec<DirEntry> {
        let folders = match self.kind.unmounted {
            Unmounted::ReadOrCopy(folders) => self.below(folders),
            _ => self.below(self.kind.parts),
        };
        let all =
            folders.iter().flat_map(|folder| walkdir::WalkDir::new(folder).into_iter().flatten());
        if !matches!(self.kind.unmounted, Unmounted::CopyIfSmall) {
            return all.collect();
        }
        let entries: Vec<_> = all.take(MAX_FILES + 1).collect();
        let sizes = entries.iter().filter_map(|entry| Some(entry.metadata().ok()?.len()));
        if entries.len() > MAX_FILES || sizes.sum::<u64>() > MAX_BYTES {
            tracing::info!(store = ?self.path, "a store is too large to copy, and starts empty");
            return Vec::new();
        }
        entries
    }
}

/// People keep an old token or address as a comment.
fn has_credential_in_comment(line: &str) -> bool {
    let comment = line.split_once('#').unwrap_or_default().1.to_ascii_lowercase();
    let is_setting = comment.contains('=');
    let has_login = comment.contains("://") && comment.contains('@');
    has_login
        || (is_setting && ["token", "secret", "password"].iter().any(|name| comment.contains(name)))
}
