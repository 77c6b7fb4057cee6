//! How an agent is given its brief and seen through to its ending.

use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::command::AgentCommand;
use super::context::RunContext;
use super::executor::{Executor, Program};
use super::reports::Reports;
use super::sandbox::Sandbox;
use crate::agent::{self, AgentHome};
use crate::base::error::{Error, Result};
use crate::base::logging::OrLog;
use crate::model::{Ending, Recipe};

const LOGIN_SYNC: Duration = Duration::from_secs(1);

pub enum AgentEnd {
    /// The run has its ending: the agent's last report, or the user's cancel.
    Stored,
    /// The run is to get this one.
    Unreported(Ending),
}

/// One way of talking to an agent. What comes before and after is the same for every way.
pub trait Driver<'a>: Sized {
    /// Starts the agent's program in `sandbox`.
    fn start(
        run: &'a RunContext<'a>,
        executor: &mut Executor,
        sandbox: &mut Sandbox,
        home: &AgentHome,
    ) -> Result<Self>;

    /// Returns when the agent is through.
    async fn drive(
        self,
        executor: &mut Executor<'_>,
        reports: Reports<'_>,
        home: &mut AgentHome,
        deadline: Instant,
    ) -> Result<AgentEnd>;
}

/// For a program that reads its brief on standard input, prints to a terminal, and exits.
pub struct CommandDriver<'a> {
    run: &'a RunContext<'a>,
}

impl<'a> Driver<'a> for CommandDriver<'a> {
    fn start(
        run: &'a RunContext<'a>,
        executor: &mut Executor,
        sandbox: &mut Sandbox,
        home: &AgentHome,
    ) -> Result<Self> {
        let AgentCommand { argv, env } = AgentCommand::prepare(run, &run.task()?.details, home)?;
        let dir = sandbox.root().join(run.launch.workdir.as_deref().unwrap_or_default());
        let brief = run.folder.brief();
        let program =
            Program { argv: &argv, dir: &dir, env: &env, stdin: Some(&brief), hosts: &[] };
        executor
            .start(sandbox, program)
            .map_err(|error| suggest_install(error, &run.spec.recipe))?;
        Ok(Self { run })
    }

    async fn drive(
        self,
        executor: &mut Executor<'_>,
        mut reports: Reports<'_>,
        home: &mut AgentHome,
        mut deadline: Instant,
    ) -> Result<AgentEnd> {
        let mut next_sync = Instant::now() + LOGIN_SYNC;
        loop {
            tokio::select! {
                biased;
                end = executor.wait(deadline) => {
                    if reports.has_ended {
                        return Ok(AgentEnd::Stored);
                    }
                    return Ok(AgentEnd::Unreported(end.ending(self.run, Ending::NoReport)));
                }
                received = reports.receive() => {
                    let had_ended = reports.has_ended;
                    reports.answer(received?, &executor.secrets);
                    if reports.has_ended && !had_ended {
                        deadline = Instant::now() + self.run.spec.recipe.linger;
                    }
                }
                () = sleep_until(next_sync), if home.has_login() => {
                    // The agent has the copy from before, which may well still work.
                    if let Some(synced) = self.run.unless_cancelled(home.sync_logins(true)).await {
                        synced.or_log("keep the agent's login current");
                    }
                    next_sync = Instant::now() + LOGIN_SYNC;
                }
            }
        }
    }
}

fn suggest_install(error: Error, recipe: &Recipe) -> Error {
    match &recipe.install {
        Some(how) if agent::locate(recipe).is_none() => {
            error.hint(format!("install it with `{how}`"))
        }
        _ => error,
    }
}
