//! The `ask` definition: the user's text is the brief.

use errand_sdk::{Failure, Inputs, Plan, Result};

errand_sdk::definition!(build);

fn build(inputs: &Inputs, plan: &Plan) -> Result<String> {
    let text = inputs.user_text().unwrap_or_default();
    let Some(first_line) = text.lines().find(|line| !line.trim().is_empty()) else {
        return Err(Failure::invalid_input("there is no text to ask")
            .with_hint("for example: errand run ask \"Where is the config read?\""));
    };
    plan.set_title(first_line)?;
    Ok(text)
}
