//! What a model's tokens cost.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use crate::model::Price;

static BUILT_IN: LazyLock<BTreeMap<String, Price>> = LazyLock::new(|| {
    toml::from_str(include_str!("../builtin/prices.toml")).expect("valid at build")
});

/// The user's own prices come first.
pub fn find<'a>(own: &'a BTreeMap<String, Price>, model: &str) -> Option<&'a Price> {
    let plain = plain_name(model);
    own.get(model).or(own.get(&plain)).or_else(|| BUILT_IN.get(model).or(BUILT_IN.get(&plain)))
}

/// Without the vendor, region, date and version that a cloud or a router adds.
fn plain_name(model: &str) -> String {
    let (model, tier) =
        model.split_at(model.rfind(':').filter(|_| model.ends_with("fast")).unwrap_or(model.len()));
    let mut name = model.rsplit('/').next().unwrap_or(model);
    for vendor in ["anthropic.", "openai."] {
        name = name.split_once(vendor).map_or(name, |(_, rest)| rest);
    }
    let name = name.trim_end_matches("-v1:0").trim_end_matches("-v1");
    let dated = name
        .rsplit_once(['-', '@'])
        .filter(|(_, date)| date.len() == 8 && date.parse::<u32>().is_ok());
    format!("{}{tier}", dated.map_or(name, |(undated, _)| undated))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_model_has_its_price_under_each_cloud_s_name_and_no_other_model_s() {
        let none = BTreeMap::new();
        let haiku = find(&none, "claude-haiku-4-5").unwrap();
        for name in [
            "claude-haiku-4-5-20251001",
            "claude-haiku-4-5@20251001",
            "eu.anthropic.claude-haiku-4-5-20251001-v1:0",
        ] {
            assert_eq!(find(&none, name), Some(haiku), "{name}");
        }
        assert_eq!(find(&none, "claude-haiku-4-5-turbo"), None);
        assert_eq!(find(&none, "claude-haiku-4-5:fast"), None);
        assert!(BUILT_IN.values().all(Price::is_valid));
    }
}
