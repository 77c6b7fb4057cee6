//! The process that owns one run, from its launch to its settlement.

use std::ops::ControlFlow;

use tokio::time::Instant;

use super::context::RunContext;
use super::driver::{AgentEnd, CommandDriver, Driver, suggest_install};
use super::executor::Executor;
use super::finish::{Finisher, finish};
use super::model_access::{ModelAccess, exhausted_budget};
use super::policy::Policy;
use super::reports::Reports;
use super::sandbox::Sandbox;
use super::settle::{Settlement, settle};
use super::{command, outputs, prepare};
use crate::agent::{self, Setup, Situation};
use crate::base::error::{Code, Error, Result};
use crate::base::logging::OrLog;
use crate::base::secrets::Secrets;
use crate::base::text::matches_name;
use crate::disk::{files, private};
use crate::gateway::Address;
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
    if let Some(ending) = exhausted_budget(&run)? {
        return settle_unlaunched(&run, ending);
    }
    match run.unless_cancelled(async { equip(&run, controls?).await }).await {
        Some(Ok(equipment)) => see_through(&run, equipment).await,
        Some(Err(error)) => settle_unlaunched(&run, start_failed(&error)),
        None => {
            agent::await_renewals().await;
            settle_unlaunched(&run, Ending::Cancelled)
        }
    }
}

fn start_failed(error: &Error) -> Ending {
    match error.code {
        Code::AuthRequired => Ending::BadLogin(error.with_its_hint()),
        _ => Ending::StartFailed(error.with_its_hint()),
    }
}

fn settle_unlaunched(run: &RunContext, ending: Ending) -> Result<()> {
    agent::clear_home(&run.task_folder.home(), &run.spec.recipe);
    run.end(ending)?;
    settle(run, Settlement { may_go_on: true, ..Settlement::default() })
}

struct Equipment<'a> {
    setup: Setup,
    model: ModelAccess<'a>,
    executor: Executor<'a>,
}

/// Makes the run's folders, finds the agent's login and instructions, and works out its confinement.
async fn equip<'a>(run: &'a RunContext<'a>, controls: Controls) -> Result<Equipment<'a>> {
    let home = run.task_folder.home();
    for folder in [&run.folder.channel(), &run.folder.output(), &home, &run.task_folder.tmp()] {
        private::create_dir(folder)?;
    }
    if let Some(earlier) = &run.spec.continues {
        outputs::put_back(run.store, run.task_key, earlier, &run.folder.output())?;
    }
    let recipe = &run.spec.recipe;
    let gateway = recipe.cli.map(|_| Address::reserve()).transpose()?;
    let mut setup = match &gateway {
        Some(gateway) => {
            set_up_cli(run, &Situation { recipe, launch: &run.launch, home: &home, gateway })
                .await?
        }
        None => Setup::default(),
    };
    agent::fill_home(&home, recipe, &command::placeholders(run, &run.task()?.details)?, &setup)?;
    setup.files.clear();
    // The agent can say a plain word that it was never given only by chance.
    let mut secrets = Secrets::from_environment().distinctive();
    let given = Secrets::from_variables(|name| {
        recipe.env.iter().any(|pattern| matches_name(pattern, name))
    });
    for secret in setup.secrets.iter().chain(given.values()) {
        secrets.add(secret);
    }
    let executor = Executor::new(run, controls, Policy::new(run)?, secrets.clone())?;
    Ok(Equipment { model: ModelAccess::new(run, gateway, &mut setup, secrets), setup, executor })
}

async fn set_up_cli(run: &RunContext<'_>, situation: &Situation<'_>) -> Result<Setup> {
    let recipe = situation.recipe;
    if agent::locate(recipe).is_none() {
        return Err(suggest_install(
            Code::NotFound.error(format!("{} was not found", recipe.name)),
            recipe,
        ));
    }
    let setup = Setup::work_out(situation).await?;
    if setup.routes.is_empty() && run.launch.options.budget.is_set() {
        return Err(
            Code::NotApplicable.error(format!("no budget can be kept with {}", setup.login))
        );
    } else if !setup.notes.is_empty() {
        run.record(EventType::RunNoted, vec![Change::Notes(setup.notes.clone())])?;
    }
    Ok(setup)
}

/// Whatever goes wrong in the launch, the agent's processes are ended and its work is kept.
async fn see_through(run: &RunContext<'_>, mut equipment: Equipment<'_>) -> Result<()> {
    let launched = Instant::now();
    let mut sandbox = None;
    let end = run_agent(run, &mut equipment, &mut sandbox).await;
    let time_used = launched.elapsed();
    let Equipment { mut model, mut executor, .. } = equipment;
    let wound_down = model.wind_down().await;
    let ending = match end {
        Ok(AgentEnd::Stored) => None,
        Ok(AgentEnd::Unreported(ending @ (Ending::NoReport(_) | Ending::TimedOut(_)))) => {
            Some(model.explain(ending))
        }
        Ok(AgentEnd::Unreported(ending)) => Some(ending),
        Err(error) => Some(start_failed(&error)),
    };
    executor.warnings.append(&mut model.warnings);
    let ended = ending.clone().map_or(Ok(()), |ending| run.end(ending));
    if ending.is_some() && run.spec.recipe.must_be_killed {
        executor.kill_processes().await;
    }
    let exit = executor.end_processes().await;
    let counted = wound_down.and(model.close().await);
    executor.warnings.extend(counted.err().map(|error| error.to_string()));
    if let Some(ending) = ending.filter(Ending::is_from_the_gateway) {
        executor.log(&ending.summary()).or_log("say in the log why the agent was stopped");
    }
    agent::clear_home(&run.task_folder.home(), &run.spec.recipe);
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
    settle(run, Settlement { exit, time_used, may_go_on: true, ..settlement })
}

/// Launches the run, prepares its sandbox, and stays with the agent until it is through.
async fn run_agent(
    run: &RunContext<'_>,
    Equipment { setup, model, executor }: &mut Equipment<'_>,
    sandbox: &mut Option<Sandbox>,
) -> Result<AgentEnd> {
    let deadline = Instant::now() + run.launch.options.timeout.saturating_sub(run.spec.time_used);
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

    model.open()?;
    let driver = CommandDriver::start(run, executor, sandbox, setup, model)?;
    let ending = driver.drive(executor, reports, model, deadline).await;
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
