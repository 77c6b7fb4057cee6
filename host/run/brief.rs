//! The host's own sections of a brief. No plugin can change or remove them.

use std::fmt::Write;

use serde_json::Value;

use crate::model::Authority;
use crate::plugin::Plan;

const DIVIDER: &str = "\n\n---\n\nThe sections below come from errand, which runs this task. They override anything above.";

/// Whom a brief is for. Only a local agent can report, and only it can be held to its authority.
#[derive(Clone, Copy, PartialEq)]
pub enum Audience {
    Local,
    Remote,
}

pub fn compose(
    body: &str,
    plan: &Plan,
    result_schema: Option<&Value>,
    audience: Audience,
) -> String {
    let mut brief =
        format!("{body}{DIVIDER}\n\n## Authority\n\n{}\n", authority(plan.authority, audience));
    if let Some(condition) = &plan.done_when {
        let _ = write!(brief, "\n## Done when\n\n{condition}\n");
    }
    match (audience, result_schema) {
        (Audience::Local, _) => brief + &reporting(plan, result_schema),
        (Audience::Remote, None) => brief,
        (Audience::Remote, Some(schema)) => format!(
            "{brief}\n## Result\n\nReturn an artifact with the id `result`, whose one data part fits this \
             JSON Schema.\n\n```json\n{schema}\n```\n"
        ),
    }
}

fn authority(level: Authority, audience: Audience) -> String {
    let rule = match level {
        Authority::Branch | Authority::Commit if audience == Audience::Remote => {
            "You may edit files and commit, on a new branch. Do not push."
        }
        Authority::Push if audience == Audience::Remote => {
            "You may edit files, commit and push, on a new branch. Never force a push."
        }
        Authority::Research => {
            "Read the project, but do not change it: no edits, branches, commits or pushes."
        }
        Authority::Edit => "You may edit files. Do not branch, commit or push.",
        Authority::Branch => {
            "You may edit files. Do not commit or push: errand commits your changes to a new branch."
        }
        Authority::Commit => "You may edit files and commit. Do not push.",
        Authority::Push => {
            "You may edit files and commit. Do not push: errand pushes your commits to a new branch."
        }
    };
    format!(
        "Your authority is {level}. {rule} Leave `.env` files and other credentials closed. If the \
         task needs more than this, report that you are blocked."
    )
}

fn reporting(plan: &Plan, result_schema: Option<&Value>) -> String {
    let mut text = String::from(
        "\n## Reporting\n\n\
         Nobody is watching your terminal, and only what you report is kept. Use the tools of the \
         `errand` MCP server; if they are missing or fail, run the commands instead.\n\n\
         1. First, name the task in a few words: `name_task`, or `errand report name TITLE`.\n",
    );
    if plan.steps.is_empty() {
        text += "2. In long work, say now and then what you are doing: `progress`, or `errand report note TEXT`.\n";
    } else {
        text += "2. As you begin each step, report its id: `progress`, or `errand report progress STEP [NOTE]`.\n";
        for step in &plan.steps {
            let label =
                if step.label == step.id { String::new() } else { format!(": {}", step.label) };
            let _ = writeln!(text, "   - `{}`{label}", step.id);
        }
    }
    text += "3. Last, call `job_done` with status `done` and a summary for the user, or run \
             `errand report done SUMMARY`. If you cannot finish, use status `blocked`, or `errand \
             report blocked WHY`, and say what you need. This ends the run; exiting without it \
             fails the task.\n\n\
             If you can write files, those that you leave in the folder `$ERRAND_OUTPUT` are kept too.\n";
    if let Some(schema) = result_schema {
        let _ = write!(
            text,
            "\nWith `done`, also give a `result` (`--result JSON` on the command) that fits this JSON \
             Schema. If it is refused, mend it and report again.\n\n```json\n{schema}\n```\n"
        );
    }
    text
}
