//! The one way that a run finishes, whoever finishes it.

use std::os::unix::ffi::OsStrExt;

use jiff::Timestamp;
use serde_json::json;

use super::folder::RunFolder;
use super::report::ending_update;
use super::{channel, linux, log, outputs};
use crate::error::Result;
use crate::model::{
    Artifact, Change, Ending, EventType, Exit, Outcome, Part, Settled, TaskKey, Update,
};
use crate::private;
use crate::store::{Store, Survives};
use crate::text::one_line;

/// Stores why a run ends, unless it already has an ending.
pub fn end(store: &Store, task: TaskKey, run: &str, ending: Ending) -> Result<()> {
    store.apply(task, &ending_update(run, ending), Survives::Kill).map(drop)
}

/// Stores a run's outcome, artifacts and last output in one transaction. Its processes are gone.
pub fn settle(store: &Store, run: &str, exit: Exit, warnings: &[String]) -> Result<()> {
    let Some(live) = store.live_run(run)? else { return Ok(()) };
    let folder = RunFolder::of(store, run);
    let ending = live.ending.unwrap_or_else(|| Ending::Lost(cause_of_loss(&folder)));
    let (outcome, state) = ending.outcome();
    let summary = ending.summary();

    let outputs = outputs::collect(store, &folder.output());
    let mut changes = vec![Change::Status { state, summary: Some(summary.clone()) }];
    if let Ending::Done { url, result, .. } | Ending::Blocker { url, result, .. } = &ending {
        changes.extend(url.clone().map(Change::Url));
        changes.extend(result.as_ref().map(|result| {
            let part = Part { media_type: Some("application/json".into()), ..Part::data(result) };
            Change::Artifact(Artifact::single(Artifact::RESULT, part))
        }));
    }
    changes.extend(outputs.artifacts.into_iter().map(Change::Artifact));

    let mut settled = Settled {
        outcome,
        cause: <&str>::from(&ending).into(),
        reason: (outcome != Outcome::Completed).then(|| one_line(&summary, 1000)),
        ended_at: Timestamp::now(),
        exit,
        warnings: [warnings, &outputs.warnings].concat(),
        tail: None,
    };
    let mut payload = json!(settled);
    (payload["run_id"], payload["state"]) = (run.into(), json!(state));
    settled.tail = Some(log::tail(&folder.terminal_log()));
    changes.push(Change::RunSettled { run: run.into(), settled });
    store.apply(
        live.task,
        &Update::new(EventType::RunSettled, &payload, changes),
        Survives::PowerLoss,
    )?;

    // What is left over here is harmless, and the run has settled either way.
    let _ = std::fs::remove_file(folder.stop());
    let _ = std::fs::remove_dir_all(folder.channel());
    if outputs.all_taken {
        let _ = std::fs::remove_dir_all(folder.output());
    }
    Ok(())
}

/// Settles every run whose supervisor is gone. A report that it had acknowledged still counts.
pub fn recover(store: &Store) -> Result<()> {
    for run in store.live_run_ids()? {
        let folder = RunFolder::of(store, &run);
        if folder.is_supervised() {
            continue;
        }
        private::create_dir(folder.path())?;
        let _turn = private::lock_dir(folder.path())?;
        if store.live_run(&run)?.is_some() {
            let channel = folder.channel();
            linux::kill_marked(
                &[channel::VARIABLE.as_bytes(), b"=", channel.as_os_str().as_bytes()].concat(),
            );
            settle(store, &run, Exit::default(), &[])?;
        }
    }
    Ok(())
}

fn cause_of_loss(folder: &RunFolder) -> String {
    match one_line(&log::tail(&folder.supervisor_log()), 500) {
        said if said.is_empty() => "its supervisor was killed, or the machine stopped".into(),
        said => format!("its supervisor failed: {said}"),
    }
}
