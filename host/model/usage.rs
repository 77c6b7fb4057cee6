//! What a model was used for, what that costs, and how much a task may spend.

use serde::{Deserialize, Serialize};

/// What is not known is `None`, never zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    /// With those read from or written to a cache.
    pub input_tokens: Option<u64>,
    /// With those spent on thinking.
    pub output_tokens: Option<u64>,
    pub cost_usd: Option<f64>,
    /// Some answer was cut off before it said what it had used.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub estimated: bool,
}

impl Usage {
    pub const NOTHING: Self = Self {
        input_tokens: Some(0),
        output_tokens: Some(0),
        cost_usd: Some(0.0),
        estimated: false,
    };

    pub fn tokens(self) -> u64 {
        self.input_tokens.unwrap_or(0).saturating_add(self.output_tokens.unwrap_or(0))
    }

    /// A figure that either lacks is not known of the sum.
    #[must_use]
    pub fn plus(self, more: Self) -> Self {
        let tokens = |a: Option<u64>, b: Option<u64>| Some(a?.saturating_add(b?));
        Self {
            input_tokens: tokens(self.input_tokens, more.input_tokens),
            output_tokens: tokens(self.output_tokens, more.output_tokens),
            cost_usd: self.cost_usd.zip(more.cost_usd).map(|(a, b)| a + b),
            estimated: self.estimated || more.estimated,
        }
    }
}

/// The tokens of one call, by how they are paid for.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tokens {
    /// Without those of the next three.
    pub input: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    /// Anthropic's cache that lasts an hour, at twice the price of input.
    pub long_cache_write: u64,
    pub output: u64,
}

impl Tokens {
    pub fn all_input(self) -> u64 {
        [self.cache_read, self.cache_write, self.long_cache_write]
            .into_iter()
            .fold(self.input, u64::saturating_add)
    }
}

/// In US dollars for a million tokens.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    pub input: f64,
    pub output: f64,
    /// By default these two cost what other input does.
    pub cache_read: Option<f64>,
    pub cache_write: Option<f64>,
    /// The price of a call with more input tokens than its `above`.
    pub long: Option<Box<Price>>,
    #[serde(default)]
    pub above: u64,
}

impl Price {
    pub fn of(&self, tokens: Tokens) -> f64 {
        if let Some(long) = self.long.as_ref().filter(|long| tokens.all_input() > long.above) {
            return long.of(tokens);
        }
        let parts = [
            (tokens.input, self.input),
            (tokens.cache_read, self.cache_read.unwrap_or(self.input)),
            (tokens.cache_write, self.cache_write.unwrap_or(self.input)),
            (tokens.long_cache_write, 2.0 * self.input),
            (tokens.output, self.output),
        ];
        parts.into_iter().map(|(count, price)| count as f64 * price / 1e6).sum()
    }

    pub fn is_valid(&self) -> bool {
        let mut prices =
            [self.input, self.output].into_iter().chain(self.cache_read).chain(self.cache_write);
        prices.all(|price| price.is_finite() && price >= 0.0)
            && self.long.as_ref().is_none_or(|long| long.above > 0 && long.is_valid())
    }
}

/// How much the tasks that share it may use between them.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Budget {
    #[serde(rename = "budget_usd", skip_serializing_if = "Option::is_none")]
    pub usd: Option<f64>,
    #[serde(rename = "max_tokens", skip_serializing_if = "Option::is_none")]
    pub tokens: Option<u64>,
}

impl Budget {
    pub fn is_set(self) -> bool {
        self.usd.is_some() || self.tokens.is_some()
    }

    /// Why no more may be used after `spent`, if that is so.
    pub fn exhausted_by(self, spent: Usage) -> Option<String> {
        if let Some(limit) = self.tokens.filter(|limit| spent.tokens() >= *limit) {
            return Some(format!(
                "its budget of {limit} tokens is spent: the total is {}",
                spent.tokens()
            ));
        }
        let limit = self.usd?;
        match spent.cost_usd {
            Some(cost) if cost < limit => None,
            Some(cost) => {
                Some(format!("its budget of ${limit:.2} is spent: the total is ${cost:.4}"))
            }
            None => {
                Some("part of what was spent has no known price, so --budget cannot be kept".into())
            }
        }
    }
}

/// What `errand usage` adds up by.
#[derive(Clone, Copy, Debug, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum UsageGroup {
    Day,
    Project,
    Agent,
    Definition,
}

/// The sum over some runs.
#[derive(Clone, Debug, Default, Serialize)]
pub struct UsageTotal {
    pub runs: u64,
    /// The tokens that are known.
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// `None` unless the cost of every run is known.
    pub cost_usd: Option<f64>,
    pub known_cost_usd: f64,
    pub runs_of_unknown_cost: u64,
    /// That of some run is.
    pub estimated: bool,
}

impl UsageTotal {
    pub fn add(&mut self, run: Usage) {
        self.runs += 1;
        self.estimated |= run.estimated;
        self.input_tokens = self.input_tokens.saturating_add(run.input_tokens.unwrap_or(0));
        self.output_tokens = self.output_tokens.saturating_add(run.output_tokens.unwrap_or(0));
        self.known_cost_usd += run.cost_usd.unwrap_or(0.0);
        self.runs_of_unknown_cost += u64::from(run.cost_usd.is_none());
        self.cost_usd = (self.runs_of_unknown_cost == 0).then_some(self.known_cost_usd);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_token_has_its_price_and_a_long_call_a_higher_one() {
        let text = "input = 2\noutput = 10\ncache_read = 0.5\nlong = {above = 4000000, input = 4, output = 20}";
        let price: Price = toml::from_str(text).unwrap();
        let million = 1_000_000;
        let mut tokens = Tokens {
            input: million,
            cache_read: million,
            cache_write: million,
            long_cache_write: million,
            output: million,
        };
        assert_eq!(price.of(tokens), 2.0 + 0.5 + 2.0 + 4.0 + 10.0);
        tokens.input += million;
        assert_eq!(price.of(tokens), 8.0 + 4.0 + 4.0 + 8.0 + 20.0);
    }

    #[test]
    fn an_unknown_cost_exhausts_a_budget_in_dollars_but_not_one_in_tokens() {
        let spent = Usage::NOTHING.plus(Usage { cost_usd: None, ..Usage::NOTHING });
        assert!(Budget { usd: Some(100.0), tokens: None }.exhausted_by(spent).is_some());
        assert!(Budget { usd: None, tokens: Some(1) }.exhausted_by(spent).is_none());
    }
}
