//! Fills in the `{{NAME}}`s of a built-in recipe.

pub struct Placeholders(pub Vec<(&'static str, String)>);

impl Placeholders {
    /// One pass, so that braces inside a value stay as they are.
    pub fn fill(&self, template: &str) -> String {
        let mut pieces = template.split("{{");
        let mut filled = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let (placeholder, rest) = piece.split_once("}}").expect("a closed placeholder");
            let name = placeholder.trim_end_matches("|json");
            let (_, value) =
                self.0.iter().find(|(known, _)| *known == name).expect("a known placeholder");
            if name == placeholder {
                filled += value;
            } else {
                filled += &serde_json::json!(value).to_string();
            }
            filled += rest;
        }
        filled
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_value_cannot_break_out_of_its_place() {
        let values = super::Placeholders(vec![("a", "x\"{{b}}".into()), ("b", "y".into())]);
        assert_eq!(values.fill(r#"{"k":{{a|json}}} {{b}}"#), r#"{"k":"x\"{{b}}"} y"#);
    }
}
