//! An agent CLI's JSON lines, as words for a person and as facts for the store.

use serde_json::Value;

use crate::base::text::one_line;
use crate::model::{LineRule, Usage};

/// Tool output can be as long as a file, and `--raw` has all of it.
const MAX_DETAIL_CHARS: usize = 300;

fn rules_for<'a>(rules: &'a [LineRule], line: &'a Value) -> impl Iterator<Item = &'a LineRule> {
    rules.iter().filter(|rule| {
        rule.when
            .iter()
            .all(|(pointer, wanted)| line.pointer(pointer).is_some_and(|value| value == wanted))
    })
}

fn parse(line: &str) -> Option<Value> {
    serde_json::from_str(line.starts_with('{').then_some(line)?)
        .ok()
        .filter(|line: &Value| line.get("type").is_some())
}

/// Lines that are not the agent's JSON stay as they are.
pub fn readable(rules: &[LineRule], lines: String) -> String {
    if rules.is_empty() {
        return lines;
    }
    let mut shown = String::new();
    for line in lines.split_inclusive('\n') {
        let Some(json) = parse(line) else {
            shown += line;
            continue;
        };
        for rule in rules_for(rules, &json) {
            let items = match &rule.each {
                Some(pointer) => {
                    json.pointer(pointer).and_then(Value::as_array).map_or(&[][..], Vec::as_slice)
                }
                None => std::slice::from_ref(&json),
            };
            let texts = items
                .iter()
                .filter_map(|item| rule.show.iter().find_map(|template| fill(template, item)));
            shown.extend(texts.map(|text| text.trim_end().to_owned() + "\n"));
        }
    }
    crate::base::text::printable(&shown).into_owned()
}

/// A template that is only a pointer shows prose, whole. Anything else is a detail, and is cut.
fn fill(template: &str, item: &Value) -> Option<String> {
    let mut pieces = template.split('{');
    let mut text = pieces.next()?.to_owned();
    let is_prose = text.is_empty();
    for piece in pieces {
        let (pointer, rest) = piece.split_once('}')?;
        let value = item.pointer(pointer).filter(|value| !value.is_null() && *value != "")?;
        let value = value.as_str().map_or_else(|| value.to_string(), String::from);
        text += &if is_prose { value } else { one_line(&value, MAX_DETAIL_CHARS) };
        text += rest;
    }
    Some(text)
}

/// What a run's lines say about the run. `usage` starts as that of the task's earlier runs.
pub struct Tally {
    pub session: Option<String>,
    pub usage: Usage,
}

impl Tally {
    pub fn add(&mut self, rules: &[LineRule], lines: &str) {
        for line in lines.lines().filter_map(parse) {
            for rule in rules_for(rules, &line) {
                let session =
                    rule.session.as_ref().and_then(|pointer| line.pointer(pointer)?.as_str());
                // It will be an argument, so it must not be able to pass for a flag.
                self.session = self.session.take().or(session
                    .filter(|id| crate::base::text::is_simple_name(id))
                    .map(String::from));
                let sum = |pointers: &[String]| {
                    pointers
                        .iter()
                        .filter_map(|pointer| line.pointer(pointer)?.as_f64())
                        .reduce(|a, b| a + b)
                };
                let said = Usage {
                    input_tokens: sum(&rule.input_tokens).map(|count| count as u64),
                    output_tokens: sum(&rule.output_tokens).map(|count| count as u64),
                    // A CLI that does not know a model's price says that it is free.
                    cost_usd: sum(&rule.cost_usd).filter(|cost| *cost > 0.0),
                };
                self.usage = if rule.cumulative {
                    Usage {
                        input_tokens: said.input_tokens.or(self.usage.input_tokens),
                        output_tokens: said.output_tokens.or(self.usage.output_tokens),
                        cost_usd: said.cost_usd.or(self.usage.cost_usd),
                    }
                } else {
                    self.usage.plus(said)
                };
            }
        }
    }
}
