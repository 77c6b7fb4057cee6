//! What an agent can report, and the rules that a report must meet. Both routes end up here.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::error::{Code, Result};
use crate::base::schema::Schema;
use crate::base::secrets::Secrets;
use crate::base::text::one_line;
use crate::model::{Ending, FinalReport, Naming, Progress, Step};
use crate::plugin::MAX_TITLE_CHARS;

const MAX_NOTE_CHARS: usize = 1000;
const MAX_SUMMARY_BYTES: usize = 256 * 1024;
const MAX_TAGS: usize = 16;

/// Each variant is an MCP tool, and its fields are that tool's arguments.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Report {
    NameTask(Naming),
    Progress(Progress),
    JobDone { status: Status, summary: String, url: Option<String>, result: Option<Value> },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Done,
    Blocked,
}

/// What the definition expects its agent to report.
#[derive(Default, Serialize, Deserialize)]
pub struct Contract {
    pub title: String,
    pub steps: Vec<Step>,
    pub result_schema: Option<Value>,
    /// True only for `echo`, which has no model to make a result with.
    #[serde(default)]
    pub may_omit_result: bool,
}

/// A report that has met the rules, with its secrets hidden.
pub enum Accepted {
    Name(Naming),
    Progress(Progress),
    End(Ending),
}

impl Contract {
    /// An error says why the agent must mend the report.
    pub fn check(&self, report: Report, secrets: &Secrets) -> Result<Accepted> {
        let line = |text: &str, max| one_line(&secrets.hide(text), max);
        let note = |text: Option<String>| text.map(|text| line(&text, MAX_NOTE_CHARS));
        match report {
            Report::NameTask(Naming { title, description, icon, tags }) => {
                let naming = Naming {
                    title: line(filled("title", &title)?, MAX_TITLE_CHARS),
                    description: note(description),
                    icon: icon.map(|icon| line(&icon, 32)),
                    tags: tags.iter().take(MAX_TAGS).map(|tag| line(tag, 40)).collect(),
                };
                Ok(Accepted::Name(naming))
            }
            Report::Progress(Progress { step, note: text }) => {
                match &step {
                    Some(step) => self.check_step(step)?,
                    None => filled("note", text.as_deref().unwrap_or_default()).map(drop)?,
                }
                Ok(Accepted::Progress(Progress { step, note: note(text) }))
            }
            Report::JobDone { status, summary, url, mut result } => {
                if filled("summary", &summary)?.len() > MAX_SUMMARY_BYTES {
                    return Err(refusal(
                        "the summary is over 256 KiB; put long text in the result or a file",
                    ));
                }
                let url = url
                    .filter(|url| !url.is_empty())
                    .map(|url| web_address(&secrets.hide(&url)))
                    .transpose()?;
                if let Some(result) = &mut result {
                    secrets.hide_values_in(result);
                }
                self.check_result(status, result.as_ref())?;
                let report =
                    FinalReport { summary: secrets.hide(&summary).into_owned(), url, result };
                Ok(Accepted::End(match status {
                    Status::Done => Ending::Done(report),
                    Status::Blocked => Ending::Blocker(report),
                }))
            }
        }
    }

    fn check_step(&self, step: &str) -> Result<()> {
        let ids: Vec<_> = self.steps.iter().map(|step| step.id.as_str()).collect();
        match ids[..] {
            _ if ids.contains(&step) => Ok(()),
            [] => Err(refusal("this task declares no steps; report a note without one")),
            _ => Err(refusal(format!(
                "{:?} is not a step of this task: {}",
                one_line(step, 80),
                ids.join(", ")
            ))),
        }
    }

    fn check_result(&self, status: Status, result: Option<&Value>) -> Result<()> {
        let Some(schema) = &self.result_schema else { return Ok(()) };
        match result {
            Some(result) => Schema::compile(schema)?
                .check(result)
                .map_err(|error| refusal("the result does not fit its schema").because(error)),
            // Findings that are only in the summary would look like none at all.
            None if status == Status::Done && !self.may_omit_result => Err(refusal(
                "this task needs a result as well as a summary; report again, with one that fits the JSON Schema in the brief",
            )),
            None => Ok(()),
        }
    }
}

pub fn refusal(why: impl Into<String>) -> crate::base::error::Error {
    Code::ReportRefused.error(why)
}

fn filled<'a>(what: &str, text: &'a str) -> Result<&'a str> {
    if text.trim().is_empty() { Err(refusal(format!("the {what} is empty"))) } else { Ok(text) }
}

fn web_address(text: &str) -> Result<String> {
    let url = url::Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.filter(|_| text.len() <= 2048)
        .map(String::from)
        .ok_or_else(|| refusal("the url is not an http or https address"))
}
