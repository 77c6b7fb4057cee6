//! The process that owns one run, from its launch to its settlement.

use std::path::Path;

use serde_json::json;
use tokio::time::Instant;

use super::attend::Attendant;
use super::command;
use super::conclude::conclude;
use super::control::Controls;
use super::job::Job;
use super::policy::{Policy, RUN_VARIABLE};
use super::prepare;
use super::reaper::Reaper;
use super::settle::{self, Settlement};
use super::site::Site;
use super::stage::Stage;
use crate::agent::{self, AgentHome};
use crate::error::Result;
use crate::model::{Change, Ending, EventType, State, Update};
use crate::secrets::Secrets;
use crate::store::{Store, Survives};
use crate::workspace::Workspace;
use crate::{files, private};

pub async fn supervise(store_dir: &Path, run: &str) -> Result<()> {
    let store = Store::open(store_dir)?;
    let Some(job) = Job::load(&store, run)? else { return Ok(()) };
    // Listening comes first: a cancel either stops the launch or finds someone to wake.
    let controls = Controls::listen(&job.folder)?;
    let (mut home, mut stage) = match equip(&job, controls).await {
        Ok(equipped) => equipped,
        Err(error) => {
            settle::end(&store, job.task, run, Ending::StartFailed(error.message))?;
            return settle::settle(&job, Settlement::default());
        }
    };
    // Whatever goes wrong from here on, clean-up runs.
    let mut site = None;
    let ending = launch(&job, &mut stage, &mut home, &mut site)
        .await
        .unwrap_or_else(|error| Some(Ending::StartFailed(error.message)));
    let ended = ending.map_or(Ok(()), |ending| settle::end(&store, job.task, run, ending));
    let exit = stage.finish().await;
    stage.warnings.extend(home.sync_logins(false).await.err().map(|error| error.message));
    AgentHome::clear(&job.task_folder.home(), &job.spec.recipe);
    ended?;
    let workspace = site.and_then(Site::into_workspace);
    let disturbed = workspace.as_ref().map(Workspace::disturbed).unwrap_or_default();
    if !disturbed.is_empty() && job.launch.check.is_none() {
        let paths = files::list(&disturbed);
        stage.warnings.push(format!("what the agent built and tested may be wrong, because you changed these lent folders meanwhile: {paths}"));
    }
    let mut settlement = conclude(&job, workspace, Some(&mut stage)).await?;
    // Git may have left a credential cache or a signing agent running.
    stage.finish().await;
    settlement.warnings.splice(..0, stage.warnings);
    settle::settle(&job, Settlement { exit, may_go_on: true, ..settlement })
}

/// Stands in for a supervisor that died. It ends what is left, keeps the work, and starts no agent.
pub async fn stand_in(store_dir: &Path, run: &str) -> Result<()> {
    let store = Store::open(store_dir)?;
    let Some(job) = Job::load(&store, run)? else { return Ok(()) };
    crate::process::kill_marked(&format!("{RUN_VARIABLE}={run}"), &format!("/runs/{run}/output"));
    settle::end(
        &store,
        job.task,
        run,
        Ending::Lost(job.folder.supervisor().cause_of_loss("its supervisor")),
    )?;
    AgentHome::clear(&job.task_folder.home(), &job.spec.recipe);
    let mut reaper = Reaper::new()?;
    let settlement = conclude(&job, None, None).await?;
    reaper.end_all().await;
    settle::settle(&job, settlement)
}

async fn equip<'a>(job: &'a Job<'a>, controls: Controls) -> Result<(AgentHome, Stage<'a>)> {
    for folder in
        [job.folder.channel(), job.folder.output(), job.task_folder.home(), job.task_folder.tmp()]
    {
        private::create_dir(&folder)?;
    }
    let mut home = AgentHome::furnish(
        &job.task_folder.home(),
        &job.spec.recipe,
        &command::placeholders(job, &job.details()?)?,
    )?;
    home.sync_logins(true).await?;
    let mut secrets = Secrets::from_environment();
    home.found.secrets.iter().for_each(|secret| secrets.add(secret));
    let stage = Stage::new(job, controls, Policy::new(job, &home.found.hosts)?, secrets)?;
    Ok((home, stage))
}

/// Returns the run's ending, unless one is already stored.
async fn launch(
    job: &Job<'_>,
    stage: &mut Stage<'_>,
    home: &mut AgentHome,
    site: &mut Option<Site>,
) -> Result<Option<Ending>> {
    let (launch, recipe) = (&job.launch, &job.spec.recipe);
    let (deadline, attendant) = (Instant::now() + launch.options.timeout, Attendant::new(job)?);
    if !record_launch(job, stage).await? {
        return Ok(None);
    }
    let ending = prepare::prepare(job, stage, site, deadline).await?;
    let (None, Some(site)) = (&ending, site) else { return Ok(ending) };

    attendant.start(stage, site, home).map_err(|mut error| {
        let install = recipe.install.as_ref().filter(|_| agent::locate(recipe).is_none());
        error.message.extend(install.map(|how| format!("; install it with `{how}`")));
        error
    })?;
    if stage.policy.is_network_left_open() {
        let why = "this machine cannot limit the network, so it was open; `errand doctor` says why";
        job.note(EventType::RunNetworkOpen, json!({"note": why}), json!({"network": "open"}))?;
        stage.warnings.push(why.into());
    }
    Ok(attendant
        .attend(stage, home, deadline)
        .await
        .unwrap_or_else(|error| Some(Ending::Lost(error.message))))
}

/// Returns false if the run was cancelled first.
async fn record_launch(job: &Job<'_>, stage: &Stage<'_>) -> Result<bool> {
    let (run, supervisor_pid, confined) =
        (job.run.clone(), std::process::id(), stage.policy.is_confined);
    let network =
        if stage.policy.hosts.is_some() { json!(job.launch.network) } else { json!("open") };
    let payload = json!({"run_id": run, "supervisor_pid": supervisor_pid, "confined": confined, "network": network});
    let version = agent::version(&job.spec.recipe).await;
    let changes = vec![
        Change::RunStarted { run, supervisor_pid },
        Change::Status { state: State::Working, summary: None },
        Change::Facts(
            json!({"authority_enforced": confined, "network": network, "agent_version": version}),
        ),
    ];
    job.store.apply(
        job.task,
        &Update::new(EventType::RunLaunched, &payload, changes),
        Survives::Kill,
    )
}
