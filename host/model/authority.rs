use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, EnumString, IntoEnumIterator};

/// What an agent may do. Each level includes those before it.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Default,
    Serialize,
    Deserialize,
    Display,
    EnumIter,
    EnumString,
    clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Authority {
    #[default]
    Research,
    Edit,
    Branch,
    Commit,
    Push,
}

impl Authority {
    /// What this level permits beyond research.
    pub fn permissions(self) -> impl Iterator<Item = Self> {
        Self::iter().skip(1).filter(move |level| *level <= self)
    }

    /// The highest level, up to this one, that lacks `permission`.
    #[must_use]
    pub fn without(self, permission: Self) -> Self {
        self.permissions().filter(|level| *level < permission).last().unwrap_or(Self::Research)
    }
}

#[cfg(test)]
mod tests {
    use super::Authority::*;

    #[test]
    fn waiving_only_lowers() {
        assert_eq!(Push.without(Commit), Branch);
        assert_eq!(Push.without(Edit), Research);
        assert_eq!(Edit.without(Push), Edit);
    }
}
