//! Reads what an agent sends, in either version.

use std::collections::HashMap;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD_PAD_INDIFFERENT, URL_SAFE_PAD_INDIFFERENT};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use super::{About, Frame, Page, Said, Snapshot, Status};
use crate::base::error::{Code, Error, Result};
use crate::base::text::one_line;
use crate::model::{Artifact, Body, Message, Part, PartKind, State};

/// The fields of a task, a message and both kinds of update, in both versions.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Object<'a> {
    #[serde(borrow)]
    task: Option<&'a RawValue>,
    message: Option<&'a RawValue>,
    status_update: Option<Box<Object<'a>>>,
    artifact_update: Option<Box<Object<'a>>>,

    id: Option<String>,
    task_id: Option<String>,
    context_id: Option<String>,
    message_id: Option<String>,
    role: Option<Box<Value>>,
    status: Option<Box<WireStatus<'a>>>,
    parts: Option<Vec<&'a RawValue>>,
    history: Option<Vec<&'a RawValue>>,
    artifacts: Option<Vec<WireArtifact<'a>>>,
    artifact: Option<WireArtifact<'a>>,
    append: Option<bool>,
    metadata: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireStatus<'a> {
    state: Value,
    #[serde(borrow)]
    message: Option<&'a RawValue>,
    timestamp: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireArtifact<'a> {
    artifact_id: Option<String>,
    name: Option<String>,
    description: Option<String>,
    metadata: Option<Value>,
    #[serde(borrow)]
    parts: Option<Vec<&'a RawValue>>,
}

/// Also 0.3's `file`, whose names for the same things differ.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WirePart<'a> {
    text: Option<String>,
    #[serde(alias = "bytes")]
    raw: Option<String>,
    #[serde(alias = "uri")]
    url: Option<String>,
    #[serde(borrow, deserialize_with = "even_if_null")]
    data: Option<&'a RawValue>,
    file: Option<Box<WirePart<'a>>>,
    #[serde(alias = "name")]
    filename: Option<String>,
    #[serde(alias = "mimeType")]
    media_type: Option<String>,
    metadata: Option<Value>,
}

fn even_if_null<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<&'de RawValue>, D::Error> {
    Deserialize::deserialize(deserializer).map(Some)
}

fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T> {
    serde_json::from_str(json).map_err(|error| not_a2a(&one_line(&error.to_string(), 200)))
}

fn not_a2a(why: &str) -> Error {
    Code::Protocol.error(format!("its answer is not valid A2A: {why}"))
}

fn filled(text: Option<String>) -> Option<String> {
    text.filter(|text| !text.is_empty())
}

/// 1.0 wraps a frame in a key that names it; 0.3's are told apart by their fields.
pub fn frame(json: &RawValue) -> Result<Frame> {
    let mut object: Object = parse(json.get())?;
    if let Some(wrapped) = object.task {
        return Ok(Frame::Task(task(wrapped)?.into()));
    } else if let Some(update) = object.status_update.take().or(object.artifact_update.take()) {
        object = *update;
    } else if let Some(wrapped) = object.message.filter(|wrapped| wrapped.get().starts_with('{')) {
        return Ok(Frame::Message(message(wrapped)?.into()));
    } else if object.id.is_some() && object.task_id.is_none() && object.parts.is_none() {
        return Ok(Frame::Task(snapshot(object, json)?.into()));
    }
    let about = About { task_id: filled(object.task_id), context_id: filled(object.context_id) };
    Ok(match (object.artifact, object.status) {
        (Some(wire), _) => Frame::Artifact {
            about,
            artifact: artifact(wire, 0),
            append: object.append == Some(true),
        },
        (None, Some(wire)) => Frame::Status { about, status: status(*wire).into() },
        (None, None) if object.parts.is_some() => Frame::Message(message(json)?.into()),
        (None, None) => Frame::Unknown,
    })
}

fn task(json: &RawValue) -> Result<Snapshot> {
    snapshot(parse(json.get())?, json)
}

fn snapshot(object: Object, raw: &RawValue) -> Result<Snapshot> {
    let id = filled(object.id).ok_or_else(|| not_a2a("a task has no id"))?;
    let history =
        object.history.unwrap_or_default().into_iter().filter_map(|json| message(json).ok());
    let artifacts = object.artifacts.unwrap_or_default().into_iter().enumerate();
    Ok(Snapshot {
        about: About { task_id: Some(id), context_id: filled(object.context_id) },
        status: status(*object.status.unwrap_or_default()),
        artifacts: distinct(artifacts.map(|(index, wire)| artifact(wire, index))),
        history: history.map(|said| said.message).collect(),
        metadata: object.metadata.and_then(|json| parse(json.get()).ok()),
        raw: raw.to_owned(),
    })
}

