//! The process that owns one run, from its launch to its settlement.

use std::fs::File;
use std::path::Path;
use std::pin::pin;

use serde_json::json;
use tokio::io::AsyncReadExt;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, sleep};

use super::channel::{self, Delivery, Inbox};
use super::command::AgentCommand;
use super::folder::RunFolder;
use super::reaper::Reaper;
use super::report::{Contract, Report, refusal};
use super::settle;
use super::terminal::Terminal;
use crate::error::{Code, IoContext, Result};
use crate::model::{Change, Ending, EventType, Launch, State, Update};
use crate::secrets::Secrets;
use crate::store::{LiveRun, Store, Survives};
use crate::{fifo, private};

/// An agent in a loop must not fill the journal. An ending is always taken.
const MAX_REPORTS: u32 = 10_000;

pub async fn supervise(store_dir: &Path, run: &str) -> Result<()> {
    let store = Store::open(store_dir)?;
    let Some(run) = store.live_run(run)? else { return Ok(()) };
    let launch =
        store.launch(run.task)?.ok_or_else(|| Code::Internal.error("the task has no launch"))?;
    let contract = Contract {
        title: launch.title.clone(),
        steps: launch.steps.clone(),
        result_schema: launch.result_schema.clone(),
    };
    let mut supervisor = Supervisor {
        folder: RunFolder::of(&store, &run.id),
        secrets: Secrets::from_environment(),
        reaper: Reaper::new()?,
        terminal: None,
        reports: 0,
        store,
        run,
        contract,
    };
    // Whatever goes wrong above this line started nothing; below it, clean-up always runs.
    let ending =
        supervisor.attend(launch).await.unwrap_or_else(|error| Some(Ending::Lost(error.message)));
    supervisor.finish(ending).await
}

struct Supervisor {
    store: Store,
    run: LiveRun,
    folder: RunFolder,
    contract: Contract,
    secrets: Secrets,
    reaper: Reaper,
    terminal: Option<Terminal>,
    reports: u32,
}

impl Supervisor {
    /// Returns when the run is over, with its ending unless one is already stored.
    async fn attend(&mut self, launch: Launch) -> Result<Option<Ending>> {
        let mut terminate = signal(SignalKind::terminate()).cannot("handle signals")?;
        // Listening comes first: a cancel either stops the launch or finds someone to wake.
        let mut stop = fifo::listen(&self.folder.stop())?;
        private::create_dir(&self.folder.channel())?;
        let mut inbox = Inbox::create(&self.folder.channel(), &self.contract)?;
        if !self.record_launch()? {
            return Ok(None);
        }
        let mut deadline = pin!(sleep(launch.timeout));
        let timeout = launch.timeout;
        if let Err(error) = self.start_agent(launch) {
            let install =
                self.run.recipe.install.as_ref().map(|how| format!("; install it with `{how}`"));
            return Ok(Some(Ending::StartFailed(error.message + &install.unwrap_or_default())));
        }
        let mut reported = false;
        loop {
            tokio::select! {
                biased;
                _ = stop.read_u8() => return Ok(None),
                _ = terminate.recv() => return Ok(Some(Ending::Lost("its supervisor was told to stop".into()))),
                () = &mut deadline => return Ok((!reported).then_some(Ending::TimedOut(timeout))),
                exit = self.reaper.agent_exit() => return Ok((!reported).then_some(Ending::NoReport(exit))),
                delivery = inbox.receive() => {
                    let Delivery { id, report } = delivery?;
                    let ends = matches!(report, Ok(Report::JobDone { .. }));
                    let outcome = if reported { Err(channel::ended()) } else { report.and_then(|r| self.record(r)) };
                    if ends && outcome.is_ok() {
                        reported = true;
                        deadline.as_mut().reset(Instant::now() + self.run.recipe.linger);
                    }
                    inbox.reply(id, outcome);
                }
            }
        }
    }

    /// Returns false if the run was cancelled first.
    fn record_launch(&self) -> Result<bool> {
        let (run, supervisor_pid) = (self.run.id.clone(), std::process::id());
        let payload = json!({"run_id": run, "supervisor_pid": supervisor_pid});
        let changes = vec![
            Change::RunStarted { run, supervisor_pid },
            Change::Status { state: State::Working, summary: None },
        ];
        self.store.apply(
            self.run.task,
            &Update::new(EventType::RunLaunched, &payload, changes),
            Survives::Kill,
        )
    }

    fn start_agent(&mut self, launch: Launch) -> Result<()> {
        private::create_dir(&self.folder.output())?;
        private::write(&self.folder.brief(), launch.brief.as_bytes())?;
        let brief = File::open(self.folder.brief()).cannot("open the brief")?;
        let command = AgentCommand::new(&self.run.recipe, &launch, &self.folder)?;
        let terminal = self.terminal.insert(Terminal::open(&self.folder, self.secrets.clone())?);
        self.reaper.watch(terminal.spawn(&command, brief)?);
        Ok(())
    }

    fn record(&mut self, report: Report) -> Result<()> {
        if self.reports == MAX_REPORTS && !matches!(report, Report::JobDone { .. }) {
            return Err(refusal(format!(
                "a run takes {MAX_REPORTS} reports, and then only its ending"
            )));
        }
        let update = self.contract.check(report, &self.run.id, &self.secrets)?;
        let stored = self.store.apply(self.run.task, &update, Survives::PowerLoss)?;
        self.reports += 1;
        if stored { Ok(()) } else { Err(channel::ended()) }
    }

    async fn finish(mut self, ending: Option<Ending>) -> Result<()> {
        let ended = ending
            .map_or(Ok(()), |ending| settle::end(&self.store, self.run.task, &self.run.id, ending));
        let mut warnings = Vec::new();
        if !self.reaper.end_all().await {
            warnings.push("a process that the agent started could not be killed".into());
        }
        if let Some(terminal) = self.terminal {
            warnings.extend(terminal.close().await.err().map(|error| error.message));
        }
        ended?;
        settle::settle(&self.store, &self.run.id, self.reaper.exit(), &warnings)
    }
}
