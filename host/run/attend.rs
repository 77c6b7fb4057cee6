//! The agent's part of a run: from its start until it has an ending.

use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::channel::{self, Delivery, Inbox};
use super::command::AgentCommand;
use super::job::Job;
use super::report::{Contract, Report, refusal};
use super::site::Site;
use super::stage::{Program, Stage, Stop};
use crate::agent::AgentHome;
use crate::error::Result;
use crate::model::Ending;
use crate::store::Survives;

/// An agent in a loop must not fill the journal. An ending is always taken.
const MAX_REPORTS: u32 = 10_000;
const LOGIN_SYNC: Duration = Duration::from_secs(1);

pub struct Attendant<'a> {
    job: &'a Job<'a>,
    contract: Contract,
    inbox: Inbox,
    reports: u32,
}

impl<'a> Attendant<'a> {
    pub fn new(job: &'a Job<'a>) -> Result<Self> {
        let launch = &job.launch;
        let contract = Contract {
            title: launch.title.clone(),
            steps: launch.steps.clone(),
            result_schema: launch.result_schema.clone(),
        };
        Ok(Self {
            job,
            inbox: Inbox::create(&job.folder.channel(), &contract)?,
            contract,
            reports: 0,
        })
    }

    pub fn start(&self, stage: &mut Stage, site: &mut Site, home: &AgentHome) -> Result<()> {
        let AgentCommand { argv, env } =
            AgentCommand::prepare(self.job, &self.job.details()?, home)?;
        let dir = site.root().join(self.job.launch.workdir.as_deref().unwrap_or_default());
        let brief = self.job.folder.brief();
        stage.start(
            site,
            Program { argv: &argv, dir: &dir, env: &env, stdin: Some(&brief), hosts: &[] },
        )
    }

    /// Returns when the run is over, with its ending unless one is already stored.
    /// After that, a reporter is told at once that it is too late.
    pub async fn attend(
        mut self,
        stage: &mut Stage<'_>,
        home: &mut AgentHome,
        mut deadline: Instant,
    ) -> Result<Option<Ending>> {
        let (mut reported, mut next_sync) = (false, Instant::now() + LOGIN_SYNC);
        loop {
            tokio::select! {
                biased;
                stop = stage.wait(deadline) => return Ok((!reported).then(|| stop.ending(self.job, Ending::NoReport))),
                delivery = self.inbox.receive() => {
                    let Delivery { id, report } = delivery?;
                    let ends = matches!(report, Ok(Report::JobDone { .. }));
                    let outcome = if reported { Err(channel::ended()) } else { report.and_then(|report| self.record(report, stage)) };
                    if ends && outcome.is_ok() {
                        (reported, deadline) = (true, Instant::now() + self.job.spec.recipe.linger);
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

    fn record(&mut self, report: Report, stage: &Stage) -> Result<()> {
        if self.reports == MAX_REPORTS && !matches!(report, Report::JobDone { .. }) {
            return Err(refusal(format!(
                "a run takes {MAX_REPORTS} reports, and then only its ending"
            )));
        }
        let update = self.contract.check(report, &self.job.run, &stage.secrets)?;
        let stored = self.job.store.apply(self.job.task, &update, Survives::PowerLoss)?;
        self.reports += 1;
        if stored { Ok(()) } else { Err(channel::ended()) }
    }
}

impl Stop {
    /// `exited` says what it means that the command ended by itself.
    pub fn ending(self, job: &Job, exited: impl FnOnce(crate::model::Exit) -> Ending) -> Ending {
        match self {
            Self::Exited(exit) => exited(exit),
            Self::TimedOut => Ending::TimedOut(job.launch.options.timeout),
            Self::Cancelled => Ending::Cancelled,
            Self::Terminated => Ending::Lost("its supervisor was told to stop".into()),
        }
    }
}
