//! From a caller's message to an order. `submit` decides whether they may give it.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::Refusal;
use super::service::{Service, invalid};
use crate::a2a::Reason;
use crate::a2a::wire::{self, Said};
use crate::base::error::Code;
use crate::model::{Message, Part, PartKind, TaskKey};
use crate::submit::{BRIEF_MARK, Caller, Order, PayloadInput, RunRequest, Submission, as_text};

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
    /// Returns a new task, the one that was answered, or the one that this message already made.
    pub async fn accept(&self, params: &Value) -> Result<TaskKey, Refusal> {
        let said = read_message(params)?;
        let order = match &said.about.task_id {
            Some(id) => self.reply(self.find(&json!(id))?, &said)?,
            None => Order::Run(request(said.parts, said.about.context_id)?.into()),
        };
        let is_reply = matches!(order, Order::Reply { .. });
        let caller = Caller::Outside { policy: &self.policy, message: said.message };
        match self.errand.submit(&Submission::new(caller, order)).await {
            Ok(started) => Ok(started.into_task()?),
            Err(error) if is_reply && error.code == Code::NotApplicable => {
                Err(Refusal::A2a(Reason::UnsupportedOperation, error.to_string()))
            }
            Err(error) => Err(error.into()),
        }
    }

    fn reply(&self, task: TaskKey, said: &Said) -> Result<Order, Refusal> {
        let context = &said.about.context_id;
        if context.is_some() && *context != self.errand.task(task)?.context_id {
            return Err(invalid("contextId is not the task's"));
        }
        let message = Message { text: as_text(&said.parts)?, ..said.message.clone() };
        Ok(Order::Reply { task, message })
    }
}

fn request(mut parts: Vec<Part>, context: Option<String>) -> Result<RunRequest, Refusal> {
    let is_choice = |part: &Part| {
        part.kind == PartKind::Data
            && part.content().is_some_and(|data| data.get("definition").is_some())
    };
    let choice = match parts.iter().position(is_choice).and_then(|at| parts.remove(at).content()) {
        Some(data) => serde_json::from_value(data).map_err(|error| invalid(&error.to_string()))?,
        None => Choice { definition: "ask".into(), payload: Map::new() },
    };
    let mut request = RunRequest {
        definition: choice.definition,
        payload: PayloadInput { document: choice.payload, settings: Vec::new() },
        context,
        ..RunRequest::default()
    };
    let text = Some(as_text(&parts)?).filter(|text| !text.is_empty());
    let is_marked =
        |part: &Part| part.metadata.as_ref().is_some_and(|data| data[BRIEF_MARK] == true);
    if parts.iter().any(is_marked) {
        request.foreign_brief = text;
    } else {
        request.text = text;
    }
    Ok(request)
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
