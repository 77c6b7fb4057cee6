//! One error type: a stable code, what failed and why, and what to do next.

use std::fmt;
use std::path::Path;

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
        Error { code: self, message: message.into(), hint: None, message_id: None }
    }
}

#[derive(Clone, Debug)]
pub struct Error {
    pub code: Code,
    pub message: String,
    pub hint: Option<String>,
    /// The message whose delivery is unknown.
    pub message_id: Option<String>,
}

impl Error {
    #[must_use]
    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// Says which thing the error is about.
    #[must_use]
    pub fn about(self, subject: impl fmt::Display) -> Self {
        Self { message: format!("{subject}: {}", self.message), ..self }
    }

    #[must_use]
    pub fn with_code(self, code: Code) -> Self {
        Self { code, ..self }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// Names the action that a system call was part of.
pub trait IoContext<T> {
    fn cannot(self, action: &str) -> Result<T>;
    fn cannot_at(self, action: &str, path: impl AsRef<Path>) -> Result<T>;
}

impl<T, E: Into<std::io::Error>> IoContext<T> for Result<T, E> {
    fn cannot(self, action: &str) -> Result<T> {
        self.map_err(|error| io_error(action, &error.into()))
    }

    fn cannot_at(self, action: &str, path: impl AsRef<Path>) -> Result<T> {
        self.map_err(|error| {
            io_error(&format!("{action} {}", path.as_ref().display()), &error.into())
        })
    }
}

fn io_error(action: &str, error: &std::io::Error) -> Error {
    use std::io::ErrorKind::{PermissionDenied, QuotaExceeded, StorageFull};
    let failure = Code::Io.error(format!("cannot {action}: {error}"));
    match error.kind() {
        StorageFull | QuotaExceeded => failure.hint("free some disk space, then try again"),
        PermissionDenied => failure.hint("check its owner and permissions"),
        _ => failure,
    }
}
