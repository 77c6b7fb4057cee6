//! From a caller's message to a task: a new one, a reply to one, or the one that it already made.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::Refusal;
use super::card::is_server_side;
use super::service::{Service, invalid};
use crate::a2a::Reason;
use crate::a2a::wire::{self, Said};
use crate::base::error::{Code, Result};
use crate::model::{Change, EventType, Message, Part, PartKind, RunOptions, TaskKey, Update};
use crate::run::brief;
use crate::store::SERVED_LINK;
use crate::submit::{BRIEF_MARK, PayloadInput, RunRequest, Submission, as_text};

const MAX_ID_BYTES: usize = 256;

/// There is nothing else that a caller can choose.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Choice {
    definition: String,
    #[serde(default)]
    payload: Map<String, Value>,
}

impl Service<'_> {
    pub async fn accept(&self, params: &Value) -> Result<TaskKey, Refusal> {
        let said = read_message(params)?;
        let link = format!("message:{}", said.message.id);
        if let Some(task) = self.store.served_task_linked(&self.offering.project, &link)? {
            return Ok(task);
        } else if self.store.open_served_tasks()? >= self.offering.max_open_tasks {
            return Err(Refusal::Busy(format!(
                "{} tasks are already queued or running",
                self.offering.max_open_tasks
            )));
        }
        if let Some(id) = &said.about.task_id {
            return self.reply(self.find(&json!(id))?, said, link);
        }

        let launch = self.errand.prepare(self.request(said.parts)?).await?.launch;
        let submission =
            Submission::new(launch, self.offering.agent.clone(), said.about.context_id);
        let started = self
            .errand
            .start_with(submission, |writer, task| {
                // The same message may have come again while this one's brief was being built.
                if self.store.served_task_linked(&self.offering.project, &link)?.is_some() {
                    return Err(Code::AlreadyExists.error("the message has a task"));
                }
                let payload = json!({"message_id": said.message.id});
                let changes = vec![
                    Change::Link(SERVED_LINK.into()),
                    Change::Link(link.clone()),
                    Change::Message(said.message),
                ];
                writer
                    .apply(task, &Update::new(EventType::MessageServed, &payload, changes))
                    .map(drop)
            })
            .await;
        started.or_else(|error| {
            self.store.served_task_linked(&self.offering.project, &link)?.ok_or(error.into())
        })
    }

    fn reply(&self, key: TaskKey, said: Said, link: String) -> Result<TaskKey, Refusal> {
        let task = self.store.task(key)?;
        if said.about.context_id.is_some() && said.about.context_id != task.context_id {
            return Err(invalid("contextId is not the task's"));
        } else if !task.state.needs_input() {
            return Err(Refusal::A2a(
                Reason::UnsupportedOperation,
                format!("the task is {}, and takes no message", task.state),
            ));
        } else if task.details.authority > Some(self.offering.max_authority) {
            return Err(invalid("the task has more authority than this server now gives"));
        }
        self.errand.resume(
            &task,
            Message { text: as_text(&said.parts)?, ..said.message },
            Some(link),
        )?;
        Ok(key)
    }

    fn request(&self, mut parts: Vec<Part>) -> Result<RunRequest, Refusal> {
        let is_choice = |part: &Part| {
            part.kind == PartKind::Data
                && part.content().is_some_and(|data| data.get("definition").is_some())
        };
        let choice =
            parts.iter().position(is_choice).and_then(|index| parts.remove(index).content());
        let choice = choice
            .map(serde_json::from_value)
            .transpose()
            .map_err(|error| invalid(&error.to_string()))?;
        let Choice { mut definition, mut payload } =
            choice.unwrap_or(Choice { definition: "ask".into(), payload: Map::new() });
        let mut text = Some(as_text(&parts)?).filter(|text| !text.is_empty());

        // Another errand built this brief from its own project; only a definition known here adds its rules.
        let is_brief = parts.iter().any(|part| {
            part.metadata.as_ref().is_some_and(|metadata| metadata[BRIEF_MARK] == true)
        });
        let body = text.take_if(|_| is_brief).map(|brief| brief::body_of(&brief).to_owned());
        if is_brief && self.errand.catalog.definition(&definition).is_err() {
            (definition, payload) = ("ask".into(), Map::new());
        }

        let task = self.errand.catalog.definition(&definition)?.spec;
        if task.authority > self.offering.max_authority {
            return Err(invalid(&format!(
                "{definition} needs {} authority, and this server gives only {}",
                task.authority, self.offering.max_authority
            )));
        }
        for (name, field) in &task.input.0 {
            let Some(value) = payload.get_mut(name).filter(|value| *value != "") else { continue };
            let names_a_task = field["format"] == "task";
            if is_brief && (names_a_task || is_server_side(field)) {
                *value = "".into();
            } else if names_a_task {
                self.find(value)?;
            } else if is_server_side(field) {
                return Err(invalid(&format!(
                    "a caller cannot set {name}, which names a file or command on the server"
                )));
            }
        }
        let (dir, agent) = (self.offering.project.clone(), Some(self.offering.agent.name.clone()));
        let payload = PayloadInput { document: payload, settings: Vec::new() };
        Ok(RunRequest {
            definition,
            text,
            body,
            payload,
            dir,
            agent,
            options: RunOptions::default(),
        })
    }
}

fn read_message(params: &Value) -> Result<Said, Refusal> {
    let message = &params["message"];
    let is_id = |id: &Value| id.as_str().is_some_and(|id| id.len() <= MAX_ID_BYTES);
    if !is_id(&message["messageId"])
        || message["messageId"] == ""
        || !message.get("contextId").is_none_or(is_id)
    {
        return Err(invalid(
            "the message needs a messageId, and ids are text of at most 256 bytes",
        ));
    } else if params["configuration"]
        .get("taskPushNotificationConfig")
        .is_some_and(|config| !config.is_null())
    {
        return Err(Refusal::A2a(
            Reason::PushNotificationNotSupported,
            "this agent sends no push notifications".into(),
        ));
    }
    let said = wire::message(&serde_json::value::to_raw_value(message).unwrap_or_default())
        .map_err(|_| invalid("the message is not valid"))?;
    let is_local_link = |part: &Part| {
        part.kind == PartKind::Url
            && !part
                .content()
                .is_some_and(|url| url.as_str().is_some_and(|url| url.starts_with("http")))
    };
    if said.parts.is_empty() || said.message.role != "user" {
        return Err(invalid("the message needs the role ROLE_USER and at least one part"));
    } else if said.parts.iter().any(|part| part.kind == PartKind::Raw || is_local_link(part)) {
        return Err(Refusal::A2a(
            Reason::ContentTypeNotSupported,
            "this agent takes text, data and http links".into(),
        ));
    }
    Ok(said)
}
