//! From a caller's message to an order. `submit` decides whether they may give it.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::Refusal;
use super::service::{Service, check_id, invalid};
use crate::a2a::Reason;
use crate::a2a::wire::{self, Said};
use crate::base::error::Code;
use crate::brief;
use crate::config::Mib;
use crate::model::{Message, Part, PartKind, TaskKey};
use crate::submit::{BRIEF_MARK, Caller, Order, PayloadInput, RunRequest, Submission, as_text};

/// A message is stored whole. This many times a brief's limit holds its text and payload, escaped.
const BRIEFS_PER_MESSAGE: u32 = 4;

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
        let most = Mib(self.errand.config.limits.brief_mib.0.saturating_mul(BRIEFS_PER_MESSAGE));
        let said = read_message(params, most)?;
        let order = match &said.about.task_id {
            Some(id) => self.reply(self.find(&json!(id))?, &said)?,
            None => {
                let request = request(said.parts, said.about.context_id)?;
                self.check_limits(&request)?;
                Order::Run(request.into())
            }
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
        check_size("the text", &message.text, self.errand.config.limits.brief_mib)?;
        Ok(Order::Reply { task, message })
    }

    /// Refuses what no brief could hold, before a plugin or git is given it.
    fn check_limits(&self, request: &RunRequest) -> Result<(), Refusal> {
        let most = self.errand.config.limits.brief_mib;
        let payload = &request.payload.document;
        check_id("the definition's name", &request.definition)?;
        check_size("the text", request.text.as_deref().unwrap_or_default(), most)?;
        check_size("the brief", request.foreign_brief.as_deref().map_or("", brief::body_of), most)?;
        check_size("the payload", &serde_json::to_string(payload).unwrap_or_default(), most)?;
        // Whether an unknown definition will do is for `submit` to say.
        let Ok(definition) = self.errand.catalog.definition(&request.definition) else {
            return Ok(());
        };
        for (name, field) in &definition.spec.input.0 {
            if matches!(field["format"].as_str(), Some("git-ref" | "pull-request" | "task"))
                && let Some(Value::String(value)) = payload.get(name)
            {
                check_id(name, value)?;
            }
        }
        Ok(())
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

fn check_size(what: &str, text: &str, most: Mib) -> Result<(), Refusal> {
    if text.len() as u64 > most.bytes() {
        return Err(invalid(&format!("{what} is {} bytes, and may be at most {most}", text.len())));
    }
    Ok(())
}

fn read_message(params: &Value, most: Mib) -> Result<Said, Refusal> {
    let message = &params["message"];
    for name in ["messageId", "contextId"] {
        check_id(name, message[name].as_str().unwrap_or_default())?;
    }
    if message["messageId"].as_str().is_none_or(str::is_empty) {
        return Err(invalid("the message needs a messageId"));
    } else if params["configuration"]
        .get("taskPushNotificationConfig")
        .is_some_and(|config| !config.is_null())
    {
        return Err(Refusal::A2a(
            Reason::PushNotificationNotSupported,
            "this agent sends no push notifications".into(),
        ));
    }
    let raw = serde_json::value::to_raw_value(message).unwrap_or_default();
    check_size("the message", raw.get(), most)?;
    let said = wire::message(&raw).map_err(|_| invalid("the message is not valid"))?;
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
