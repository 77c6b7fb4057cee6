//! How an agent is given its brief and seen through to its ending.

use tokio::time::Instant;

use super::command::AgentCommand;
use super::context::RunContext;
use super::executor::{Executor, Program};
use super::model_access::ModelAccess;
use super::reports::Reports;
use super::sandbox::Sandbox;
use crate::agent::{self, Setup};
use crate::base::error::{Error, Result};
use crate::model::{Ending, HostPattern, Recipe};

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
        setup: &Setup,
        model: &ModelAccess,
    ) -> Result<Self>;

    /// Returns when the agent is through.
    async fn drive(
        self,
        executor: &mut Executor<'_>,
        reports: Reports<'_>,
        model: &mut ModelAccess<'_>,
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
        setup: &Setup,
        model: &ModelAccess,
    ) -> Result<Self> {
        let AgentCommand { argv, env } = AgentCommand::prepare(run, &run.task()?.details, setup)?;
        let urls = run
            .spec
            .recipe
            .mcp_servers
            .values()
            .filter_map(|server| server.url.as_ref()?.parse().ok());
        let servers = urls.filter_map(|url| HostPattern::of_url(&url));
        let own_hosts = &model.hosts.iter().cloned().chain(servers).collect::<Vec<_>>();
        let dir = sandbox.root().join(run.launch.workdir.as_deref().unwrap_or_default());
        let brief = run.folder.brief();
        let program = Program {
            argv: &argv,
            dir: &dir,
            env: &env,
            stdin: Some(&brief),
            hosts: &[],
            own_hosts,
        };
        executor
            .start(sandbox, program)
            .map_err(|error| suggest_install(error, &run.spec.recipe))?;
        Ok(Self { run })
    }

    async fn drive(
        self,
        executor: &mut Executor<'_>,
        mut reports: Reports<'_>,
        model: &mut ModelAccess<'_>,
        mut deadline: Instant,
    ) -> Result<AgentEnd> {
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
                ending = model.ending() => {
                    let ending = ending?;
                    return Ok(if reports.has_ended { AgentEnd::Stored } else { AgentEnd::Unreported(ending) });
                }
            }
        }
    }
}

pub fn suggest_install(error: Error, recipe: &Recipe) -> Error {
    match &recipe.install {
        Some(how) if agent::locate(recipe).is_none() => {
            error.hint(format!("install it with `{how}`"))
        }
        _ => error,
    }
}
