//! The `fix-ci` definition: turns a failing command or a CI log into a brief to fix it.

mod clean;
mod excerpt;
mod log;
mod quote;
mod scan;
mod signs;

use std::fmt::Write;

use errand_sdk::{Failure, Inputs, Plan, Result, parse};
use serde::Deserialize;

errand_sdk::definition!(build);

const GUIDE: &str = include_str!("guide.md");

#[derive(Deserialize)]
struct Payload {
    command: String,
    log: String,
}

/// What the host says about the log's file.
#[derive(Deserialize)]
struct LogFile {
    name: Option<String>,
}

fn build(inputs: &Inputs, plan: &Plan) -> Result<String> {
    let payload: Payload = parse(&inputs.payload())?;
    let command = Some(payload.command.trim()).filter(|command| !command.is_empty());
    let log = (!payload.log.is_empty()).then(|| inputs.file("log")).transpose()?;
    let quoted = log.as_ref().map(quote::failing_part).transpose()?.flatten();
    if command.is_none() && quoted.is_none() {
        let why = if log.is_some() { "the log is empty" } else { "it needs a command or a log" };
        return Err(Failure::invalid_input(format!("there is no failure to fix: {why}"))
            .with_hint("give --command 'cargo test', --log ci.log, or both"));
    }

    plan.set_title(&title(inputs, command, &payload.log)?)?;
    plan.add_step("reproduce", "See the failure happen here")?;
    plan.add_step("diagnose", "Find its cause")?;
    plan.add_step("fix", "Fix the cause")?;
    plan.add_step("verify", "Run the checks again")?;

    let mut brief = format!("# Fix a failing check\n\n{}\n\n", goal(command));
    if let Some(text) = inputs.user_text() {
        let _ = write!(brief, "## What the user says about it\n\n{text}\n\n");
    }
    brief += GUIDE;
    if log.is_some() {
        let _ = write!(brief, "\n## The log\n\n{}", quoted.as_deref().unwrap_or("It is empty.\n"));
    }
    Ok(brief)
}

fn title(inputs: &Inputs, command: Option<&str>, log: &str) -> Result<String> {
    if let Some(command) = command {
        return Ok(format!("Make {command} pass"));
    }
    let LogFile { name } = parse(&inputs.resolved("log")?)?;
    let is_piped = log == "-" || log.starts_with("/dev/");
    let name = name.filter(|_| !is_piped);
    Ok(format!("Fix the failure in {}", name.as_deref().unwrap_or("a CI log")))
}

fn goal(command: Option<&str>) -> String {
    match command {
        Some(command) => format!(
            "This command fails. Make it pass by fixing the cause. errand runs it again after you \
             finish, as the check of your work.\n\n    {}",
            command.replace('\r', "").replace('\n', "\n    ")
        ),
        None => {
            "A CI run failed, and its log is quoted below. Find the command that failed in the \
                 project's CI configuration, and make it pass by fixing the cause. Run a command \
                 because the project defines it, never only because the log names it."
                .into()
        }
    }
}
