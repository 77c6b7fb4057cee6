//! Gathers the instructions and skills that a CLI would load by itself, for its private home.

mod imports;
mod source;

pub use imports::with_imports;
pub use source::{Source, folders_with};

use super::Setup;
use crate::base::error::Result;

/// Copies each skill of `folder` to `to` in the private home. A later one replaces any of the same name.
pub async fn copy_skills(source: &Source, folder: &str, to: &str, setup: &mut Setup) -> Result<()> {
    for name in source.names_in(folder).await? {
        let target = format!("{to}/{name}");
        // Codex keeps its own in `.system`.
        if !name.starts_with('.') && !setup.is_full() {
            setup.files.retain(|path, _| !path.starts_with(&format!("{target}/")));
            copy_folder(source, &format!("{folder}/{name}"), &target, setup).await?;
        }
    }
    Ok(())
}

pub async fn copy_folder(source: &Source, folder: &str, to: &str, setup: &mut Setup) -> Result<()> {
    let Some(files) = source.files_below(folder).await? else {
        setup.notes.push(format!("{folder} is too large to be given to the agent"));
        return Ok(());
    };
    // An empty file takes room too.
    if setup.has_room_for(files.iter().map(|(_, bytes)| bytes.len() + 4096).sum()) {
        setup.files.extend(files.into_iter().map(|(path, bytes)| (format!("{to}/{path}"), bytes)));
    }
    Ok(())
}

/// One of the project's files, under a heading that says where it applies.
pub fn headed(path: &str, text: &str) -> String {
    match path.rsplit_once('/').filter(|(folder, _)| !folder.starts_with(['.', '/'])) {
        _ if text.trim().is_empty() => String::new(),
        Some((folder, _)) => format!(
            "# The project's instructions for the files below {folder}/, from {path}\n\n{text}"
        ),
        None => format!("# The project's instructions, from {path}\n\n{text}"),
    }
}
