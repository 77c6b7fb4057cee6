//! Why a call failed, in enough detail to tell whether it can be made again.

use std::time::Duration;

use reqwest::StatusCode;
use serde_json::Value;
use strum::{EnumIter, IntoEnumIterator, IntoStaticStr};

use crate::base::error::{Code, Error};
use crate::base::text::one_line;

#[derive(Clone, Debug)]
pub struct Failure {
    pub kind: FailureKind,
    pub error: Error,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FailureKind {
    /// No connection was made, so nothing was sent.
    NotConnected,
    /// The agent turned the call away for now.
    Busy(Option<Duration>),
    /// The call may have been carried out, but no usable answer came.
    Cut,
    /// The agent answered no.
    Refused(Option<Reason>),
    /// Nothing takes calls at that address.
    NoEndpoint,
    /// The agent answered, but not in A2A or not within the limits.
    Garbled,
    /// Nothing was sent, and trying again would not help.
    Local,
}

impl FailureKind {
    pub fn may_pass(self) -> bool {
        matches!(self, Self::NotConnected | Self::Busy(_) | Self::Cut)
    }

    pub fn with(self, error: Error) -> Failure {
        Failure { kind: self, error }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error.code {
            Code::Unreachable => FailureKind::Cut,
            Code::Protocol => FailureKind::Garbled,
            _ => FailureKind::Local,
        }
        .with(error)
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        failure.error
    }
}

/// The errors of the specification, with their JSON-RPC codes.
#[derive(Clone, Copy, Debug, PartialEq, EnumIter, IntoStaticStr)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum Reason {
    TaskNotFound = -32001,
    TaskNotCancelable = -32002,
    PushNotificationNotSupported = -32003,
    UnsupportedOperation = -32004,
    ContentTypeNotSupported = -32005,
    InvalidAgentResponse = -32006,
    ExtendedAgentCardNotConfigured = -32007,
    ExtensionSupportRequired = -32008,
    VersionNotSupported = -32009,
    InvalidRequest = -32600,
    MethodNotFound = -32601,
    InvalidParams = -32602,
    InternalError = -32603,
    ParseError = -32700,
}

impl Failure {
    pub fn is(&self, reason: Reason) -> bool {
        self.kind == FailureKind::Refused(Some(reason))
    }

    /// From the `error` object of either binding.
    pub fn from_agent(error: &Value) -> Self {
        let details =
            [&error["data"], &error["details"]].into_iter().filter_map(Value::as_array).flatten();
        let named: Vec<_> = details.filter_map(|detail| detail["reason"].as_str()).collect();
        let reason = Reason::iter().find(|&reason| error["code"] == reason as i32);
        let reason =
            reason.or_else(|| Reason::iter().find(|reason| named.contains(&reason.into())));

        let said = one_line(
            &error["message"].as_str().map_or_else(|| error.to_string(), String::from),
            500,
        );
        let label = match reason {
            Some(reason) => format!("{} {}", reason as i32, <&str>::from(reason)),
            None => one_line(&error["code"].to_string(), 40),
        };
        let code =
            if reason == Some(Reason::TaskNotFound) { Code::NotFound } else { Code::Protocol };
        let mut error = code.error(format!("{said} ({label})"));
        if reason == Some(Reason::ExtensionSupportRequired) {
            error =
                error.hint("`errand agent inspect` lists its extensions; pass --a2a-extension URI");
        }
        FailureKind::Refused(reason).with(error)
    }

    /// From a response whose status is not a success.
    pub fn from_status(status: StatusCode, retry_after: Option<Duration>, body: &str) -> Self {
        let said = format!("HTTP {status}: {}", one_line(body, 500));
        let said = said.trim_end_matches([':', ' ']);
        let json = serde_json::from_str::<Value>(body).unwrap_or_default();
        let a2a = json.get("error").filter(|error| error.is_object()).map(Self::from_agent);
        match (status.as_u16(), a2a) {
            (401 | 403, _) => FailureKind::Refused(None).with(Code::Denied.error(said)),
            (408 | 429 | 503, _) => {
                FailureKind::Busy(retry_after).with(Code::Unreachable.error(said))
            }
            (_, Some(failure)) if failure.kind != FailureKind::Refused(None) => failure,
            (404 | 405 | 410, _) => FailureKind::NoEndpoint.with(Code::Protocol.error(said)),
            (500.., _) => FailureKind::Cut.with(Code::Unreachable.error(said)),
            _ => FailureKind::Refused(None).with(Code::Protocol.error(said)),
        }
    }
}
