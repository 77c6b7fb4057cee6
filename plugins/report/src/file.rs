//! A part as a file of its own.

use errand_sdk::{Output, Part, Result, Source};
use serde_json::json;

pub fn save(output: &Output, path: &str, part: &Part, body: &Source) -> Result<()> {
    let file = output.create(path)?;
    if part.kind != "url" {
        return file.copy_all(body);
    }
    let manifest = json!({
        "url": body.text(u64::MAX)?,
        "filename": part.filename,
        "media_type": part.media_type,
        "artifact_id": part.artifact_id,
    });
    file.write(format!("{manifest:#}\n").as_bytes())
}

/// In lower case, without parameters. Empty if the part has none.
pub fn media_type(part: &Part) -> String {
    let essence = part.media_type.as_deref().and_then(|full| full.split(';').next());
    essence.unwrap_or_default().trim().to_ascii_lowercase()
}

pub fn wanted_name(part: &Part) -> String {
    let extension = extension(part);
    let name = part.filename.as_ref().unwrap_or(&part.artifact_id);
    // A link's file holds a manifest, so it must not pass for the thing that it names.
    let keeps_name = match part.kind.as_str() {
        "url" => false,
        _ => part.filename.is_some() || name.ends_with(&format!(".{extension}")),
    };
    if keeps_name { name.clone() } else { format!("{name}.{extension}") }
}

fn extension(part: &Part) -> &'static str {
    match (part.kind.as_str(), media_type(part).as_str()) {
        ("text" | "raw", "text/markdown") => "md",
        ("text" | "raw", "text/html") => "html",
        ("text" | "raw", "text/csv") => "csv",
        ("text" | "raw", "application/json") => "json",
        ("text" | "raw", "text/x-diff" | "text/x-patch") => "diff",
        ("raw", "image/png") => "png",
        ("raw", "image/jpeg") => "jpg",
        ("raw", "application/pdf") => "pdf",
        ("text", _) | ("raw", "text/plain") => "txt",
        ("raw", _) => "bin",
        _ => "json",
    }
}
