//! What the host does once the agent is gone: keep the work, check it, and deliver it.
//!
//! Each step can be repeated after a crash without doing anything twice.

use std::time::Duration;

use super::check::Check;
use super::context::RunContext;
use super::executor::Executor;
use super::saving;
use super::settle::Settlement;
use crate::base::cancel;
use crate::base::error::{Code, Error, Result};
use crate::base::logging::OrLog;
use crate::base::secrets::Secrets;
use crate::disk::files;
use crate::model::{Authority, Change, Ending, RunPhase, RunTrigger, Snapshot, WorkChange};
use crate::store::Survives;
use crate::workspace::{Delivery, Found, Workspace, usual};

/// How long a cancel waits for the work to be saved. The user's git filters may never end.
const SAVE_PATIENCE: Duration = Duration::from_secs(5);

/// Who finishes a run.
pub enum Finisher<'a, 'run> {
    /// With the agent's workspace, if it came to have one.
    Supervisor(&'a mut Executor<'run>, Option<Box<Workspace>>),
    /// It runs nothing of the project's, and so no check.
    Recovery,
}

pub async fn finish(run: &RunContext<'_>, finisher: Finisher<'_, '_>) -> Result<Settlement> {
    let (executor, workspace) = match finisher {
        Finisher::Supervisor(executor, workspace) => {
            (Some(executor), workspace.map(|boxed| *boxed))
        }
        Finisher::Recovery => (None, None),
    };
    let secrets = executor.as_ref().map(|executor| executor.secrets.clone());
    let phase = run.phase()?;
    let done = match phase.ending() {
        Some(Ending::Done(report)) => Some(report),
        _ => None,
    };
    let start = workspace.as_ref().map(|workspace| workspace.snapshot().clone());
    let summary = done.as_ref().map(|report| report.summary.as_str());
    let patience = async {
        cancel::until(&|| run.is_cancelled()).await;
        tokio::time::sleep(SAVE_PATIENCE).await;
    };
    let saved = tokio::select! {
        saved = put_away(run, workspace, summary, secrets.as_ref()) => saved,
        () = patience => {
            Err(Code::Interrupted.error("it was cancelled while git was slow to save it"))
        }
    };
    let found = match saved {
        Ok(found) => found,
        Err(error) => return Ok(Settlement { secrets, ..unsaved(run, done.is_some(), &error) }),
    };

    let mut settlement = Settlement { secrets: secrets.clone(), ..Settlement::default() };
    // A run that was lost while it delivered has passed already.
    if done.is_some() && !matches!(phase, RunPhase::Delivering { .. }) {
        settlement.ruling = match &found {
            Some(found) => judge(run, found, start, executor, &mut settlement).await?,
            None => Some(Ending::Lost("its supervisor died before its work was checked".into())),
        };
    }
    let task = run.task()?;
    let delivery = async {
        let has_passed = done.is_some() && settlement.ruling.is_none();
        if has_passed { deliver(run, &mut settlement).await } else { Ok(()) }
    };
    // Git writes the patch while the delivery goes on.
    let (delivered, patch) =
        tokio::join!(delivery, saving::write_patch(run.store, &task, secrets.as_ref()));
    delivered?;
    match patch {
        Ok(patch) => settlement.patch = patch,
        Err(error) => settlement.warnings.push(error.to_string()),
    }
    if let Some(Ending::Held(why)) = &mut settlement.ruling
        && let Some(name) = &task.work().saved_ref
    {
        *why += &format!("; its work is kept on {name}");
    }
    Ok(settlement)
}

fn unsaved(run: &RunContext, is_done: bool, error: &Error) -> Settlement {
    let why = format!(
        "its work could not be saved, and is only in {} until `errand task apply` tries again: {error}",
        run.task_folder.unsaved_work().display()
    );
    Settlement {
        ruling: is_done.then(|| Ending::Held(why.clone())),
        warnings: vec![why],
        work: vec![WorkChange::SaveFailed],
        ..Settlement::default()
    }
}

/// Saves the work and gives the checkout back. Returns `None` if there was nothing that could hold work.
async fn put_away(
    run: &RunContext<'_>,
    workspace: Option<Workspace>,
    summary: Option<&str>,
    secrets: Option<&Secrets>,
) -> Result<Option<Found>> {
    let folder = &run.task_folder;
    if run.launch.authority == Authority::Research || !folder.may_hold_work() {
        if let Some(workspace) = workspace {
            // A failure here costs only a spare checkout.
            let is_in_use = folder.workspace().is_in_use();
            let given_back = workspace.changes().and_then(|changes| {
                if is_in_use { workspace.park(changes) } else { workspace.discard(changes) }
            });
            given_back.or_log("give the checkout back");
        }
        return Ok((run.launch.authority == Authority::Research).then(Found::default));
    }
    let task = run.task()?;
    let workspace = match workspace {
        Some(workspace) => Some(workspace),
        None => folder.reopen(&run.workspace_project()?, task.work()).await?,
    };
    let Some(workspace) = workspace else { return Ok(None) };
    saving::save(run.store, &task, &run.launch, workspace, summary, secrets).await.map(Some)
}

