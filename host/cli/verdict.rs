//! The exit of a command that followed a task.

use crate::base::error::{Code, Result};
use crate::base::text::{one_line, shell_word};
use crate::model::{State, Task};

/// What a task's state means to a command that followed it.
pub fn verdict(task: &Task) -> Result<()> {
    let id = shell_word(&task.id);
    let why = task.summary().map(|said| format!(": {}", one_line(said, 300))).unwrap_or_default();
    let state = task.state();
    let doing = task.limit_notice().unwrap_or(state.to_string());
    Err(match state {
        State::Completed => return Ok(()),
        State::Failed => {
            let has_output = task.runs.iter().any(|run| run.tail.as_ref().is_some_and(|tail| !tail.is_empty()));
            let command = if has_output { "logs" } else { "get" };
            Code::TaskFailed.error(format!("task {id} failed{why}")).hint(format!("errand task {command} {id}"))
        }
        State::Rejected => Code::TaskFailed.error(format!("task {id} was rejected{why}")),
        State::Cancelled => Code::TaskCancelled.error(format!("task {id} was cancelled")),
        State::InputRequired if task.is_held() => Code::InputRequired
            .error(format!("task {id} needs you{why}"))
            .hint(format!("errand task diff {id}\nerrand task apply {id}")),
        State::InputRequired => Code::InputRequired
            .error(format!("task {id} needs input{why}"))
            .hint(format!("errand task reply {id} TEXT")),
        State::AuthRequired => Code::AuthRequired
            .error(format!("task {id} needs authorisation{why}"))
            .hint(format!("once that is given: errand task reply {id} TEXT")),
        State::Submitted | State::Working | State::Unknown => Code::WaitTimeout
            .error(format!("timed out waiting: task {id} is still {doing}"))
            .hint(format!(
                "it goes on; `errand task wait {id}` waits again, and `errand task cancel {id}` ends it"
            )),
    })
}
