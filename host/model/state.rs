use std::str::FromStr;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, IntoEnumIterator, IntoStaticStr};

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    Display,
    EnumIter,
    IntoStaticStr,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum State {
    Submitted,
    Working,
    InputRequired,
    AuthRequired,
    Completed,
    Failed,
    Rejected,
    Cancelled,
    #[default]
    Unknown,
}

impl State {
    pub fn is_terminal(self) -> bool {
        matches!(self, Self::Completed | Self::Failed | Self::Rejected | Self::Cancelled)
    }

    pub fn needs_input(self) -> bool {
        matches!(self, Self::InputRequired | Self::AuthRequired)
    }

    /// Whether there is nothing more to wait for.
    pub fn is_at_rest(self) -> bool {
        self.is_terminal() || self.needs_input()
    }
}

impl FromStr for State {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let name = text.to_ascii_lowercase().replace('_', "-").replace("canceled", "cancelled");
        Self::iter().find(|state| <&str>::from(state) == name).ok_or_else(|| {
            let states: Vec<&str> = Self::iter().map(Into::into).collect();
            format!("the states are {}", states.join(", "))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn other_spellings_are_taken() {
        assert_eq!("CANCELED".parse(), Ok(State::Cancelled));
        assert_eq!("Input_Required".parse(), Ok(State::InputRequired));
        assert!("done".parse::<State>().is_err());
    }
}
