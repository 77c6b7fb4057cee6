//! The error for a plugin that asks for too much.

use crate::base::error::{Code, Error};

/// A plugin went past one of the limits that the config can raise.
pub fn over_limit(what: &str, limit: impl std::fmt::Display, key: &str) -> Error {
    Code::PluginLimit
        .error(format!("{what} (the limit is {limit})"))
        .hint(format!("if it needs more, raise limits.{key} in config.toml"))
}
