//! Errors on their way into a plugin and back out.

use super::bindings::types::Failure;
use crate::base::error::{Code, Error};
use crate::base::text::one_line;

const MAX_MESSAGE_CHARS: usize = 2000;

const CODES: &[(&str, Code)] = &[
    ("invalid-input", Code::InvalidInput),
    ("not-applicable", Code::NotApplicable),
    ("not-found", Code::NotFound),
    ("denied", Code::Denied),
    ("limit", Code::PluginLimit),
    ("io", Code::Io),
];

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let code =
            CODES.iter().find(|(_, code)| *code == error.code).map_or("io", |(name, _)| name);
        Self { code: code.into(), message: error.to_string(), hint: error.hint }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        let code = CODES.iter().find(|(name, _)| *name == failure.code);
        let error = code
            .map_or(Code::PluginFault, |(_, code)| *code)
            .error(one_line(&failure.message, MAX_MESSAGE_CHARS));
        match failure.hint {
            Some(hint) => error.hint(one_line(&hint, MAX_MESSAGE_CHARS)),
            None => error,
        }
    }
}

/// A plugin went past one of the limits that the config can raise.
pub fn over_limit(what: &str, limit: impl std::fmt::Display, key: &str) -> Error {
    Code::PluginLimit
        .error(format!("{what} (the limit is {limit})"))
        .hint(format!("if it needs more, raise limits.{key} in config.toml"))
}
