//! From what the user typed to a message, and from a message to an order.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value};
use url::Url;

use super::{Order, PayloadInput, RunRequest};
use crate::a2a::wire::Outgoing;
use crate::agent;
use crate::app::Errand;
use crate::base::error::{Code, Result};
use crate::base::text;
use crate::model::{Body, Message, Part, PartKind, Task};

pub enum PartInput {
    Text(String),
    /// `JSON` or `@FILE`.
    Json(String),
    File {
        source: String,
        always_bytes: bool,
        media_type: Option<String>,
    },
    Stdin,
}

#[derive(Default)]
pub struct MessageRequest {
    pub parts: Vec<PartInput>,
    pub context: Option<String>,
    /// The task that the message answers.
    pub task: Option<String>,
    pub metadata: Map<String, Value>,
    pub accepted_output_modes: Vec<String>,
}

impl Errand {
    /// Reads the parts, and works out which task the message belongs to. Nothing is sent.
    pub async fn compose(
        &self,
        agent: &str,
        request: MessageRequest,
        stream: bool,
    ) -> Result<Order> {
        agent::find(&self.config, agent)?;
        let mut message = Outgoing {
            parts: self.read_parts(request.parts)?,
            context_id: request.context,
            metadata: request.metadata,
            accepted_output_modes: request.accepted_output_modes,
            ..Outgoing::default()
        };
        let task = match &request.task {
            Some(name) => Some(self.task(self.find_or_fetch(name, Some(agent), None).await?.0)?),
            None => None,
        };
        if !self.is_remote(agent) {
            return local_order(agent, message, task);
        } else if let Some(task) = task {
            message.context_id = message.context_id.or(task.context_id.clone());
            // A finished task takes no message, so this starts another that refers to it.
            if task.state().is_terminal() {
                message.reference_task_ids.push(task.id);
            } else {
                message.task_id = Some(task.id);
            }
        }
        Ok(Order::Send { agent: agent.into(), message: message.into(), stream })
    }

    fn read_parts(&self, inputs: Vec<PartInput>) -> Result<Vec<Part>> {
        if inputs.is_empty() {
            return Err(Code::Usage
                .error("the message is empty")
                .hint("give it TEXT, --file or --stdin"));
        }
        let limit = self.config.remote.request_mib;
        let mut total = 0;
        let read = |input| {
            let part = read_part(input, limit.bytes())?;
            total += part.body.size();
            if total > limit.bytes() {
                return Err(Code::InvalidInput
                    .error(format!("the message is larger than the limit of {limit}")));
            }
            Ok(part)
        };
        inputs.into_iter().map(read).collect()
    }
}

/// A local agent gets a message as an `ask` task, or as the reply to `task`.
fn local_order(agent: &str, message: Outgoing, task: Option<Task>) -> Result<Order> {
    if !message.metadata.is_empty() || !message.accepted_output_modes.is_empty() {
        return Err(Code::Usage.error(format!(
            "{agent} is local, and takes no --metadata or --accepted-output-mode"
        )));
    }
    let text = as_text(&message.parts)?;
    if let Some(task) = task {
        return Ok(Order::Reply { task: task.key, message: Message::local("user", &text) });
    }
    let request = RunRequest {
        definition: "ask".into(),
        text: Some(text),
        dir: ".".into(),
        agent: Some(agent.into()),
        context: message.context_id,
        ..RunRequest::default()
    };
    Ok(Order::Run(request.into()))
}

fn read_part(input: PartInput, limit: u64) -> Result<Part> {
    match input {
        PartInput::Text(text) => Ok(Part::text(text)),
        PartInput::Json(json) => Ok(Part::data(
            &PayloadInput::read_json(&json).map_err(|error| error.about("--json-part"))?,
        )),
        PartInput::Stdin => Ok(text_or_bytes(text::read_limited(
            std::io::stdin(),
            limit,
            Path::new("standard input"),
        )?)),
        PartInput::File { source, always_bytes, media_type } => {
            let url = Url::parse(&source).ok().filter(|_| source.contains("://"));
            let (part, path) = match url {
                Some(url) if url.scheme() != "file" && !always_bytes => (
                    Part::new(PartKind::Url, Body::Bytes(source.into_bytes())),
                    PathBuf::from(url.path()),
                ),
                url => {
                    let path = url.and_then(|url| url.to_file_path().ok()).unwrap_or(source.into());
                    let bytes = text::read_named(&path, limit)?;
                    (
                        if always_bytes {
                            Part::new(PartKind::Raw, Body::Bytes(bytes))
                        } else {
                            text_or_bytes(bytes)
                        },
                        path,
                    )
                }
            };
            let filename = path.file_name().map(|name| name.to_string_lossy().into_owned());
            Ok(Part {
                media_type: media_type.or_else(|| part.guess_media_type(&path)),
                filename,
                ..part
            })
        }
    }
}

fn text_or_bytes(bytes: Vec<u8>) -> Part {
    match text::decode(&bytes) {
        Ok(text) if !text.contains('\0') => Part::text(text),
        _ => Part::new(PartKind::Raw, Body::Bytes(bytes)),
    }
}

/// A message as a local agent can take it.
pub fn as_text(parts: &[Part]) -> Result<String> {
    let piece = |part: &Part| match (part.kind, part.content().unwrap_or_default(), &part.filename)
    {
        (PartKind::Raw, ..) => Err(Code::InvalidInput
            .error("a local agent takes text, data and links, but no binary file")),
        (PartKind::Text, Value::String(text), Some(name)) => {
            Ok(format!("The file {name:?}:\n\n{text}"))
        }
        (PartKind::Text | PartKind::Url, Value::String(text), _) => Ok(text),
        (_, data, _) => Ok(format!("{data:#}")),
    };
    Ok(parts.iter().map(piece).collect::<Result<Vec<_>>>()?.join("\n\n"))
}