/// Some agents list each chunk as an artifact of its own, all under one id. None may be lost.
fn distinct(artifacts: impl Iterator<Item = Artifact>) -> Vec<Artifact> {
    let mut merged = Vec::<Artifact>::new();
    let mut places = HashMap::new();
    for artifact in artifacts {
        match *places.entry(artifact.id.clone()).or_insert(merged.len()) {
            place if place < merged.len() => merged[place].extend(artifact.parts, false),
            _ => merged.push(artifact),
        }
    }
    merged
}

pub fn page(json: &RawValue) -> Result<Page> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct WirePage<'a> {
        #[serde(borrow)]
        tasks: Option<Vec<&'a RawValue>>,
        next_page_token: Option<String>,
    }
    let page: WirePage = parse(json.get())?;
    let tasks = page.tasks.unwrap_or_default().into_iter().map(task).collect::<Result<_>>()?;
    Ok(Page { tasks, next_token: filled(page.next_page_token) })
}

pub fn message(json: &RawValue) -> Result<Said> {
    let object: Object = parse(json.get())?;
    let parts: Vec<_> = object.parts.unwrap_or_default().into_iter().map(part).collect();
    let texts = parts.iter().filter_map(|part| match (&part.body, part.kind, &part.filename) {
        (Body::Bytes(text), PartKind::Text, None) => str::from_utf8(text).ok(),
        _ => None,
    });
    let from_user =
        matches!(object.role.as_deref().and_then(Value::as_str), Some("user" | "ROLE_USER"));
    let message = Message {
        // An id is what keeps a message from being stored twice.
        id: filled(object.message_id)
            .unwrap_or_else(|| hex::encode(&Sha256::digest(json.get())[..16])),
        role: if from_user { "user" } else { "agent" }.into(),
        text: texts.collect::<Vec<_>>().join("\n"),
        raw: Some(json.to_owned()),
    };
    Ok(Said {
        about: About { task_id: filled(object.task_id), context_id: filled(object.context_id) },
        message,
        parts,
    })
}

fn status(wire: WireStatus) -> Status {
    let state =
        wire.state.as_str().and_then(|name| name.trim_start_matches("TASK_STATE_").parse().ok());
    Status {
        state: state.unwrap_or(State::Unknown),
        message: wire.message.and_then(|json| message(json).ok()).map(|said| said.message),
        time: wire.timestamp.as_str().and_then(|time| time.parse().ok()),
    }
}

fn artifact(wire: WireArtifact, index: usize) -> Artifact {
    let name = filled(wire.name);
    let description = filled(wire.description);
    let id = filled(wire.artifact_id)
        .or(name.clone())
        .unwrap_or_else(|| format!("artifact-{}", index + 1));
    let mut artifact =
        Artifact { id, name, description, metadata: wire.metadata, parts: Vec::new() };
    artifact.extend(wire.parts.unwrap_or_default().into_iter().map(part), false);
    artifact
}

/// A part that cannot be understood is kept whole, as data.
fn part(json: &RawValue) -> Part {
    let known = serde_json::from_str(json.get()).ok().and_then(known_part);
    known.unwrap_or_else(|| Part::new(PartKind::Data, Body::Bytes(json.get().into())))
}

fn known_part(mut wire: WirePart) -> Option<Part> {
    if let Some(file) = wire.file.take() {
        wire = WirePart { metadata: wire.metadata, ..*file };
    }
    let (kind, bytes) = match (wire.text, wire.raw, wire.url, wire.data) {
        (Some(text), ..) => (PartKind::Text, text.into_bytes()),
        (_, Some(raw), ..) => {
            let bytes = STANDARD_PAD_INDIFFERENT
                .decode(&raw)
                .or_else(|_| URL_SAFE_PAD_INDIFFERENT.decode(&raw));
            (PartKind::Raw, bytes.ok()?)
        }
        (_, _, Some(url), _) => (PartKind::Url, url.into_bytes()),
        (_, _, _, data) => (PartKind::Data, data?.get().into()),
    };
    let media_type = filled(wire.media_type);
    let filename = filled(wire.filename);
    Some(Part { kind, media_type, filename, metadata: wire.metadata, body: Body::Bytes(bytes) })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn content_of(wire: &Value) -> (PartKind, Value) {
        let part = part(&serde_json::value::to_raw_value(wire).unwrap());
        (part.kind, part.content().unwrap())
    }

    #[test]
    fn bytes_come_in_either_alphabet_and_either_version() {
        for wire in [
            json!({"raw": "+/8="}),
            json!({"raw": "-_8"}),
            json!({"kind": "file", "file": {"bytes": "+/8"}}),
        ] {
            assert_eq!(content_of(&wire), (PartKind::Raw, json!("+/8=")));
        }
    }

    #[test]
    fn null_is_data_and_what_is_not_understood_is_kept() {
        assert_eq!(content_of(&json!({"data": null})), (PartKind::Data, Value::Null));
        for wire in [json!({"hologram": 1}), json!({"raw": "not base64!"}), json!({"text": 5})] {
            assert_eq!(content_of(&wire), (PartKind::Data, wire));
        }
    }
}
