use serde::Serialize;
use serde_json::value::RawValue;

/// One turn in a task's conversation.
#[derive(Clone, Debug, Serialize)]
pub struct Message {
    pub id: String,
    /// `user` or `agent`.
    pub role: String,
    /// Its text parts, joined.
    pub text: String,
    /// The whole message as it travelled, if it did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub raw: Option<Box<RawValue>>,
}

impl Message {
    pub fn local(role: &str, text: &str) -> Self {
        Self { id: super::new_id(), role: role.into(), text: text.into(), raw: None }
    }
}
