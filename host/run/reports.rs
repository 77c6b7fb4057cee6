//! Takes an agent's reports, and stores each before it is acknowledged.

use super::context::RunContext;
use crate::base::error::Result;
use crate::base::secrets::Secrets;
use crate::model::{Change, EventType, RunTrigger, Trigger};
use crate::report::channel::{self, Inbox, Received};
use crate::report::contract::{Accepted, Contract, Report, refusal};
use crate::store::Survives;

/// An agent in a loop must not fill the journal. An ending is always taken.
const MAX_REPORTS: u32 = 10_000;

/// Once this is dropped, a reporter is told at once that it is too late.
pub struct Reports<'a> {
    run: &'a RunContext<'a>,
    contract: Contract,
    inbox: Inbox,
    count: u32,
    /// The agent's last report is stored as the run's ending.
    pub has_ended: bool,
}

impl<'a> Reports<'a> {
    pub fn open(run: &'a RunContext<'a>) -> Result<Self> {
        let contract = Contract {
            title: run.launch.title.clone(),
            steps: run.launch.steps.clone(),
            result_schema: run.launch.result_schema.clone(),
            may_omit_result: !run.spec.recipe.has_model,
        };
        let inbox = Inbox::create(&run.folder.channel(), &contract)?;
        Ok(Self { run, contract, inbox, count: 0, has_ended: false })
    }

    /// It can be dropped and called again.
    pub async fn receive(&mut self) -> Result<Received> {
        self.inbox.receive().await
    }

    /// Stores a report, or tells its sender why not.
    pub fn answer(&mut self, Received { id, report }: Received, secrets: &Secrets) {
        let outcome = report.and_then(|report| self.store(report, secrets));
        if let Err(error) = &outcome {
            tracing::info!("a report was refused: {error}");
        }
        self.inbox.reply(id, outcome);
    }

    fn store(&mut self, report: Report, secrets: &Secrets) -> Result<()> {
        if self.has_ended {
            return Err(channel::ended());
        } else if self.count == MAX_REPORTS && !matches!(report, Report::JobDone { .. }) {
            return Err(refusal(format!(
                "a run takes {MAX_REPORTS} reports, and then only its ending"
            )));
        }
        let is_stored = match self.contract.check(report, secrets)? {
            Accepted::Name(naming) => self.store_news(EventType::RunNamed, Change::Name(naming))?,
            Accepted::Progress(progress) => {
                self.store_news(EventType::RunProgress, Change::Progress(progress))?
            }
            Accepted::End(ending) => {
                self.has_ended =
                    self.run.advance(Survives::PowerLoss, RunTrigger::End(ending), &[])?;
                self.has_ended
            }
        };
        self.count += 1;
        if is_stored { Ok(()) } else { Err(channel::ended()) }
    }

    fn store_news(&self, event: EventType, change: Change) -> Result<bool> {
        let task = self.run.task_key;
        self.run.store.write(Survives::PowerLoss, |writer| {
            let trigger = Trigger::Run(self.run.id.clone(), RunTrigger::Report);
            let is_in_time = writer.advance(task, trigger, &[])?.is_ok();
            if is_in_time {
                writer.record(task, None, event, vec![change])?;
            }
            Ok(is_in_time)
        })
    }
}
