use clap::Subcommand;
use serde_json::json;

use crate::base::error::Result;
use crate::cli::output::Output;
use crate::model::{Naming, Progress};
use crate::report::channel::Reporter;
use crate::report::contract::{self, Status};
use crate::report::mcp;
use crate::submit::PayloadInput;

#[derive(Subcommand)]
pub enum Report {
    /// Give the task a title
    #[command(after_help = "Example:\n  errand report name \"Review the login change\"")]
    Name {
        #[arg(allow_hyphen_values = true)]
        title: String,
    },
    /// Say which of the task's steps you are beginning
    #[command(after_help = "Example:\n  errand report progress inspect \"3 of 8 files\"")]
    Progress {
        step: String,
        #[arg(allow_hyphen_values = true)]
        note: Option<String>,
    },
    /// Say what you are doing, without naming a step
    #[command(after_help = "Example:\n  errand report note \"Reading the parser\"")]
    Note {
        #[arg(allow_hyphen_values = true)]
        text: String,
    },
    /// End the task as done
    #[command(
        after_help = "Example:\n  errand report done \"Ready to merge\" --result '{\"findings\":[]}'"
    )]
    Done {
        #[arg(allow_hyphen_values = true)]
        summary: String,
        /// Data that fits the definition's result schema
        #[arg(long, value_name = "JSON|@FILE")]
        result: Option<String>,
        /// The address of something that you made
        #[arg(long)]
        url: Option<String>,
    },
    /// End the run because you need something from the user
    #[command(after_help = "Example:\n  errand report blocked \"Which database is the real one?\"")]
    Blocked {
        #[arg(allow_hyphen_values = true)]
        why: String,
    },
    /// Take the same reports as an MCP server on standard input and output
    #[command(
        after_help = "Example, in an agent's MCP settings:\n  {\"command\": \"errand\", \"args\": [\"report\", \"mcp\"]}\nwhich runs:\n  errand report mcp"
    )]
    Mcp,
}

impl Report {
    pub async fn run(self, output: &Output) -> Result<()> {
        use contract::Report as Sent;
        let reporter = Reporter::from_environment()?;
        reporter.send(match self {
            Self::Name { title } => Sent::NameTask(Naming { title, ..Naming::default() }),
            Self::Progress { step, note } => Sent::Progress(Progress { step: Some(step), note }),
            Self::Note { text } => Sent::Progress(Progress { step: None, note: Some(text) }),
            Self::Done { summary, result, url } => {
                let result = result.as_deref().map(PayloadInput::read_json).transpose();
                Sent::JobDone {
                    status: Status::Done,
                    summary,
                    url,
                    result: result.map_err(|e| e.about("--result"))?,
                }
            }
            Self::Blocked { why } => {
                Sent::JobDone { status: Status::Blocked, summary: why, url: None, result: None }
            }
            Self::Mcp => return mcp::serve(reporter).await,
        })?;
        output.result("report", &json!({"recorded": true}), |_| {})
    }
}
