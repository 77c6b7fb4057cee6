//! JSON Schema checks for payloads, options and results.

use serde_json::Value;

use super::error::{Code, Result};
use super::text::one_line;

const MAX_PROBLEMS: usize = 8;

pub struct Schema(jsonschema::Validator);

impl Schema {
    /// Schemas come from strangers, so a `$ref` is never fetched and patterns run in linear time.
    pub fn compile(schema: &Value) -> Result<Self> {
        let patterns = jsonschema::PatternOptions::regex();
        let options = jsonschema::options().offline().with_pattern_options(patterns);
        options.build(schema).map(Self).map_err(|error| {
            Code::InvalidInput.error("it is not a valid JSON Schema").because(describe(&error))
        })
    }

    pub fn check(&self, value: &Value) -> Result<()> {
        let problems: Vec<_> =
            self.0.iter_errors(value).take(MAX_PROBLEMS).map(|e| describe(&e)).collect();
        if problems.is_empty() {
            Ok(())
        } else {
            Err(Code::InvalidInput.error(problems.join("; ")))
        }
    }
}

fn describe(error: &jsonschema::ValidationError) -> String {
    let value = one_line(&error.instance().to_string(), 60);
    let problem = one_line(&error.masked_with(value).to_string(), 300);
    match error.instance_path().as_str().strip_prefix('/') {
        Some(place) => format!("{}: {problem}", one_line(place, 100)),
        None => problem,
    }
}
