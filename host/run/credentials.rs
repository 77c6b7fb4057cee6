//! Keeps the user's credentials out of what a run delivers and shows.

use std::fs::File;
use std::io::{self, Seek};
use std::path::Path;

use crate::base::error::{IoContext, Result};
use crate::base::secrets::Secrets;
use crate::git::Git;

/// Whether any commit after `base` has one, in a file or in its message.
pub async fn are_in_history(
    secrets: &Secrets,
    project: &Path,
    base: &str,
    result: &str,
) -> Result<bool> {
    if secrets.distinctive().values().is_empty() {
        return Ok(false);
    }
    let mut history = tempfile::tempfile().cannot("make a temporary file")?;
    let git = Git::at(project)?;
    git.write_history(base, result, history.try_clone().cannot("make a temporary file")?).await?;
    Ok(!added_in(&mut history, secrets, project, base).await?.values().is_empty())
}

/// Those in a patch that the project did not have at `base`. What the user has committed is theirs to show.
pub async fn added_in(
    patch: &mut File,
    secrets: &Secrets,
    project: &Path,
    base: &str,
) -> Result<Secrets> {
    let found = patch
        .rewind()
        .and_then(|()| secrets.distinctive().found_in(&*patch))
        .cannot("read the patch")?;
    let mut added = Secrets::default();
    for secret in found.values() {
        if !Git::at(project)?.mentions(base, secret).await? {
            added.add(secret);
        }
    }
    Ok(added)
}

/// Replaces a file by a copy without them, if it has any. Returns whether it had.
pub fn hide_in_file(secrets: &Secrets, path: &Path) -> Result<bool> {
    let replace = || -> io::Result<bool> {
        if secrets.values().is_empty() || secrets.found_in(File::open(path)?)?.values().is_empty() {
            return Ok(false);
        }
        let copy = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        secrets.copy_hiding(File::open(path)?, copy.as_file())?;
        copy.persist(path)?;
        Ok(true)
    };
    replace().cannot_at("look for credentials in", path)
}
