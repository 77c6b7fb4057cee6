//! The process that owns one run, from its launch to its settlement.

use std::ops::ControlFlow;

use tokio::time::Instant;

use super::context::RunContext;
use super::driver::{AgentEnd, CommandDriver, Driver};
use super::executor::Executor;
use super::finish::{Finisher, finish};
use super::policy::Policy;
use super::reports::Reports;
use super::sandbox::Sandbox;
use super::settle::{Settlement, settle};
use super::{command, prepare};
use crate::agent::{self, AgentHome};
use crate::base::error::{Code, Error, Result};
use crate::base::secrets::Secrets;
use crate::disk::{files, private};
use crate::model::{Brief, Change, Ending, EventType, Launch, Network, RunTrigger, Task};
use crate::store::{Store, Survives};
use crate::terminal::control::Controls;
use crate::workspace::Workspace;

/// `build_brief` is called if the task waited for others, and gives the launch that it is to have.
pub async fn supervise(
    store: &Store,
    id: &str,
    build_brief: impl AsyncFnOnce(&Task, &Launch) -> Result<Launch>,
) -> Result<()> {
    let mut run = RunContext::load(store, id)?;
    // Listening comes first: a cancel either stops the launch or finds someone to wake.
    let controls = Controls::listen(run.folder.path());
    if let Brief::Pending(_) = run.launch.brief {
        let task = run.task()?;
        match run.unless_cancelled(build_brief(&task, &run.launch)).await {
            Some(Ok(launch)) => run.launch = launch,
            Some(Err(error)) => return settle_unlaunched(&run, start_failed(&error)),
            None => return settle_unlaunched(&run, Ending::Cancelled),
        }
        run.record(EventType::RunBriefed, vec![Change::Launch(run.launch.clone().into())])?;
    }
    match run.unless_cancelled(async { equip(&run, controls?).await }).await {
        Some(Ok((home, executor))) => see_through(&run, home, executor).await,
        Some(Err(error)) => settle_unlaunched(&run, start_failed(&error)),
        None => settle_unlaunched(&run, Ending::Cancelled),
    }
}

fn start_failed(error: &Error) -> Ending {
    Ending::StartFailed(error.with_its_hint())
}

fn settle_unlaunched(run: &RunContext, ending: Ending) -> Result<()> {
    AgentHome::clear(&run.task_folder.home(), &run.spec.recipe);
    run.end(ending)?;
    settle(run, Settlement { may_go_on: true, ..Settlement::default() })
}

/// Makes the run's folders, gives the agent its login, and works out its confinement.
async fn equip<'a>(
    run: &'a RunContext<'a>,
    controls: Controls,
) -> Result<(AgentHome, Executor<'a>)> {
    let home = run.task_folder.home();
    for folder in [&run.folder.channel(), &run.folder.output(), &home, &run.task_folder.tmp()] {
        private::create_dir(folder)?;
    }
    let placeholders = command::placeholders(run, &run.task()?.details)?;
    let mut home = AgentHome::set_up(&home, &run.spec.recipe, &placeholders)?;
    home.sync_logins(true).await?;
    let mut secrets = Secrets::from_environment();
    for secret in &home.found.secrets {
        secrets.add(secret);
    }
    let executor = Executor::new(run, controls, Policy::new(run, &home.found.hosts)?, secrets)?;
    Ok((home, executor))
}

/// Whatever goes wrong in the launch, the agent's processes are ended and its work is kept.
async fn see_through(
    run: &RunContext<'_>,
    mut home: AgentHome,
    mut executor: Executor<'_>,
) -> Result<()> {
    let mut sandbox = None;
    let ended = match run_agent(run, &mut executor, &mut home, &mut sandbox).await {
        Ok(AgentEnd::Stored) => Ok(()),
        Ok(AgentEnd::Unreported(ending)) => run.end(ending),
        Err(error) => run.end(start_failed(&error)),
    };
    let exit = executor.end_processes().await;
    if let Err(error) = home.sync_logins(false).await {
        executor.warnings.push(error.to_string());
    }
    executor.warnings.extend(home.take_warnings());
    AgentHome::clear(&run.task_folder.home(), &run.spec.recipe);
    ended?;

    let workspace = sandbox.and_then(Sandbox::into_workspace);
    let disturbed = workspace.as_ref().map(Workspace::disturbed).unwrap_or_default();
    if !disturbed.is_empty() && run.launch.check.is_none() {
        executor.warnings.push(format!(
            "what the agent built and tested may be wrong, because you changed these lent \
             folders meanwhile: {}",
            files::list(&disturbed)
        ));
    }
    let mut settlement =
        finish(run, Finisher::Supervisor(&mut executor, workspace.map(Box::new))).await?;
    // Git may have left a credential cache or a signing agent running.
    executor.end_processes().await;
    settlement.warnings.splice(..0, executor.warnings);
    settle(run, Settlement { exit, may_go_on: true, ..settlement })
}

/// Launches the run, prepares its sandbox, and stays with the agent until it is through.
async fn run_agent(
    run: &RunContext<'_>,
    executor: &mut Executor<'_>,
    home: &mut AgentHome,
    sandbox: &mut Option<Sandbox>,
) -> Result<AgentEnd> {
    let deadline = Instant::now() + run.launch.options.timeout;
    let reports = Reports::open(run)?;
    if !record_launch(run, executor).await? {
        return Ok(AgentEnd::Stored);
    }
    let Some(prepared) =
        run.unless_cancelled(prepare::prepare(run, executor, sandbox, deadline)).await
    else {
        return Ok(AgentEnd::Stored);
    };
    if let ControlFlow::Break(ending) = prepared? {
        return Ok(AgentEnd::Unreported(ending));
    }
    let sandbox = sandbox.as_mut().ok_or_else(|| Code::Internal.error("the run has no sandbox"))?;

    let driver = CommandDriver::start(run, executor, sandbox, home)?;
    let ending = driver.drive(executor, reports, home, deadline).await;
    Ok(ending.unwrap_or_else(|error| AgentEnd::Unreported(Ending::Lost(error.to_string()))))
}

/// Returns false if the run was cancelled first.
async fn record_launch(run: &RunContext<'_>, executor: &Executor<'_>) -> Result<bool> {
    let policy = &executor.policy;
    let network = if policy.hosts.is_some() { run.launch.network.clone() } else { Network::Open };
    let changes = [
        Change::Confinement { is_enforced: policy.is_confined, network },
        Change::AgentVersion(agent::version(&run.spec.recipe).await),
    ];
    run.advance(Survives::Kill, RunTrigger::Launch { supervisor_pid: std::process::id() }, &changes)
}
