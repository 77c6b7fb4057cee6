//! Takes the place of a supervisor that died. It ends what is left, keeps the work, and starts no agent.

use jiff::Timestamp;

use super::context::RunContext;
use super::finish::{Finisher, finish};
use super::settle::settle;
use super::short_tmp::ShortTmp;
use crate::agent;
use crate::base::error::Result;
use crate::base::logging::OrLog;
use crate::model::{Ending, RunTrigger, Settled};
use crate::queue;
use crate::store::{RunFolder, Store, Survives};
use crate::sys::process;
use crate::sys::reaper::Reaper;

pub async fn recover(store: &Store, id: &str) -> Result<()> {
    // The supervisor's own children have the mark too, so a push that it began ends here.
    // A mount table shows only the end of the output folder's path.
    process::kill_marked(
        &queue::mark_of(id),
        &RunFolder::in_store("/".as_ref(), id).output().to_string_lossy(),
    );
    ShortTmp::remove_left_over(id);
    let ending = Ending::Lost(RunFolder::of(store, id).lock().cause_of_loss("its supervisor"));
    let run = match RunContext::load(store, id) {
        Ok(run) => run,
        Err(error) => return settle_unreadable(store, id, Ending::Lost(error.to_string())),
    };
    run.end(ending)?;
    for folder in [run.task_folder.workspace(), run.task_folder.check().workspace()] {
        folder.bring_files_back().or_log("move a checkout back");
    }
    agent::clear_home(&run.task_folder.home(), &run.spec.recipe);
    let mut reaper = Reaper::new()?;
    let settlement = finish(&run, Finisher::Recovery).await?;
    reaper.end_all().await;
    settle(&run, settlement)
}

/// Frees the slot of a run whose stored form is damaged. Its files are left as they are, and
/// `on_settled` is not run, since both need what cannot be read.
fn settle_unreadable(store: &Store, id: &str, ending: Ending) -> Result<()> {
    let settled = Settled::new(&ending, Timestamp::now());
    let summary = ending.summary();
    store.write(Survives::PowerLoss, |writer| {
        queue::advance_run(writer, id, RunTrigger::End(ending))?;
        queue::advance_run(writer, id, RunTrigger::Settle { settled, summary, next: None })
            .map(drop)
    })
}
