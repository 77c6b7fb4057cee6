//! What the host does once the agent is gone: keep the work, check it, and deliver it.
//!
//! Each step can be repeated after a crash without doing anything twice.

use super::check::Check;
use super::context::RunContext;
use super::executor::Executor;
use super::saving;
use super::settle::Settlement;
use crate::base::error::{Code, Result};
use crate::base::logging::OrLog;
use crate::disk::files;
use crate::model::{Authority, Change, Ending, RunPhase, RunTrigger, Snapshot, WorkChange};
use crate::store::Survives;
use crate::workspace::{Delivery, Found, Workspace, usual};

/// `workspace` is the agent's, if this process opened it. Without `executor`, this process recovers
/// a lost run, and runs nothing of the project's.
pub async fn finish(
    run: &RunContext<'_>,
    workspace: Option<Workspace>,
    executor: Option<&mut Executor<'_>>,
) -> Result<Settlement> {
    let phase = run.phase()?;
    let summary = match phase.ending() {
        Some(Ending::Done(report)) => Some(report.summary),
        _ => None,
    };
    let is_done = summary.is_some();
    let mut settlement = Settlement::default();
    let start = workspace.as_ref().map(|workspace| workspace.snapshot().clone());

    let found = match put_away(run, workspace, summary.as_deref()).await {
        Ok(found) => found,
        Err(error) => {
            let why = format!(
                "its work could not be saved, and is only in {} until `errand task apply` tries again: {error}",
                run.task_folder.unsaved_work().display()
            );
            settlement.work.push(WorkChange::SaveFailed);
            settlement.ruling = is_done.then(|| Ending::Held(why.clone()));
            settlement.warnings.push(why);
            return Ok(settlement);
        }
    };

    if is_done && !matches!(phase, RunPhase::Delivering { .. }) {
        settlement.ruling = match &found {
            Some(found) => judge(run, found, start, executor, &mut settlement).await?,
            None => Some(Ending::Lost("its supervisor died before its work was checked".into())),
        };
    }
    let is_delivered = is_done && settlement.ruling.is_none();
    let delivery =
        async { if is_delivered { deliver(run, &mut settlement.work).await } else { Ok(None) } };
    let task = run.task()?;
    let (undelivered, patch) = tokio::join!(delivery, saving::write_patch(run.store, &task));
    settlement.ruling = settlement.ruling.or(undelivered?);
    if let (Some(Ending::Held(why)), Some(name)) = (&mut settlement.ruling, &task.work().saved_ref)
    {
        *why += &format!("; its work is kept on {name}");
    }
    if is_delivered
        && settlement.ruling == Some(Ending::Cancelled)
        && run.launch.authority == Authority::Push
    {
        settlement
            .warnings
            .push("its push was stopped, and may have reached the remote all the same".into());
    }
    match patch {
        Ok(patch) => settlement.patch = patch,
        Err(error) => settlement.warnings.push(error.to_string()),
    }
    Ok(settlement)
}

/// Saves the work and gives the checkout back. Returns `None` if there was nothing that could hold work.
async fn put_away(
    run: &RunContext<'_>,
    workspace: Option<Workspace>,
    summary: Option<&str>,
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
    saving::save(run.store, &task, &run.launch, workspace, summary).await.map(Some)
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
    let why = "its changes were held back, because it left or rewrote the commit that it started from, and its result undoes part of that commit";
    Ok(found.undoes_the_start.then(|| Ending::Held(why.into())))
}

/// What the user should know about work that there is nothing to deliver of.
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

/// `changes` holds what the check found, and gains what was done. Returns why the work was not
/// delivered, if it was not.
async fn deliver(run: &RunContext<'_>, changes: &mut Vec<WorkChange>) -> Result<Option<Ending>> {
    let Some(saved) = run.task()?.work().saved() else { return Ok(None) };
    let passed: Vec<_> = changes.drain(..).map(Change::Work).collect();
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
    Ok(match delivery.deliver_unless_risky(changes).await {
        Ok(()) => None,
        Err(error) if error.code == Code::Interrupted => Some(Ending::Cancelled),
        Err(error) => Some(Ending::Held(error.with_its_hint())),
    })
}
