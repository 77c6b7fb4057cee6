//! The process that owns one run, from its launch to its settlement.

use std::path::Path;

use serde_json::json;
use tokio::time::Instant;

use super::context::RunContext;
use super::driver::Attendant;
use super::executor::Executor;
use super::finish::finish;
use super::policy::{Policy, RUN_VARIABLE};
use super::sandbox::Sandbox;
use super::settle::{self, Settlement};
use super::{command, prepare};
use crate::agent::{self, AgentHome};
use crate::base::error::Result;
use crate::base::secrets::Secrets;
use crate::disk::{files, private};
use crate::model::{Change, Ending, EventType, State, Update};
use crate::store::{Store, Survives};
use crate::sys::reaper::Reaper;
use crate::terminal::control::Controls;
use crate::workspace::Workspace;

pub async fn supervise(store_dir: &Path, run: &str) -> Result<()> {
    let store = Store::open(store_dir)?;
    let Some(run) = RunContext::load(&store, run)? else { return Ok(()) };
    // Listening comes first: a cancel either stops the launch or finds someone to wake.
    let controls = Controls::listen(&run.folder)?;
    let (mut home, mut executor) = match equip(&run, controls).await {
        Ok(equipped) => equipped,
        Err(error) => {
            settle::end(&store, run.task, &run.id, Ending::StartFailed(error.to_string()))?;
            return settle::settle(&run, Settlement::default());
        }
    };
    // Whatever goes wrong from here on, clean-up runs.
    let mut sandbox = None;
    let ending = launch(&run, &mut executor, &mut home, &mut sandbox)
        .await
        .unwrap_or_else(|error| Some(Ending::StartFailed(error.to_string())));
    let ended = ending.map_or(Ok(()), |ending| settle::end(&store, run.task, &run.id, ending));
    let exit = executor.finish().await;
    executor.warnings.extend(home.sync_logins(false).await.err().map(|error| error.to_string()));
    executor.warnings.extend(home.take_warnings());
    AgentHome::clear(&run.task_folder.home(), &run.spec.recipe);
    ended?;
    let workspace = sandbox.and_then(Sandbox::into_workspace);
    let disturbed = workspace.as_ref().map(Workspace::disturbed).unwrap_or_default();
    if !disturbed.is_empty() && run.launch.check.is_none() {
        let paths = files::list(&disturbed);
        executor.warnings.push(format!("what the agent built and tested may be wrong, because you changed these lent folders meanwhile: {paths}"));
    }
    let mut settlement = finish(&run, workspace, Some(&mut executor)).await?;
    // Git may have left a credential cache or a signing agent running.
    executor.finish().await;
    settlement.warnings.splice(..0, executor.warnings);
    settle::settle(&run, Settlement { exit, may_go_on: true, ..settlement })
}

/// Stands in for a supervisor that died. It ends what is left, keeps the work, and starts no agent.
pub async fn stand_in(store_dir: &Path, run: &str) -> Result<()> {
    let store = Store::open(store_dir)?;
    let Some(run) = RunContext::load(&store, run)? else { return Ok(()) };
    crate::sys::process::kill_marked(
        &format!("{RUN_VARIABLE}={}", run.id),
        &format!("/runs/{}/output", run.id),
    );
    settle::end(
        &store,
        run.task,
        &run.id,
        Ending::Lost(run.folder.supervisor().cause_of_loss("its supervisor")),
    )?;
    AgentHome::clear(&run.task_folder.home(), &run.spec.recipe);
    let mut reaper = Reaper::new()?;
    let settlement = finish(&run, None, None).await?;
    reaper.end_all().await;
    settle::settle(&run, settlement)
}

async fn equip<'a>(
    run: &'a RunContext<'a>,
    controls: Controls,
) -> Result<(AgentHome, Executor<'a>)> {
    for folder in
        [run.folder.channel(), run.folder.output(), run.task_folder.home(), run.task_folder.tmp()]
    {
        private::create_dir(&folder)?;
    }
    let mut home = AgentHome::furnish(
        &run.task_folder.home(),
        &run.spec.recipe,
        &command::placeholders(run, &run.details()?)?,
    )?;
    home.sync_logins(true).await?;
    let mut secrets = Secrets::from_environment();
    home.found.secrets.iter().for_each(|secret| secrets.add(secret));
    let executor = Executor::new(run, controls, Policy::new(run, &home.found.hosts)?, secrets)?;
    Ok((home, executor))
}

/// Returns the run's ending, unless one is already stored.
async fn launch(
    run: &RunContext<'_>,
    executor: &mut Executor<'_>,
    home: &mut AgentHome,
    sandbox: &mut Option<Sandbox>,
) -> Result<Option<Ending>> {
    let (launch, recipe) = (&run.launch, &run.spec.recipe);
    let (deadline, attendant) = (Instant::now() + launch.options.timeout, Attendant::new(run)?);
    if !record_launch(run, executor).await? {
        return Ok(None);
    }
    let ending = prepare::prepare(run, executor, sandbox, deadline).await?;
    let (None, Some(sandbox)) = (&ending, sandbox) else { return Ok(ending) };

    attendant.start(executor, sandbox, home).map_err(|error| {
        let install = recipe.install.as_ref().filter(|_| agent::locate(recipe).is_none());
        let text = format!(
            "{error}{}",
            install.map(|how| format!("; install it with `{how}`")).unwrap_or_default()
        );
        error.reworded(text)
    })?;
    if executor.policy.is_network_left_open() {
        let why = "this machine cannot limit the network, so it was open; `errand doctor` says why";
        run.note(EventType::RunNetworkOpen, json!({"note": why}), json!({"network": "open"}))?;
        executor.warnings.push(why.into());
    }
    Ok(attendant
        .attend(executor, home, deadline)
        .await
        .unwrap_or_else(|error| Some(Ending::Lost(error.to_string()))))
}

/// Returns false if the run was cancelled first.
async fn record_launch(run: &RunContext<'_>, executor: &Executor<'_>) -> Result<bool> {
    let (id, supervisor_pid, confined) =
        (run.id.clone(), std::process::id(), executor.policy.is_confined);
    let network =
        if executor.policy.hosts.is_some() { json!(run.launch.network) } else { json!("open") };
    let payload = json!({"run_id": id, "supervisor_pid": supervisor_pid, "confined": confined, "network": network});
    let version = agent::version(&run.spec.recipe).await;
    let changes = vec![
        Change::RunStarted { run: id, supervisor_pid },
        Change::Status { state: State::Working, summary: None },
        Change::Facts(
            json!({"authority_enforced": confined, "network": network, "agent_version": version}),
        ),
    ];
    run.store.apply(
        run.task,
        &Update::new(EventType::RunLaunched, &payload, changes),
        Survives::Kill,
    )
}