/// Returns what overrules the agent's "done", if anything does.
async fn judge(
    run: &RunContext<'_>,
    found: &Found,
    start: Option<Snapshot>,
    executor: Option<&mut Executor<'_>>,
    settlement: &mut Settlement,
) -> Result<Option<Ending>> {
    if let Some(operation) = found.unfinished {
        return Ok(Some(Ending::Unfinished(operation.into())));
    } else if found.result.is_none() && found.has_stray_work {
        let refs = files::list(&found.kept_refs);
        return Ok(Some(Ending::Held(format!(
            "none of its work is where it could be delivered, and all is kept on {refs}"
        ))));
    }
    if let Some(script) = run.launch.check_script() {
        let Some(executor) = executor else {
            return Ok(Some(Ending::Lost(
                "its supervisor died before the check had passed".into(),
            )));
        };
        let base = run.task()?.work().base_commit.clone();
        let is_research = run.launch.authority == Authority::Research;
        let snapshot = start.map(|start| match found.result.clone().or(base) {
            Some(commit) if !is_research => Snapshot { commit, ..start },
            _ => start,
        });
        let passed = WorkChange::Checked {
            command: executor.secrets.hide(&script.command).into(),
            commit: snapshot.as_ref().map(|snapshot| snapshot.commit.clone()),
        };
        let check = Check { run, script, snapshot, found };
        match run.unless_cancelled(check.run(executor)).await {
            Some(Ok(None)) => settlement.work.push(passed),
            Some(Ok(ruling)) => return Ok(ruling),
            Some(Err(error)) => {
                return Ok(Some(Ending::StartFailed(format!("the check: {error}"))));
            }
            None => return Ok(Some(Ending::Cancelled)),
        }
    }
    if run.launch.authority > Authority::Research {
        settlement.warnings.extend(about_ignored_files(run, found));
    }
    let why = "its changes were held back, because it left or rewrote the commit that it started \
               from, and its result undoes part of that commit";
    Ok(found.undoes_the_start.then(|| Ending::Held(why.into())))
}

/// A warning if the agent changed nothing, or wrote files that are not delivered since git ignores them.
fn about_ignored_files(run: &RunContext, found: &Found) -> Option<String> {
    let has_work = found.result.is_some() || !found.kept_refs.is_empty();
    let mut kept = found.worth_keeping.clone();
    // Beside real work, a build's outputs are no news.
    kept.retain(|path| !has_work || !usual::is_output(path));
    if !kept.is_empty() {
        let place = run.task_folder.ignored_files();
        let paths = files::list(&kept);
        Some(format!(
            "the agent wrote files that git ignores, which are not delivered but kept in {}: {paths}",
            place.display()
        ))
    } else if has_work {
        None
    } else if found.left_out.is_empty() {
        Some("the agent changed nothing in the project".into())
    } else {
        Some(format!(
            "the agent changed only packages and build outputs: {}",
            files::list(&found.left_out)
        ))
    }
}

/// Adds to `settlement` what was done, and a ruling if the work could not be delivered.
async fn deliver(run: &RunContext<'_>, settlement: &mut Settlement) -> Result<()> {
    let Some(saved) = run.task()?.work().to_deliver(run.launch.authority) else { return Ok(()) };
    // That the check passed is stored first, for a recovery. One that finds it stored is refused this.
    let passed: Vec<_> = settlement.work.drain(..).map(Change::Work).collect();
    run.advance(Survives::PowerLoss, RunTrigger::Deliver, &passed)?;
    let task = run.task()?;
    let delivery = Delivery {
        launch: &run.launch,
        task_id: &run.task_id,
        work: task.work(),
        saved: &saved,
        folder: &run.task_folder.workspace(),
        store: run.store.dir(),
        marks_conflicts: false,
        is_cancelled: &|| run.is_cancelled(),
    };
    let Err(error) = delivery.deliver_unless_risky(&mut settlement.work).await else {
        return Ok(());
    };
    if error.code != Code::Interrupted {
        settlement.ruling = Some(Ending::Held(error.with_its_hint()));
        return Ok(());
    }
    settlement.ruling = Some(Ending::Cancelled);
    if settlement.work.iter().any(|change| matches!(change, WorkChange::Branched { .. })) {
        settlement
            .warnings
            .push("its push was stopped, and may have reached the remote all the same".into());
    }
    Ok(())
}
