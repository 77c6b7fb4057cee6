//! An agent CLI's JSON lines, as words for a person and as facts for the store.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::base::text::one_line;
use crate::model::{LineRule, Usage};

/// Tool output can be as long as a file, and `--raw` has all of it.
const MAX_DETAIL_CHARS: usize = 300;
const MAX_WARNINGS: usize = 10;

fn rules_for<'a>(rules: &'a [LineRule], line: &'a Value) -> impl Iterator<Item = &'a LineRule> {
    rules.iter().filter(|rule| matches(&rule.when, line))
}

fn matches(wanted: &BTreeMap<String, String>, json: &Value) -> bool {
    wanted
        .iter()
        .all(|(pointer, wanted)| json.pointer(pointer).is_some_and(|value| value == wanted))
}

fn parse(line: &str) -> Option<Value> {
    if !line.starts_with('{') {
        return None;
    }
    let json: Value = serde_json::from_str(line).ok()?;
    json.get("type").is_some().then_some(json)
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
            for item in items_of(rule, &json) {
                if let Some(text) = rule.show.iter().find_map(|template| fill(template, item)) {
                    shown += text.trim_end();
                    shown.push('\n');
                }
            }
        }
    }
    crate::base::text::printable(&shown).into_owned()
}

fn items_of<'a>(rule: &LineRule, line: &'a Value) -> &'a [Value] {
    let Some(pointer) = &rule.each else { return std::slice::from_ref(line) };
    line.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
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

/// What a run's lines say about the run.
#[derive(Default)]
pub struct Tally {
    pub session: Option<String>,
    pub warnings: Vec<String>,
    /// From the lines that count one step each.
    steps: Usage,
    /// From the last line that counts the whole conversation, earlier runs included.
    pub conversation: Usage,
}

impl Tally {
    pub fn add(&mut self, rules: &[LineRule], lines: &str) {
        for line in lines.lines().filter_map(parse) {
            for rule in rules_for(rules, &line) {
                if self.session.is_none() {
                    self.session = session_in(rule, &line);
                }
                let alarming =
                    items_of(rule, &line).iter().filter(|item| matches(&rule.warn_when, item));
                self.warnings.extend(alarming.filter_map(|item| fill(rule.warn.as_ref()?, item)));
                self.warnings.truncate(MAX_WARNINGS);
                let said = usage_in(rule, &line);
                if rule.cumulative {
                    self.conversation = combine(self.conversation, said, |_, new| new);
                } else {
                    self.steps = combine(self.steps, said, |sum, more| sum + more);
                }
            }
        }
    }

    /// What the run used. `before` is what its conversation had when it began.
    pub fn usage(&self, before: Usage) -> Usage {
        let since =
            |now: Option<u64>, then: Option<u64>| Some(now?.saturating_sub(then.unwrap_or(0)));
        let Self { steps, conversation, .. } = self;
        let cost = conversation.cost_usd.map(|now| (now - before.cost_usd.unwrap_or(0.0)).max(0.0));
        Usage {
            input_tokens: steps
                .input_tokens
                .or(since(conversation.input_tokens, before.input_tokens)),
            output_tokens: steps
                .output_tokens
                .or(since(conversation.output_tokens, before.output_tokens)),
            cost_usd: steps.cost_usd.or(cost),
            estimated: false,
        }
    }
}

/// Each figure that only one of them has stays as it is.
fn combine(old: Usage, new: Usage, both: fn(f64, f64) -> f64) -> Usage {
    let tokens = |old: Option<u64>, new| {
        old.into_iter().chain(new).reduce(|old, new| both(old as f64, new as f64) as u64)
    };
    Usage {
        input_tokens: tokens(old.input_tokens, new.input_tokens),
        output_tokens: tokens(old.output_tokens, new.output_tokens),
        cost_usd: old.cost_usd.into_iter().chain(new.cost_usd).reduce(both),
        estimated: false,
    }
}

fn session_in(rule: &LineRule, line: &Value) -> Option<String> {
    let id = line.pointer(rule.session.as_ref()?)?.as_str()?;
    // It will be an argument, so it must not be able to pass for a flag.
    crate::base::text::is_simple_name(id).then(|| id.into())
}

fn usage_in(rule: &LineRule, line: &Value) -> Usage {
    let sum = |pointers: &[String]| {
        let figures = pointers.iter().filter_map(|pointer| line.pointer(pointer)?.as_f64());
        figures.reduce(|a, b| a + b)
    };
    Usage {
        input_tokens: sum(&rule.input_tokens).map(|count| count as u64),
        output_tokens: sum(&rule.output_tokens).map(|count| count as u64),
        // A CLI that does not know a model's price says that it is free.
        cost_usd: sum(&rule.cost_usd).filter(|cost| *cost > 0.0),
        estimated: false,
    }
}
