use clap::Args;

use crate::app::Errand;
use crate::base::error::{Code, Result};
use crate::cli::args::{CallArgs, keys_of_context};
use crate::cli::follow::{Following, Style};
use crate::cli::output::Output;
use crate::model::{State, TaskKey};

/// Start a finished task again as a new one, or with --context, all that failed
#[derive(Args)]
#[command(after_help = "Example:\n  errand task retry last")]
pub struct Retry {
    /// A task's id, a prefix that only it has, or `last` for this project's newest
    #[arg(value_name = "TASK", required_unless_present = "context")]
    tasks: Vec<String>,
    /// Every failed task of this context that was not retried, in place of TASK
    #[arg(long, value_name = "ID", conflicts_with = "tasks")]
    context: Option<String>,
    /// The agent to use [default: the task's own]
    #[arg(long)]
    agent: Option<String>,
    /// Start it and return at once
    #[arg(long)]
    detach: bool,
    #[command(flatten)]
    call: CallArgs,
}

impl Retry {
    pub async fn run(self, errand: &mut Errand, output: &Output) -> Result<()> {
        let errand = self.call.apply(errand);
        let agent = self.agent.as_deref();
        let keys = match &self.context {
            Some(context) => failed_in(errand, context)?,
            None => {
                self.tasks.iter().map(|name| find(errand, name, agent)).collect::<Result<_>>()?
            }
        };
        let retries = errand.retry(&keys, agent).await?;
        let following = Following::new(errand, output, "task_retry", Style::Result, None)?;
        match retries[..] {
            [task] if self.tasks.len() == 1 => {
                following.follow(errand.follow(task), self.detach).await
            }
            _ => following.follow_all(&retries, self.context.as_deref(), self.detach).await,
        }
    }
}

/// Where two agents have used one id, `agent` also says whose task is meant.
fn find(errand: &Errand, name: &str, agent: Option<&str>) -> Result<TaskKey> {
    match errand.find_task(name, None) {
        Err(error) if error.code == Code::Ambiguous => errand.find_task(name, agent).or(Err(error)),
        found => found,
    }
}

fn failed_in(errand: &Errand, context: &str) -> Result<Vec<TaskKey>> {
    let mut tasks = errand.tasks(&keys_of_context(errand, context, None)?)?;
    tasks.retain(|task| matches!(task.state(), State::Failed | State::Rejected));
    if tasks.is_empty() {
        return Err(Code::NotApplicable.error("no task of that context has failed"));
    }
    Ok(tasks.iter().map(|task| task.key).collect())
}
