//! A2A's JSON, to and from errand's model. Reading takes either version and skips what it does not
//! know.

mod decode;
mod encode;

pub use decode::{frame, message, page};
pub use encode::{Outgoing, part, state_name, without_empty};
use jiff::Timestamp;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::model::{Artifact, Message, Part, State};

/// One thing that an agent says: the answer to a message, or an event of a stream.
#[derive(Debug)]
pub enum Frame {
    Task(Box<Snapshot>),
    Message(Box<Said>),
    Status { about: About, status: Box<Status> },
    Artifact { about: About, artifact: Artifact, append: bool },
    Unknown,
}

#[derive(Debug, Default)]
pub struct About {
    pub task_id: Option<String>,
    pub context_id: Option<String>,
}

impl Frame {
    pub fn about(&self) -> Option<&About> {
        match self {
            Self::Task(snapshot) => Some(&snapshot.about),
            Self::Message(said) => Some(&said.about),
            Self::Status { about, .. } | Self::Artifact { about, .. } => Some(about),
            Self::Unknown => None,
        }
    }

    pub fn task_id(&self) -> Option<&str> {
        self.about()?.task_id.as_deref()
    }

    pub fn status(&self) -> Option<&Status> {
        match self {
            Self::Task(snapshot) => Some(&snapshot.status),
            Self::Status { status, .. } => Some(status),
            _ => None,
        }
    }
}

/// A whole task at one moment.
#[derive(Debug)]
pub struct Snapshot {
    /// Always has the task's id.
    pub about: About,
    pub status: Status,
    pub artifacts: Vec<Artifact>,
    pub history: Vec<Message>,
    pub metadata: Option<Value>,
    pub raw: Box<RawValue>,
}

impl Snapshot {
    pub fn id(&self) -> &str {
        self.about.task_id.as_deref().unwrap_or_default()
    }
}

#[derive(Debug)]
pub struct Status {
    pub state: State,
    pub message: Option<Message>,
    pub time: Option<Timestamp>,
}

impl Status {
    pub fn text(&self) -> Option<&str> {
        self.message.as_ref().map(|message| message.text.as_str()).filter(|text| !text.is_empty())
    }
}

/// A message with its parts.
#[derive(Debug)]
pub struct Said {
    pub about: About,
    pub message: Message,
    pub parts: Vec<Part>,
}

pub struct Page {
    pub tasks: Vec<Snapshot>,
    pub next_token: Option<String>,
}
