//! The one small process that a submitting command leaves behind for its queued tasks.

use std::collections::HashSet;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use crate::app::Errand;
use crate::base::error::Result;
use crate::config::Config;
use crate::model::{Ending, Settings, TaskKey};
use crate::run::{Lifeline, queue};
use crate::tasks::Waiting;

/// How often a remote task that others wait for is asked about, once it has paused or failed to answer.
const REMOTE_PAUSE: Duration = Duration::from_secs(5);

/// Starts each of `waiter`'s runs when its turn comes, and exits when none is left.
pub async fn wait_for_turns(waiter: &str, settings: &Settings) -> Result<()> {
    // The config is needed only to reach remote agents, so a broken one does not strand the queue.
    let errand = Errand::with_config(
        settings.home.clone(),
        Config::load(&settings.home.config_file()).unwrap_or_default(),
    );
    let (store, mut changes) = (errand.store()?, errand.changes());
    let awaited: HashSet<_> = store.awaited_tasks(waiter)?.into_iter().collect();
    let mut remote: FuturesUnordered<_> =
        awaited.into_iter().map(|task| keep_current(&errand, task)).collect();
    while store.has_queued_runs(waiter)? {
        let stranded = store.stranded_runs(waiter)?;
        for (run, id, state) in &stranded {
            queue::settle_unstarted(
                store,
                run,
                Ending::Skipped(format!("it waited for task {id}, which ended as {state}")),
            )?;
        }
        queue::admit(store, waiter, settings)?;
        if stranded.is_empty() && store.has_queued_runs(waiter)? {
            tokio::select! {
                changed = changes.next() => changed?,
                Some(followed) = remote.next() => followed?,
            }
        }
    }
    let _ = std::fs::remove_file(Lifeline::of_waiter(store, waiter).path());
    Ok(())
}

/// Nothing else may be asking a remote task's agent about it.
async fn keep_current(errand: &Errand, task: TaskKey) -> Result<()> {
    while errand.store()?.task(task).is_ok_and(|task| task.is_remote() && !task.state.is_terminal())
    {
        let _ = errand.wait(&[task], false, Waiting::default()).await;
        tokio::time::sleep(REMOTE_PAUSE).await;
    }
    Ok(())
}
