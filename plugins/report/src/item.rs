//! One part of an artifact, and the form in which a report can show it.

use errand_sdk::{Part, Result, Source, Task, parse};
use serde::Deserialize;

use crate::names::Names;
use crate::{file, text};

const SNIFF_BYTES: u64 = 4096;
const MAX_ADDRESS_BYTES: u64 = 8192;
const MAX_REINDENT_BYTES: u64 = 256 * 1024;

pub struct Item {
    pub part: Part,
    pub body: Source,
    pub form: Form,
    pub title: String,
    pub description: Option<String>,
    /// Where the `files` exporter puts it.
    pub path: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    Text,
    Data,
    Diff,
    Address,
    /// With the media type that its bytes show, whatever type it claims.
    Image(&'static str),
    Binary,
}

#[derive(Deserialize)]
struct Meta {
    artifact_name: Option<String>,
    artifact_description: Option<String>,
}

/// Opens one part at a time, since the host allows few handles.
pub fn items(task: &Task) -> impl Iterator<Item = Result<Item>> {
    let mut names = Names::default();
    task.parts().map(move |entry| {
        let (index, part) = entry?;
        let (body, meta): (_, Meta) = (task.open(index)?, parse(&part.meta)?);
        let path = names.claim(&file::wanted_name(&part));
        let form = form(&part, &path, &body.bytes(SNIFF_BYTES)?, body.size());
        let title = part.filename.clone().or(meta.artifact_name).filter(|name| !name.is_empty());
        let title = title.unwrap_or_else(|| part.artifact_id.clone());
        Ok(Item { part, body, form, title, description: meta.artifact_description, path })
    })
}

impl Item {
    /// Its type and size.
    pub fn caption(&self) -> String {
        match (self.form, file::media_type(&self.part)) {
            (Form::Address, _) => "link, not fetched".into(),
            (_, media_type) => {
                let kind = if media_type.is_empty() { &self.part.kind } else { &media_type };
                format!("{kind}, {}", text::size(self.body.size()))
            }
        }
    }

    /// A small data part with indentation, which remote agents rarely send.
    pub fn indented_data(&self) -> Result<Option<String>> {
        if self.form != Form::Data || self.body.size() > MAX_REINDENT_BYTES {
            return Ok(None);
        }
        let (compact, mut indented) = (self.body.text(MAX_REINDENT_BYTES)?, Vec::new());
        let copied = serde_transcode::transcode(
            &mut serde_json::Deserializer::from_str(&compact),
            &mut serde_json::Serializer::pretty(&mut indented),
        );
        Ok(copied.ok().and_then(|()| String::from_utf8(indented).ok()))
    }
}

fn form(part: &Part, path: &str, start: &[u8], size: u64) -> Form {
    let media_type = file::media_type(part);
    let is_diff = matches!(media_type.as_str(), "text/x-diff" | "text/x-patch")
        || path.ends_with(".diff")
        || path.ends_with(".patch");
    match (part.kind.as_str(), raster_type(start)) {
        ("url", _) if size <= MAX_ADDRESS_BYTES => Form::Address,
        ("data", _) => Form::Data,
        ("raw", Some(media_type)) => Form::Image(media_type),
        _ if is_diff => Form::Diff,
        ("raw", None) if media_type == "application/pdf" || !looks_like_text(start) => Form::Binary,
        _ => Form::Text,
    }
}

fn raster_type(start: &[u8]) -> Option<&'static str> {
    let has = |offset: usize, magic: &[u8]| start.get(offset..offset + magic.len()) == Some(magic);
    let types = [
        ("image/png", has(0, b"\x89PNG\r\n\x1a\n")),
        ("image/jpeg", has(0, b"\xff\xd8\xff")),
        ("image/gif", has(0, b"GIF87a") || has(0, b"GIF89a")),
        ("image/webp", has(0, b"RIFF") && has(8, b"WEBP")),
        ("image/avif", has(4, b"ftypavif")),
    ];
    types.into_iter().find_map(|(media_type, matches)| matches.then_some(media_type))
}

/// The sample may end inside a character.
fn looks_like_text(start: &[u8]) -> bool {
    !start.contains(&0) && str::from_utf8(start).err().is_none_or(|e| e.error_len().is_none())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn raw(media_type: &str, start: &[u8]) -> Form {
        let part = Part {
            artifact_id: "a".into(),
            kind: "raw".into(),
            media_type: Some(media_type.into()),
            filename: None,
            meta: String::new(),
        };
        form(&part, "a", start, 100)
    }

    #[test]
    fn bytes_decide_what_is_an_image() {
        assert_eq!(raw("text/html", b"GIF89a\x01\0"), Form::Image("image/gif"));
        assert_eq!(raw("image/png", b"<svg onload=x>"), Form::Text);
        assert_eq!(raw("image/svg+xml", b"<svg/>"), Form::Text);
        assert_eq!(raw("image/png", b"\0\xff"), Form::Binary);
    }

    #[test]
    fn a_diff_need_not_be_utf_8() {
        assert_eq!(raw("Text/X-Diff; charset=latin1", b"+caf\xe9\n"), Form::Diff);
    }
}
