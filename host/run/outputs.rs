//! Turns the files that an agent left in `$ERRAND_OUTPUT` into artifacts.

use std::fs::{self, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::base::error::{IoContext, Result};
use crate::model::{Artifact, Body, Part, PartKind};
use crate::store::Store;

/// How much is held in memory for the settlement. Files beyond it go to the store directly.
pub const MEMORY_BUDGET: u64 = 16 << 20;
const MAX_WARNINGS: usize = 10;

#[derive(Default)]
pub struct Outputs {
    pub artifacts: Vec<Artifact>,
    pub warnings: Vec<String>,
    /// False if the folder still holds the only copy of something.
    pub all_taken: bool,
}

/// One file that cannot be taken does not cost the run its settlement or its other files.
pub fn collect(store: &Store, root: &Path) -> Outputs {
    let mut outputs = Outputs { all_taken: true, ..Outputs::default() };
    let (mut pending, mut budget) = (vec![root.to_owned()], MEMORY_BUDGET);
    while let Some(path) = pending.pop() {
        let Ok(metadata) = fs::symlink_metadata(&path) else { continue };
        let id = artifact_id(path.strip_prefix(root).unwrap_or(&path));
        let taken = if metadata.is_dir() {
            entries(&path).map(|entries| pending.extend(entries))
        } else if metadata.is_file() {
            let in_memory = metadata.len() <= budget;
            budget -= if in_memory { metadata.len() } else { 0 };
            part(store, &path, &id, in_memory)
                .map(|part| outputs.artifacts.push(Artifact::single(&id, part)))
        } else {
            outputs
                .warnings
                .push(format!("output {id:?} is not a regular file, so it was left out"));
            Ok(())
        };
        if let Err(error) = taken {
            outputs.all_taken = false;
            outputs.warnings.insert(0, error.to_string());
        }
        outputs.warnings.truncate(MAX_WARNINGS);
    }
    outputs
}

/// In reverse order of name, since they are taken from the end.
fn entries(dir: &Path) -> Result<Vec<PathBuf>> {
    let list =
        || fs::read_dir(dir)?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>();
    let opened_up =
        |_| fs::set_permissions(dir, Permissions::from_mode(0o700)).and_then(|()| list());
    let mut paths = list().or_else(opened_up).cannot_at("read", dir)?;
    paths.sort_unstable_by(|a, b| b.cmp(a));
    Ok(paths)
}

/// No two files get the same id, and none gets the id of the checked result or the patch.
fn artifact_id(relative: &Path) -> String {
    match relative.to_str() {
        Some("" | Artifact::RESULT | Artifact::PATCH) => format!("./{}", relative.display()),
        Some(path) => path.into(),
        None => format!("./{}", relative.as_os_str().as_bytes().escape_ascii()),
    }
}

pub fn part(store: &Store, path: &Path, id: &str, in_memory: bool) -> Result<Part> {
    let body = if in_memory {
        Body::Bytes(fs::read(path).cannot_at("read", path)?)
    } else {
        store.adopt(path)?
    };
    let is_text =
        matches!(&body, Body::Bytes(bytes) if !bytes.contains(&0) && str::from_utf8(bytes).is_ok());
    let part = Part::new(if is_text { PartKind::Text } else { PartKind::Raw }, body);
    let filename = id.strip_prefix("./").unwrap_or(id);
    Ok(Part { media_type: part.guess_media_type(path), filename: Some(filename.into()), ..part })
}
