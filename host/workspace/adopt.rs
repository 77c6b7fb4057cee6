//! Takes over the checkout that errand 0.1.0 kept for a task.

use std::fs;
use std::path::Path;

use bstr::{BString, ByteSlice};

use super::park::Parked;
use super::transfer::copy_all;
use super::{Folder, Project, Workspace, scan, source};
use crate::base::error::Result;
use crate::disk::hidden::may_hold_secrets;
use crate::disk::private;
use crate::model::Snapshot;

impl Workspace {
    /// Goes on from `old`, the checkout that errand 0.1.0 made of `snapshot`.
    /// That is only copied, so a crash meanwhile loses nothing.
    pub async fn adopt(
        project: &Project,
        folder: &Folder,
        snapshot: Snapshot,
        old: &Path,
    ) -> Result<Self> {
        let mut workspace = Self::create(project, folder, snapshot, &[]).await?;
        workspace.record.from_setup = made_by_setup(old);
        let mut parked = Parked::from(scan::scan(old, &workspace.checkout.entries)?);
        // Those checkouts never had these.
        parked
            .missing
            .retain(|path| !may_hold_secrets(path) && source::owner(&workspace.sources, path) == 0);
        private::create_dir(&folder.parked())?;
        copy_all(&parked.moved, old, &folder.parked())?;
        workspace.put_back(&parked)?;
        Ok(workspace)
    }
}

/// That release listed set-up's files in the exclude file of a repository beside the checkout.
fn made_by_setup(old: &Path) -> Vec<BString> {
    let excludes = fs::read(old.with_file_name("git").join("info/exclude")).unwrap_or_default();
    let paths = excludes.lines().filter_map(|line| line.strip_prefix(b"/"));
    paths.map(|path| path.trim_end_with(|c| c == '/').replace("\\", "").into()).collect()
}
