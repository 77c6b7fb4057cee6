//! What an agent can report, and the rules that a report must meet. Both routes end up here.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::base::error::{Code, Result};
use crate::base::schema::Schema;
use crate::base::secrets::Secrets;
use crate::base::text::one_line;
use crate::model::{Change, Ending, EventType, Naming, Progress, Step, Update};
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
}

impl Contract {
    /// The update that a report stands for, or why the agent must mend it.
    pub fn check(&self, report: Report, run: &str, secrets: &Secrets) -> Result<Update> {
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
                Ok(Update::new(EventType::RunNamed, &json!(naming), vec![Change::Name(naming)]))
            }
            Report::Progress(Progress { step, note: text }) => {
                match &step {
                    Some(step) => self.check_step(step)?,
                    None => _ = filled("note", text.as_deref().unwrap_or_default())?,
                }
                let progress = Progress { step, note: note(text) };
                Ok(Update::new(
                    EventType::RunProgress,
                    &json!(progress),
                    vec![Change::Progress(progress)],
                ))
            }
            Report::JobDone { status, summary, url, result } => {
                if filled("summary", &summary)?.len() > MAX_SUMMARY_BYTES {
                    return Err(refusal(
                        "the summary is over 256 KiB; put long text in the result or a file",
                    ));
                }
                let url = url
                    .filter(|url| !url.is_empty())
                    .map(|url| web_address(&secrets.hide(&url)))
                    .transpose()?;
                let result = result.map(|result| self.check_result(result)).transpose()?;
                let summary = secrets.hide(&summary).into_owned();
                Ok(ending_update(
                    run,
                    match status {
                        Status::Done => Ending::Done { summary, url, result },
                        Status::Blocked => Ending::Blocker { summary, url, result },
                    },
                ))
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

    fn check_result(&self, result: Value) -> Result<Value> {
        let Some(schema) = &self.result_schema else { return Ok(result) };
        let checked = Schema::compile(schema)?.check(&result);
        checked
            .map(|()| result)
            .map_err(|error| refusal(format!("the result does not fit its schema: {error}")))
    }
}

pub fn ending_update(run: &str, ending: Ending) -> Update {
    let payload = json!({"run_id": run, "cause": <&str>::from(&ending)});
    Update::new(EventType::RunEnding, &payload, vec![Change::RunEnding { run: run.into(), ending }])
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
