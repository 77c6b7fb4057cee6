//! What the host does once the agent is gone: keep the work, check it, and deliver it.
//!
//! Each step can be repeated after a crash without doing anything twice.

use serde_json::json;
use tokio::time::Instant;

use super::job::Job;
use super::log::LogReader;
use super::plain;
use super::settle::Settlement;
use super::stage::{Stage, Stop};
use super::work::{Checkout, Delivery, Saved};
use crate::error::{Code, Result};
use crate::model::{Authority, Change, Ending, EventType, Exit, Update};
use crate::store::Survives;

/// Without `may_check`, this process stands in for a dead supervisor, and runs nothing of the project's.
pub async fn conclude(job: &Job<'_>, stage: &mut Stage<'_>, may_check: bool) -> Result<Settlement> {
    let live = job
        .store
        .live_run(&job.run)?
        .ok_or_else(|| Code::Internal.error("the run was settled by another"))?;
    let is_done = matches!(live.ending, Some(Ending::Done { .. }));
    let (mut settlement, mut saved) = (Settlement::default(), None);

    let checkout = Checkout::of(job).await.map_err(|error| error.about("the project"));
    let env = checkout
        .as_ref()
        .ok()
        .and_then(Option::as_ref)
        .map(|checkout| checkout.identity.clone())
        .unwrap_or_default();
    if job.launch.authority > Authority::Research {
        let summary = live.ending.as_ref().filter(|_| is_done).map(Ending::summary);
        let keep = async {
            match checkout?.filter(Checkout::is_ready) {
                Some(_) if live.is_checked => Ok(Saved::of(&job.details()?.work)),
                Some(checkout) => checkout.save(stage, summary.as_deref()).await,
                None => Ok(None),
            }
        };
        match keep.await {
            Ok(kept) => saved = kept,
            Err(error) => {
                let why = format!(
                    "its work could not be saved, and is only in {}: {error}",
                    job.task_folder.checkout().display()
                );
                settlement.facts["unsaved"] = true.into();
                settlement.ruling = is_done.then(|| Ending::Held(why.clone()));
                stage.warnings.push(why);
            }
        }
    }

    if is_done && settlement.ruling.is_none() && !live.is_checked {
        settlement.ruling = check(job, stage, &env, may_check).await;
    }
    if let Some(saved) = &saved {
        settlement.facts = saved.facts(&job.task_id);
        if is_done && settlement.ruling.is_none() {
            let changes = vec![
                Change::RunChecked { run: job.run.clone() },
                Change::Facts(settlement.facts.clone()),
            ];
            let update = Update::new(
                EventType::RunDelivering,
                &json!({"run_id": job.run, "commit": saved.result}),
                changes,
            );
            job.store.apply(job.task, &update, Survives::PowerLoss)?;
            let delivery = Delivery {
                launch: &job.launch,
                task_id: &job.task_id,
                work: &job.details()?.work,
                saved,
            };
            settlement.ruling =
                delivery.deliver_unless_risky(&mut settlement.facts).await.err().map(|error| {
                    Ending::Held(format!(
                        "{error}; its work is kept on {}",
                        Saved::ref_name(&job.task_id)
                    ))
                });
        }
        match saved.patch(job).await {
            Ok(patch) => settlement.patch = Some(patch),
            Err(error) => stage.warnings.push(error.message),
        }
    } else if is_done && settlement.ruling.is_none() && job.launch.authority > Authority::Research {
        settlement.facts = json!({"saved_ref": null, "result_commit": null, "unsaved": null});
        stage.warnings.push("the agent changed nothing".into());
    }
    // Git may have left a credential cache or a maintenance job running.
    stage.finish().await;
    Ok(Settlement { warnings: std::mem::take(&mut stage.warnings), ..settlement })
}

/// Returns what overrules the agent's "done", if anything does.
async fn check(
    job: &Job<'_>,
    stage: &mut Stage<'_>,
    env: &super::policy::Env,
    may_check: bool,
) -> Option<Ending> {
    let script = job.launch.check.as_ref()?;
    if !may_check {
        return Some(Ending::Lost("its supervisor died before the check had passed".into()));
    } else if stage.is_cancelled {
        return Some(Ending::Cancelled);
    }
    let dir =
        if job.has_checkout() { job.task_folder.checkout() } else { job.launch.project.clone() };
    let (output, _) = LogReader::near_end(job.folder.path(), 0);
    let run = async {
        job.note(
            EventType::RunChecking,
            json!({"note": stage.secrets.hide(script)}),
            json!({"progress": {"note": "running the check"}}),
        )?;
        stage
            .run_script("check", script, &dir, env, Instant::now() + job.launch.options.timeout)
            .await
    };
    match run.await {
        Ok(Stop::Exited(Exit { exit_code: Some(0), .. })) => None,
        Ok(stop) => Some(
            stop.ending(job, |exit| Ending::CheckFailed { exit, output: plain::last_of(output) }),
        ),
        Err(error) => Some(Ending::StartFailed(format!("the check: {error}"))),
    }
}
