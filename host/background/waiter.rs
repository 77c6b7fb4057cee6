//! The process that starts queued runs as their turns come.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use jiff::Timestamp;
use tokio::time::{Instant, sleep, sleep_until};

use crate::app::Errand;
use crate::base::error::{Code, Result};
use crate::base::logging::OrLog;
use crate::disk::private;
use crate::model::{Ending, Pause, RunPhase, RunTrigger, Settings, TaskKey, TaskPhase};
use crate::queue::{self, Inbox};
use crate::run;
use crate::store::{Store, Survives, WaiterFolder, Writer};
use crate::tasks::Waiting;

/// How often a remote task that others wait for is asked about, once it has paused or failed to answer.
const REMOTE_PAUSE: Duration = Duration::from_secs(5);
/// If it gave up, its runs would be lost. A full disk or a busy store may well pass.
const PAUSE_AFTER_FAULT: Duration = Duration::from_secs(2);

/// A timer stands still while the machine sleeps, and a usage limit does not.
const CLOCK_CHECK: Duration = Duration::from_secs(60);

struct Waiter<'a> {
    id: &'a str,
    store: &'a Store,
    settings: Settings,
    inbox: Inbox,
    /// When to look again at each run that is backing off, by a clock that cannot be set.
    back_offs: HashMap<String, Instant>,
}

/// Returns when the waiter `id` has no run left.
pub async fn wait_for_turns(store: Store, id: &str) -> Result<()> {
    let Some(first_run) = any_run_or_leave(&store, id)? else { return Ok(()) };
    let settings = store.run_spec(&first_run)?.settings;
    drop(store);
    let errand = Errand::open_for_queued_work(settings.home.clone());
    let store = errand.store()?;
    let mut changes = errand.changes();
    let awaited = store.awaited_remote_tasks(id)?.into_iter();
    let mut remote: FuturesUnordered<_> = awaited.map(|task| keep_current(&errand, task)).collect();
    let inbox = Inbox::from_standard_input()?;
    let mut waiter = Waiter { id, store, settings, inbox, back_offs: HashMap::new() };
    loop {
        let outcome = match waiter.take_turn() {
            Ok(false) => return Ok(()),
            Ok(true) => tokio::select! {
                changed = changes.next() => changed,
                Some(followed) = remote.next() => followed,
                () = waiter.next_back_off() => Ok(()),
            },
            Err(error) => Err(error),
        };
        if let Err(error) = outcome {
            // Somebody has removed the store.
            if !WaiterFolder::of(store, id).path().exists() {
                return Err(error);
            }
            tracing::warn!("the queue is held up: {error}");
            sleep(PAUSE_AFTER_FAULT).await;
        }
    }
}

/// A command adds runs only within a transaction, so none is added after this has found none.
fn any_run_or_leave(store: &Store, waiter: &str) -> Result<Option<String>> {
    store.write(Survives::Kill, |_| {
        let run = store.any_run_of_waiter(waiter)?;
        if run.is_none() {
            private::remove_tree(WaiterFolder::of(store, waiter).path())?;
        }
        Ok(run)
    })
}

impl Waiter<'_> {
    /// Does all that can be done now. Returns whether any run is left.
    fn take_turn(&mut self) -> Result<bool> {
        self.inbox.read()?;
        while self.skip_stranded()? {}
        self.end_back_offs()?;
        self.admit()?;
        Ok(self.store.any_run_of_waiter(self.id)?.is_some()
            || any_run_or_leave(self.store, self.id)?.is_some())
    }

    /// Returns whether there was any, since each may strand another.
    fn skip_stranded(&mut self) -> Result<bool> {
        let stranded = self.store.stranded_runs(self.id)?;
        for one in &stranded {
            let why = format!(
                "it waited for task {}, which ended as {}",
                one.awaited_id, one.awaited_state
            );
            let trigger = RunTrigger::Abandon(Ending::Skipped(why));
            if let Some(phase) = self.advance(Survives::PowerLoss, &one.run, trigger)? {
                let environment = self.inbox.take_environment(&one.run)?;
                run::after_settlement(self.store, &one.run, &phase, environment.as_deref());
            }
        }
        Ok(!stranded.is_empty())
    }

    fn end_back_offs(&mut self) -> Result<()> {
        let mut left = HashMap::new();
        for (run, phase) in self.store.runs_backing_off(self.id)? {
            let RunPhase::BackingOff { pause, .. } = phase else { continue };
            let due = match pause {
                Pause::For(delay) => {
                    self.back_offs.get(&run).copied().unwrap_or(Instant::now() + delay)
                }
                Pause::UntilReset(time) => {
                    let left =
                        Timestamp::now().duration_until(time).try_into().unwrap_or(Duration::ZERO);
                    Instant::now() + left.min(CLOCK_CHECK)
                }
            };
            if due <= Instant::now() {
                self.advance(Survives::Kill, &run, RunTrigger::EndBackOff)?;
            } else {
                left.insert(run, due);
            }
        }
        self.back_offs = left;
        Ok(())
    }

    async fn next_back_off(&self) {
        match self.back_offs.values().min() {
            Some(due) => sleep_until(*due).await,
            None => std::future::pending().await,
        }
    }

    fn admit(&mut self) -> Result<()> {
        // Most wakes bring nothing, and a look costs the other processes less than a transaction.
        if self.store.runs_to_admit(self.id, self.settings.max_parallel)?.is_empty() {
            return Ok(());
        }
        let admit = |writer: &mut Writer| queue::admit(writer, self.id, &self.settings);
        for admitted in self.store.write(Survives::Kill, admit)? {
            let environment = self.inbox.take_environment(&admitted.run)?;
            admitted.start(self.store, environment.as_deref());
        }
        Ok(())
    }

    fn advance(
        &self,
        survives: Survives,
        run: &str,
        trigger: RunTrigger,
    ) -> Result<Option<TaskPhase>> {
        self.store.write(survives, |writer| queue::advance_run(writer, run, trigger))
    }
}

/// Follows a remote task that a run waits for, in case no command does.
async fn keep_current(errand: &Errand, task: TaskKey) -> Result<()> {
    loop {
        match errand.store()?.state(task) {
            Ok(state) if state.is_terminal() => return Ok(()),
            Err(error) if error.code == Code::NotFound => return Ok(()),
            _ => {}
        }
        errand.wait(&[task], Waiting::default()).await.or_log("follow an awaited task");
        sleep(REMOTE_PAUSE).await;
    }
}

/// Fails the runs of a waiter that died. Their environment went with it.
pub fn recover_queue(store: &Store, waiter: &str) -> Result<()> {
    let folder = WaiterFolder::of(store, waiter);
    let cause = folder.lock().cause_of_loss("the process that was to start it");
    let ending = Ending::Lost(format!("{cause}; `errand task retry` starts it again"));
    let abandoned = store.write(Survives::PowerLoss, |writer| {
        let mut abandoned = Vec::new();
        for run in store.runs_of_waiter(waiter)? {
            if let Some(phase) =
                queue::advance_run(writer, &run, RunTrigger::Abandon(ending.clone()))?
            {
                abandoned.push((run, phase));
            }
        }
        Ok(abandoned)
    })?;
    for (run, phase) in abandoned {
        run::after_settlement(store, &run, &phase, None);
    }
    private::remove_tree(folder.path())
}
