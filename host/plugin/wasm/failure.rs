//! Errors on their way into a plugin and back out.

use wasmtime::Trap;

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

pub(super) fn fault(error: &wasmtime::Error) -> Error {
    Code::PluginFault.error(one_line(&format!("{error:#}"), 600))
}

pub(super) fn crash(error: &wasmtime::Error) -> Error {
    let cause = error
        .downcast_ref::<Trap>()
        .map_or_else(|| error.root_cause().to_string(), Trap::to_string);
    Code::PluginFault
        .error("it crashed")
        .because(one_line(&cause, 600))
        .hint("tell the plugin's author")
}
