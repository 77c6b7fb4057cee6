use std::path::PathBuf;

use serde::Serialize;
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

    pub fn single(id: &str, part: Part) -> Self {
        Self { id: id.into(), name: Some(id.into()), parts: vec![part], ..Self::default() }
    }

    pub fn size(&self) -> u64 {
        self.parts.iter().map(|part| part.body.size()).sum()
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Part {
    pub kind: PartKind,
    pub media_type: Option<String>,
    pub filename: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metadata: Option<Value>,
    #[serde(rename = "size", serialize_with = "serialize_size")]
    pub body: Body,
}

impl Part {
    pub fn new(kind: PartKind, body: Body) -> Self {
        Self { kind, media_type: None, filename: None, metadata: None, body }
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

fn serialize_size<S: serde::Serializer>(body: &Body, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_u64(body.size())
}
