//! The agent's part of a run: from its start until it has an ending.

use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::command::AgentCommand;
use super::context::RunContext;
use super::executor::{CommandEnd, Executor, Program};
use super::sandbox::Sandbox;
use crate::agent::AgentHome;
use crate::base::error::Result;
use crate::model::Ending;
use crate::report::channel::{self, Inbox, Received};
use crate::report::contract::{Contract, Report, refusal};
use crate::store::Survives;

/// An agent in a loop must not fill the journal. An ending is always taken.
const MAX_REPORTS: u32 = 10_000;
const LOGIN_SYNC: Duration = Duration::from_secs(1);

pub struct Attendant<'a> {
    run: &'a RunContext<'a>,
    contract: Contract,
    inbox: Inbox,
    reports: u32,
}

impl<'a> Attendant<'a> {
    pub fn new(run: &'a RunContext<'a>) -> Result<Self> {
        let launch = &run.launch;
        let contract = Contract {
            title: launch.title.clone(),
            steps: launch.steps.clone(),
            result_schema: launch.result_schema.clone(),
        };
        Ok(Self {
            run,
            inbox: Inbox::create(&run.folder.channel(), &contract)?,
            contract,
            reports: 0,
        })
    }

    pub fn start(
        &self,
        executor: &mut Executor,
        sandbox: &mut Sandbox,
        home: &AgentHome,
    ) -> Result<()> {
        let AgentCommand { argv, env } =
            AgentCommand::prepare(self.run, &self.run.details()?, home)?;
        let dir = sandbox.root().join(self.run.launch.workdir.as_deref().unwrap_or_default());
        let brief = self.run.folder.brief();
        executor.start(
            sandbox,
            Program { argv: &argv, dir: &dir, env: &env, stdin: Some(&brief), hosts: &[] },
        )
    }

    /// Returns when the run is over, with its ending unless one is already stored.
    /// After that, a reporter is told at once that it is too late.
    pub async fn attend(
        mut self,
        executor: &mut Executor<'_>,
        home: &mut AgentHome,
        mut deadline: Instant,
    ) -> Result<Option<Ending>> {
        let (mut reported, mut next_sync) = (false, Instant::now() + LOGIN_SYNC);
        loop {
            tokio::select! {
                biased;
                stop = executor.wait(deadline) => return Ok((!reported).then(|| stop.ending(self.run, Ending::NoReport))),
                received = self.inbox.receive() => {
                    let Received { id, report } = received?;
                    let ends = matches!(report, Ok(Report::JobDone { .. }));
                    let outcome = if reported { Err(channel::ended()) } else { report.and_then(|report| self.record(report, executor)) };
                    if ends && outcome.is_ok() {
                        (reported, deadline) = (true, Instant::now() + self.run.spec.recipe.linger);
                    }
                    self.inbox.reply(id, outcome);
                }
                () = sleep_until(next_sync), if home.has_login() => {
                    // The agent has the copy from before, which may well still work.
                    let _ = home.sync_logins(true).await;
                    next_sync = Instant::now() + LOGIN_SYNC;
                }
            }
        }
    }

    fn record(&mut self, report: Report, executor: &Executor) -> Result<()> {
        if self.reports == MAX_REPORTS && !matches!(report, Report::JobDone { .. }) {
            return Err(refusal(format!(
                "a run takes {MAX_REPORTS} reports, and then only its ending"
            )));
        }
        let update = self.contract.check(report, &self.run.id, &executor.secrets)?;
        let stored = self.run.store.apply(self.run.task, &update, Survives::PowerLoss)?;
        self.reports += 1;
        if stored { Ok(()) } else { Err(channel::ended()) }
    }
}

impl CommandEnd {
    /// `exited` says what it means that the command ended by itself.
    pub fn ending(
        self,
        run: &RunContext,
        exited: impl FnOnce(crate::model::Exit) -> Ending,
    ) -> Ending {
        match self {
            Self::Exited(exit) => exited(exit),
            Self::TimedOut => Ending::TimedOut(run.launch.options.timeout),
            Self::Cancelled => Ending::Cancelled,
            Self::Terminated => Ending::Lost("its supervisor was told to stop".into()),
        }
    }
}
