//! One error type: a stable code, what failed, the chain of causes, and what to do next.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use serde::Serialize;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Scripts match on these names, so they never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    /// Whoever read our output has gone, which is no fault.
    ClosedPipe,
    Usage,
    InvalidInput,
    NotFound,
    Ambiguous,
    AlreadyExists,
    NotApplicable,
    ReportRefused,
    /// It may work later, when something else has ended.
    Busy,
    Unreachable,
    DeliveryUnknown,
    Protocol,
    PluginFault,
    PluginLimit,
    Internal,
    Io,
    Store,
    Denied,
    Config,
    TaskFailed,
    TaskCancelled,
    WaitTimeout,
    InputRequired,
    AuthRequired,
    Interrupted,
}

impl Code {
    pub fn exit_code(self) -> u8 {
        match self {
            Self::ClosedPipe => 0,
            Self::Usage => 2,
            Self::InvalidInput
            | Self::NotFound
            | Self::Ambiguous
            | Self::AlreadyExists
            | Self::NotApplicable
            | Self::ReportRefused => 64,
            Self::Unreachable | Self::DeliveryUnknown => 69,
            Self::PluginFault | Self::PluginLimit | Self::Internal => 70,
            Self::Io | Self::Store => 74,
            Self::Busy => 75,
            Self::Protocol => 76,
            Self::Denied => 77,
            Self::Config => 78,
            Self::TaskFailed => 80,
            Self::TaskCancelled => 81,
            Self::WaitTimeout => 82,
            Self::InputRequired | Self::AuthRequired => 83,
            Self::Interrupted => 130,
        }
    }

    pub fn error(self, message: impl Into<String>) -> Error {
        Error { code: self, message: message.into(), cause: None, hint: None, message_id: None }
    }
}

#[derive(Clone, Debug)]
pub struct Error {
    pub code: Code,
    /// What failed, without its cause. Displaying the error gives both.
    message: String,
    cause: Option<Arc<dyn std::error::Error + Send + Sync>>,
    pub hint: Option<String>,
    /// The message whose delivery is unknown.
    pub message_id: Option<String>,
}

impl Error {
    #[must_use]
    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// Keeps the error that led to this one.
    #[must_use]
    pub fn because(self, cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self { cause: Some(cause.into().into()), ..self }
    }

    /// The same error in other words, for text that must be redacted or added to. The causes go.
    #[must_use]
    pub fn reworded(self, text: impl Into<String>) -> Self {
        Self { message: text.into(), cause: None, ..self }
    }

    /// All of it in one line, for a place that has no room for a hint of its own.
    pub fn with_its_hint(&self) -> String {
        match &self.hint {
            Some(hint) => format!("{self} ({hint})"),
            None => self.to_string(),
        }
    }

    /// What failed, then each cause in turn.
    pub fn chain(&self) -> Vec<String> {
        let mut chain = vec![self.message.clone()];
        let mut next = std::error::Error::source(self);
        while let Some(cause) = next {
            let text = match cause.downcast_ref::<Self>() {
                Some(own) => own.message.clone(),
                None => cause.to_string(),
            };
            // Some libraries quote their cause as well as pointing to it.
            if !chain.last().is_some_and(|earlier| earlier.ends_with(&text)) {
                chain.push(text);
            }
            next = cause.source();
        }
        chain
    }

    /// Says which thing the error is about.
    #[must_use]
    pub fn about(self, subject: impl fmt::Display) -> Self {
        self.clone().reworded(subject.to_string()).because(self)
    }

    #[must_use]
    pub fn with_message_id(self, id: &str) -> Self {
        Self { message_id: Some(id.into()), ..self }
    }

    #[must_use]
    pub fn with_code(self, code: Code) -> Self {
        Self { code, ..self }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.chain().join(": "))
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.cause.as_deref().map(|cause| cause as _)
    }
}

/// Names the action that a system call was part of.
pub trait IoContext<T> {
    fn cannot(self, action: &str) -> Result<T>;
    fn cannot_at(self, action: &str, path: impl AsRef<Path>) -> Result<T>;
}

impl<T, E: Into<std::io::Error>> IoContext<T> for Result<T, E> {
    fn cannot(self, action: &str) -> Result<T> {
        self.map_err(|error| io_error(action, error.into()))
    }

    fn cannot_at(self, action: &str, path: impl AsRef<Path>) -> Result<T> {
        self.map_err(|error| {
            io_error(&format!("{action} {}", path.as_ref().display()), error.into())
        })
    }
}

fn io_error(action: &str, error: std::io::Error) -> Error {
    use std::io::ErrorKind::{PermissionDenied, QuotaExceeded, StorageFull};
    let kind = error.kind();
    let failure = Code::Io.error(format!("cannot {action}")).because(error);
    match kind {
        StorageFull | QuotaExceeded => failure.hint("free some disk space, then try again"),
        PermissionDenied => failure.hint("check its owner and permissions"),
        _ => failure,
    }
}
