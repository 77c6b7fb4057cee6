//! Turns the files that an agent left in `$ERRAND_OUTPUT` into artifacts.

use std::collections::{HashMap, HashSet};
use std::fs::{self, Metadata, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use super::credentials;
use crate::base::error::{IoContext, Result};
use crate::base::secrets::Secrets;
use crate::disk::private;
use crate::model::{Artifact, Body, Part, PartKind, Settings, TaskKey};
use crate::store::{MAX_INLINE_BYTES, NewBodies, Store};

/// How much of the small files is held in memory. The rest go to the store as files.
const MEMORY_BUDGET: u64 = 16 << 20;
/// A larger file is not read to see whether it is text.
const MAX_TEXT_BYTES: u64 = 16 << 20;
const MAX_WARNINGS: usize = 10;

pub struct Outputs {
    pub artifacts: Vec<Artifact>,
    pub warnings: Vec<String>,
    /// False if the folder still holds the only copy of something.
    pub are_all_taken: bool,
}

impl Outputs {
    /// Such a warning matters most, so it comes first.
    fn leave(&mut self, why: String) {
        self.are_all_taken = false;
        self.warnings.insert(0, why);
    }
}

/// What is left of the limits.
struct Room {
    bytes: u64,
    memory: u64,
    /// A file with several names is counted once.
    counted: HashSet<(u64, u64)>,
}

impl Room {
    fn take(&mut self, file: &Metadata) -> bool {
        let identity = (file.dev(), file.ino());
        if !self.counted.contains(&identity) {
            let Some(left) = self.bytes.checked_sub(file.len()) else { return false };
            self.bytes = left;
            self.counted.insert(identity);
        }
        true
    }

    fn take_memory(&mut self, file: &Metadata) -> bool {
        let fits = file.len() <= MAX_INLINE_BYTES.min(self.memory);
        if fits {
            self.memory -= file.len();
        }
        fits
    }
}

/// A file that cannot be taken, or is past a limit, stays where it is. It does not cost the run its
/// settlement or its other files.
pub fn collect(
    bodies: &mut NewBodies,
    root: &Path,
    limits: &Settings,
    secrets: &Secrets,
) -> Outputs {
    let distinctive = secrets.distinctive();
    let mut outputs = Outputs { artifacts: Vec::new(), warnings: Vec::new(), are_all_taken: true };
    let mut room =
        Room { bytes: limits.output_bytes, memory: MEMORY_BUDGET, counted: HashSet::new() };
    // A file with several names is read once.
    let mut kinds = HashMap::new();
    let mut pending = vec![root.to_owned()];
    while let Some(path) = pending.pop() {
        let Ok(found) = fs::symlink_metadata(&path) else { continue };
        let id =
            distinctive.hide(&artifact_id(path.strip_prefix(root).unwrap_or(&path))).into_owned();
        if found.is_dir() {
            match entries(&path) {
                Ok(entries) => pending.extend(entries),
                Err(error) => outputs.leave(error.to_string()),
            }
        } else if !found.is_file() {
            outputs
                .warnings
                .push(format!("output {id:?} is not a regular file, so it was left out"));
        } else if outputs.artifacts.len() >= limits.output_files as usize {
            outputs.leave(format!(
                "the outputs from {id:?} on are past limits.output_files ({}), and are left in {}",
                limits.output_files,
                root.display()
            ));
            break;
        } else if !room.take(&found) {
            outputs.leave(format!(
                "output {id:?} is past limits.output_mib ({}), and is left in {}",
                limits.output_bytes >> 20,
                root.display()
            ));
        } else {
            let identity = (found.dev(), found.ino());
            let known_kind = kinds.get(&identity).copied();
            let was_changed = if known_kind.is_some() {
                Ok(false)
            } else {
                credentials::hide_in_file(&distinctive, &path)
            };
            let in_memory = room.take_memory(&found);
            match was_changed
                .and_then(|changed| Ok((changed, part(bodies, &path, &id, in_memory, known_kind)?)))
            {
                Ok((was_changed, part)) => {
                    if was_changed {
                        outputs.warnings.push(format!(
                            "one of your credentials was taken out of the output {id:?}"
                        ));
                    } else {
                        kinds.insert(identity, part.kind);
                    }
                    outputs.artifacts.push(Artifact::single(&id, part));
                }
                Err(error) => outputs.leave(error.to_string()),
            }
        }
        outputs.warnings.truncate(MAX_WARNINGS);
    }
    outputs
}

/// Gives a run the output files of the one that it continues, which may be half written.
pub fn put_back(store: &Store, task: TaskKey, earlier_run: &str, root: &Path) -> Result<()> {
    let artifacts = store.artifacts_of_run(task, earlier_run)?;
    for artifact in artifacts
        .iter()
        .filter(|artifact| ![Artifact::PATCH, Artifact::RESULT].contains(&&*artifact.id))
    {
        let path = root.join(&artifact.id);
        private::create_dir(path.parent().unwrap_or(root))?;
        for part in &artifact.parts {
            store
                .content(&part.body)?
                .copy(0, u64::MAX, &mut private::append(&path)?)
                .cannot_at("write", &path)?;
        }
    }
    Ok(())
}

/// The artifact that shows a task's changes.
pub fn patch_artifact(bodies: &mut NewBodies, path: &Path) -> Result<Artifact> {
    let is_small = path.metadata().is_ok_and(|file| file.len() <= MAX_INLINE_BYTES);
    let part = part(bodies, path, "changes.patch", is_small, None)?;
    Ok(Artifact::single(Artifact::PATCH, Part { media_type: Some("text/x-diff".into()), ..part }))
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

fn part(
    bodies: &mut NewBodies,
    path: &Path,
    id: &str,
    in_memory: bool,
    known_kind: Option<PartKind>,
) -> Result<Part> {
    let body = if in_memory {
        Body::Bytes(fs::read(path).cannot_at("read", path)?)
    } else {
        bodies.adopt(path)?
    };
    let kind = match known_kind {
        Some(kind) => kind,
        None => kind_of(&body)?,
    };
    let part = Part::new(kind, body);
    let filename = id.strip_prefix("./").unwrap_or(id);
    Ok(Part { media_type: part.guess_media_type(path), filename: Some(filename.into()), ..part })
}

fn kind_of(body: &Body) -> Result<PartKind> {
    let is_text = match body {
        Body::Bytes(bytes) => is_text(bytes),
        Body::File { path, size } if *size <= MAX_TEXT_BYTES => {
            is_text(&fs::read(path).cannot_at("read", path)?)
        }
        _ => false,
    };
    Ok(if is_text { PartKind::Text } else { PartKind::Raw })
}

fn is_text(bytes: &[u8]) -> bool {
    memchr::memchr(0, bytes).is_none() && str::from_utf8(bytes).is_ok()
}
