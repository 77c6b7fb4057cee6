//! Finds marked comments, so that the agent spends its time judging them, not searching.

use errand_sdk::{
    Failure, Inputs, MATERIAL_NOTICE, Plan, Result, find_all, material, parse, workspace,
};
use serde::Deserialize;

errand_sdk::definition!(build);

const MAX_COMMENTS: usize = 300;
const MAX_FILE_BYTES: u64 = 1 << 20;

#[derive(Deserialize)]
struct Payload {
    markers: Vec<String>,
}

fn build(inputs: &Inputs, plan: &Plan) -> Result<String> {
    let Payload { markers } = parse(&inputs.payload())?;
    let mut comments = Vec::new();
    for path in find_all("src/**")? {
        let text = workspace::open(&path)?.text(MAX_FILE_BYTES)?;
        let marked = (1..)
            .zip(text.lines())
            .filter(|(_, line)| markers.iter().any(|word| line.contains(word)));
        comments
            .extend(marked.map(|(number, line)| format!("{path}:{number}: {:.200}", line.trim())));
    }
    if comments.is_empty() {
        return Err(Failure::not_applicable(format!(
            "nothing in src/ has {}",
            markers.join(" or ")
        )));
    }
    let total = comments.len();
    comments.truncate(MAX_COMMENTS);
    plan.set_title(&format!("Triage {} marked comments", comments.len()))?;
    Ok(format!(
        "Below are {} of the project's {total} marked comments. Read the code around each, and call \
         it stale (already done), quick (under an hour) or real. Then rank the real ones by risk.\n\n\
         {MATERIAL_NOTICE}\n\n{}",
        comments.len(),
        material("comments", &comments.join("\n")),
    ))
}
