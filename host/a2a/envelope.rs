//! The wrapping that each binding puts around an answer.

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::failure::{Failure, FailureKind};
use crate::base::error::Code;
use crate::base::text::one_line;
use crate::config::Binding;

#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(borrow)]
    result: Option<&'a RawValue>,
    error: Option<Value>,
}

/// The result inside a response or an event, or the error that it holds instead.
pub fn result_in(binding: Binding, body: &str) -> Result<&RawValue, Failure> {
    let garbled = || {
        let error = Code::Protocol.error(format!("its answer is not A2A: {}", one_line(body, 200)));
        FailureKind::Garbled.with(error)
    };
    let envelope: Envelope = serde_json::from_str(body).map_err(|_| garbled())?;
    if let Some(error) = envelope.error {
        return Err(Failure::from_agent(&error));
    }
    match binding {
        Binding::JsonRpc => envelope.result.ok_or_else(garbled),
        Binding::Rest => serde_json::from_str(body).map_err(|_| garbled()),
    }
}
