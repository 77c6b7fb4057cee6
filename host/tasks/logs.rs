//! What a task's terminal showed, and the way to type on it.

use std::io::Read;
use std::time::Duration;

use crate::app::Errand;
use crate::base::error::{Code, IoContext, Result};
use crate::model::{Task, TaskKey};
use crate::store::RunFolder;
use crate::terminal::control::Control;
use crate::terminal::log::LogReader;
use crate::terminal::plain::{self, PlainText};

/// A growing file notifies nobody.
pub const LOG_POLL: Duration = Duration::from_millis(30);

impl Errand {
    /// Passes on the output of each of a task's runs in turn: as plain lines, or `raw`.
    /// With `follow`, it returns only when the task is at rest.
    pub async fn read_logs(
        &self,
        key: TaskKey,
        raw: bool,
        follow: bool,
        mut show: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let store = self.store()?;
        check_has_terminal(&store.task(key)?)?;
        let mut buffer = vec![0; 256 * 1024];
        let mut changes = self.changes();
        for index in 0.. {
            let Some(run) = store.task(key)?.runs.get(index).map(|run| run.id.clone()) else {
                break;
            };
            let mut log = LogReader::from_start(RunFolder::of(store, &run).path());
            let mut plain = PlainText::new(store.run_spec(&run)?.recipe.lines);
            loop {
                let is_over = !follow || store.run_phase(&run)?.settled().is_some();
                while let length @ 1.. = log.read(&mut buffer).cannot("read the log")? {
                    if raw {
                        show(&buffer[..length])?
                    } else {
                        show(plain.push(&buffer[..length]).as_bytes())?
                    }
                }
                if is_over {
                    break;
                }
                tokio::time::timeout(LOG_POLL, changes.next()).await.unwrap_or(Ok(()))?;
            }
            show(plain.finish().as_bytes())?;
        }
        Ok(())
    }

    /// The last lines of a task's latest run, as plain text.
    pub fn last_output(&self, task: &Task) -> Result<String> {
        let store = self.store()?;
        let Some(run) = task.runs.last() else {
            return Ok(String::new());
        };
        Ok(plain::tail(
            RunFolder::of(store, &run.id).path(),
            &store.run_spec(&run.id)?.recipe.lines,
        ))
    }

    /// Sends keys or a new size to the terminal of a task's live run, and says if one was listening.
    pub(crate) fn control(&self, task: &Task, control: &Control) -> Result<bool> {
        let store = self.store()?;
        Ok(task.live_run().is_some_and(|run| control.send(RunFolder::of(store, &run.id).path())))
    }
}

pub fn check_has_terminal(task: &Task) -> Result<()> {
    if task.is_remote() {
        return Err(Code::NotApplicable
            .error("this task did not run here, so it has no terminal")
            .hint("`errand task watch TASK` shows what its agent sent"));
    }
    Ok(())
}
