use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use serde::ser::SerializeMap;
use serde_json::Value;
use strum::{Display, EnumString, IntoStaticStr};

/// An output of a task.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Artifact {
    pub id: String,
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metadata: Option<Value>,
    pub parts: Vec<Part>,
}

impl Artifact {
    /// The id of the artifact that holds a run's checked result.
    pub const RESULT: &str = "result";

    /// The id of the artifact that holds all that a task changed.
    pub const PATCH: &str = "patch";

    pub fn single(id: &str, part: Part) -> Self {
        Self { id: id.into(), name: Some(id.into()), parts: vec![part], ..Self::default() }
    }

    /// Adds parts at the end, joining each to the one before if it continues it.
    pub fn extend(&mut self, parts: impl IntoIterator<Item = Part>, chunks: bool) {
        for part in parts {
            let earlier = self.parts.last_mut().filter(|earlier| part.continues(earlier, chunks));
            match (earlier.map(|earlier| &mut earlier.body), &part.body) {
                (Some(Body::Bytes(earlier)), Body::Bytes(more)) => earlier.extend(more),
                _ => self.parts.push(part),
            }
        }
    }

    pub fn size(&self) -> u64 {
        self.parts.iter().map(|part| part.body.size()).sum()
    }
}

#[derive(Clone, Debug)]
pub struct Part {
    pub kind: PartKind,
    pub media_type: Option<String>,
    pub filename: Option<String>,
    pub metadata: Option<Value>,
    pub body: Body,
}

impl Part {
    pub fn new(kind: PartKind, body: Body) -> Self {
        Self { kind, media_type: None, filename: None, metadata: None, body }
    }

    pub fn text(text: impl Into<String>) -> Self {
        Self::new(PartKind::Text, Body::Bytes(text.into().into_bytes()))
    }

    /// Whether this part is more of `earlier`, rather than a thing of its own.
    ///
    /// Two pictures must not be run together, so bytes join only where the artifact is known to
    /// come in `chunks`, and only if they name one file or have no type of their own.
    pub fn continues(&self, earlier: &Self, chunks: bool) -> bool {
        let fits = |new: &Option<String>, old| new == old || (chunks && new.is_none());
        let untyped = matches!(self.media_type.as_deref(), None | Some("application/octet-stream"));
        let joins = match self.kind {
            PartKind::Text => true,
            PartKind::Raw => chunks && (self.filename.is_some() || untyped),
            PartKind::Data | PartKind::Url => false,
        };
        joins
            && self.kind == earlier.kind
            && fits(&self.filename, &earlier.filename)
            && fits(&self.media_type, &earlier.media_type)
    }

    /// From a file's name, unless that contradicts the content: `.ts` is also a kind of video.
    pub fn guess_media_type(&self, path: &Path) -> Option<String> {
        let guess = mime_guess::from_path(path).first_raw();
        let is_binary = |guess: &&str| {
            ["video/", "audio/", "application/octet-stream"]
                .iter()
                .any(|start| guess.starts_with(start))
        };
        match self.kind {
            PartKind::Text => {
                Some(guess.filter(|guess| !is_binary(guess)).unwrap_or("text/plain").into())
            }
            PartKind::Raw => Some(guess.unwrap_or("application/octet-stream").into()),
            PartKind::Data | PartKind::Url => guess.map(Into::into),
        }
    }

    /// The body as JSON has it, if the body is loaded. Bytes are base64.
    pub fn content(&self) -> Option<Value> {
        let Body::Bytes(bytes) = &self.body else { return None };
        Some(match self.kind {
            PartKind::Text | PartKind::Url => String::from_utf8_lossy(bytes).into(),
            PartKind::Data => serde_json::from_slice(bytes).unwrap_or_default(),
            PartKind::Raw => BASE64_STANDARD.encode(bytes).into(),
        })
    }

    pub fn data(value: &Value) -> Self {
        Self::new(PartKind::Data, Body::Bytes(format!("{value:#}\n").into_bytes()))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Display, EnumString, IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum PartKind {
    Text,
    /// The body is one JSON document.
    Data,
    Raw,
    /// The body is an address, which errand never fetches.
    Url,
}

#[derive(Clone, Debug)]
pub enum Body {
    Bytes(Vec<u8>),
    /// The first `size` bytes of a file in the store.
    File {
        path: PathBuf,
        size: u64,
    },
    /// In the database, and not read until it is asked for.
    Row {
        key: i64,
        size: u64,
    },
}

impl Body {
    pub fn size(&self) -> u64 {
        match self {
            Self::Bytes(bytes) => bytes.len() as u64,
            Self::File { size, .. } | Self::Row { size, .. } => *size,
        }
    }
}

/// A loaded body appears under the name of the part's kind.
impl Serialize for Part {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_map(None)?;
        fields.serialize_entry("kind", &self.kind)?;
        fields.serialize_entry("media_type", &self.media_type)?;
        fields.serialize_entry("filename", &self.filename)?;
        fields.serialize_entry("size", &self.body.size())?;
        if let Some(metadata) = &self.metadata {
            fields.serialize_entry("metadata", metadata)?;
        }
        if let Some(content) = self.content() {
            fields.serialize_entry(&self.kind, &content)?;
        }
        fields.end()
    }
}
