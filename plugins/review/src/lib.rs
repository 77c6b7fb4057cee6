//! The `review` definition: gathers a branch's changes into a brief for a reviewer.

mod budget;
mod change;
mod listing;
mod subject;

use std::fmt::Write;

use errand_sdk::repository::{self, Comparison};
use errand_sdk::{Inputs, MATERIAL_NOTICE, Plan, Result, material, parse};
use serde::Deserialize;

use change::{Change, Commit, Shown};
use subject::{Head, Subject};

errand_sdk::definition!(build);

const GUIDE: &str = include_str!("guide.md");

#[derive(Deserialize)]
struct Payload {
    base: String,
    diff_budget: u64,
    pr: u64,
    head: String,
    from: String,
}

fn build(inputs: &Inputs, plan: &Plan) -> Result<String> {
    let Payload { base, diff_budget, pr, head, from } = parse(&inputs.payload())?;
    let comparison = repository::compare(&base)?;
    let change: Change = parse(&comparison.summary())?;
    let head = match (pr, head.as_str(), from.as_str()) {
        (1.., _, _) => Head::PullRequest(pr),
        (0, "", "") if change.is_working_tree => Head::WorkingTree,
        (0, "", "") => Head::EarlierTasks,
        (0, "", task) => Head::Task(task),
        (0, name, _) => Head::Named(name),
    };
    let subject = Subject { base: &base, head };
    if change.files.is_empty() && change.untracked.is_empty() {
        return Err(subject.nothing_to_review());
    }
    let commits = repository::commits(Some(&base), listing::MAX_COMMITS as u32 + 1)?;
    let commits: Vec<Commit> = parse(&commits)?;

    plan.set_title(&subject.title(&change))?;
    plan.add_step("understand", "Understand what the change is for")?;
    plan.add_step("inspect", "Read the changes and the code around them")?;
    plan.add_step("verify", "Check each finding against the code")?;

    let (diff, shown) = diff_within(&comparison, &change, diff_budget * 1024)?;
    let mut brief = format!("# Review a change\n\n{}\n\n", subject.overview(&change));
    if let Some(text) = inputs.user_text() {
        let _ = write!(brief, "## What the user asks of this review\n\n{text}\n\n");
    }
    let _ = write!(brief, "{GUIDE}\n## The change\n\n{MATERIAL_NOTICE}\n\n");
    brief += &material(
        "branch and commits, oldest first",
        &listing::history(&subject.names(&change), &commits),
    );
    let _ = write!(brief, "\n### Files\n\n{}", material("changed files", &listing::files(&change)));
    let _ = write!(brief, "\n### Left out\n\n{}", listing::left_out(&change, &shown, diff_budget));
    if !diff.is_empty() {
        let _ = write!(brief, "\n### Diff\n\n{}", material("diff", &diff));
    }
    Ok(brief)
}

/// The diff, and how much of each file it shows.
fn diff_within(
    comparison: &Comparison,
    change: &Change,
    budget: u64,
) -> Result<(String, Vec<Shown>)> {
    let mut diff = String::new();
    let mut shown = Vec::new();
    let shares = budget::share_out(&change.files, budget);
    for (index, (file, share)) in change.files.iter().zip(shares).enumerate() {
        if share == 0 {
            shown.push(Shown::Nothing);
            continue;
        }
        let patch = comparison.patch(index as u32)?.bytes(share)?;
        let (kept, extent) = budget::fit(&patch, file.patch_size);
        diff += &kept;
        if let Shown::Lines(_) = extent {
            diff += "[the rest of this file's diff is left out]\n";
        }
        shown.push(extent);
    }
    Ok((diff, shown))
}
