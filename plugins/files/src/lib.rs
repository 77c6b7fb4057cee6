//! The `files` exporter: one file for each part.

mod names;

use errand_sdk::{Export, Part, Result};
use serde_json::json;

use names::Names;

errand_sdk::exporter!(export);

fn export(Export { task, output, .. }: &Export) -> Result<()> {
    let mut names = Names::default();
    for entry in task.parts() {
        let (index, part) = entry?;
        let file = output.create(&names.claim(&wanted_name(&part)))?;
        let body = task.open(index)?;
        if part.kind == "url" {
            let manifest = json!({
                "url": body.text(u64::MAX)?,
                "filename": part.filename,
                "media_type": part.media_type,
                "artifact_id": part.artifact_id,
            });
            file.write(format!("{manifest:#}\n").as_bytes())?;
        } else {
            file.copy_all(&body)?;
        }
    }
    Ok(())
}

fn wanted_name(part: &Part) -> String {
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
    let media_type = part.media_type.as_deref().and_then(|full| full.split(';').next());
    match (part.kind.as_str(), media_type.unwrap_or_default()) {
        ("text" | "raw", "text/markdown") => "md",
        ("text" | "raw", "text/html") => "html",
        ("text" | "raw", "text/csv") => "csv",
        ("text" | "raw", "application/json") => "json",
        ("raw", "image/png") => "png",
        ("raw", "image/jpeg") => "jpg",
        ("raw", "application/pdf") => "pdf",
        ("text", _) | ("raw", "text/plain") => "txt",
        ("raw", _) => "bin",
        _ => "json",
    }
}
