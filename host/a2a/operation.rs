//! Each operation's name in each binding. The rest of a call is the same for all.

use reqwest::Method;
use strum::EnumIter;

use super::Version;

#[derive(Clone, Copy, Debug, PartialEq, EnumIter)]
pub enum Operation {
    Send,
    Stream,
    Get,
    List,
    Cancel,
    Subscribe,
    ExtendedCard,
}

impl Operation {
    /// The JSON-RPC method, if this version has one.
    pub fn method(self, version: Version) -> Option<&'static str> {
        let (current, old) = match self {
            Self::Send => ("SendMessage", Some("message/send")),
            Self::Stream => ("SendStreamingMessage", Some("message/stream")),
            Self::Get => ("GetTask", Some("tasks/get")),
            Self::List => ("ListTasks", None),
            Self::Cancel => ("CancelTask", Some("tasks/cancel")),
            Self::Subscribe => ("SubscribeToTask", Some("tasks/resubscribe")),
            Self::ExtendedCard => {
                ("GetExtendedAgentCard", Some("agent/getAuthenticatedExtendedCard"))
            }
        };
        if version == Version::V1_0 { Some(current) } else { old }
    }

    /// The HTTP+JSON route. `{id}` is the task's.
    pub fn route(self) -> (Method, &'static str) {
        match self {
            Self::Send => (Method::POST, "/message:send"),
            Self::Stream => (Method::POST, "/message:stream"),
            Self::Get => (Method::GET, "/tasks/{id}"),
            Self::List => (Method::GET, "/tasks"),
            Self::Cancel => (Method::POST, "/tasks/{id}:cancel"),
            Self::Subscribe => (Method::POST, "/tasks/{id}:subscribe"),
            Self::ExtendedCard => (Method::GET, "/extendedAgentCard"),
        }
    }

    pub fn streams(self) -> bool {
        matches!(self, Self::Stream | Self::Subscribe)
    }
}
