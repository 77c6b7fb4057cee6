//! Stores and queues what was planned for local agents: all of it, or none.

use std::collections::HashMap;

use tempfile::TempDir;

use super::plan::{LocalPlan, NewTask};
use super::{Caller, retry};
use crate::app::Errand;
use crate::base::error::{Code, Result};
use crate::base::logging::OrLog;
use crate::config::{Mib, Script};
use crate::disk::private;
use crate::model::lifecycle::Refusal;
use crate::model::{
    self, Brief, Change, Ending, Launch, Message, NewRun, Recipe, RunLimits, RunSpec, RunTrigger,
    Settings, Start, TaskKey, Trigger,
};
use crate::run::{self, TaskFolder};
use crate::store::{Store, Survives, Writer};
use crate::workspace::snapshot;
use crate::{queue, tasks};

/// What becomes of a task that cannot have its snapshot.
#[derive(Clone, Copy, PartialEq)]
pub enum OnFailure {
    Refuse,
    /// So that it does not stop the rest of its batch.
    StoreAsFailed,
}

/// Takes back what was made for a task that is not stored after all, even if the future is dropped.
struct Planned<'a> {
    store: &'a Store,
    plans: Vec<LocalPlan>,
}

impl Planned<'_> {
    fn new_tasks(&mut self) -> impl Iterator<Item = &mut NewTask> {
        self.plans.iter_mut().filter_map(|plan| match plan {
            LocalPlan::NewTask(task) => Some(&mut **task),
            LocalPlan::NextRun { .. } => None,
        })
    }
}

impl Drop for Planned<'_> {
    fn drop(&mut self) {
        let store = self.store;
        for task in self.new_tasks() {
            if !matches!(store.task_key(&task.agent.name, &task.id), Ok(None)) {
                task.kept_files.take().map(TempDir::keep);
                continue;
            }
            if let Some(taken) = task.launch.start.snapshot() {
                snapshot::release(&task.launch.project, taken, &task.id);
            }
            private::remove_tree(TaskFolder::of(store, &task.id).path())
                .or_log("remove the folder of a task that was not stored");
        }
    }
}

impl Errand {
    /// Returns the tasks in the order of `plans`.
    pub(super) async fn queue_plans(
        &self,
        caller: &Caller<'_>,
        plans: Vec<LocalPlan>,
        on_failure: OnFailure,
    ) -> Result<Vec<TaskKey>> {
        // Opening the store first takes back any change to the working tree that a crash cut short.
        let store = self.store()?;
        let mut planned = Planned { store, plans };
        renew_budgets(planned.new_tasks());
        for mut group in group_by_start(planned.new_tasks()) {
            match fix_start(&mut group).await {
                Err(error) if on_failure == OnFailure::StoreAsFailed => {
                    for task in group {
                        task.failure = Some(error.to_string());
                    }
                }
                fixed => fixed?,
            }
        }
        let settings = self.settings();
        let mut failed_runs = Vec::new();
        let keys = queue::enqueue(store, &settings, Survives::Kill, |writer, waiter| {
            // The same message may have come again while this one's brief was being built.
            if let Some(task) = caller.check_room(store)? {
                return Ok(vec![task]);
            }
            let new_run = |recipe: &Recipe, message: Option<String>| {
                let spec = RunSpec {
                    recipe: recipe.clone(),
                    settings: settings.clone(),
                    message,
                    ..RunSpec::default()
                };
                NewRun::new(waiter, spec)
            };
            let mut keys = Vec::new();
            for plan in &planned.plans {
                let key = match plan {
                    LocalPlan::NewTask(task) => {
                        let run = new_run(&task.agent, task.message.clone());
                        let run_id = run.id.clone();
                        let key = add_task(writer, task, run)?;
                        if let Some(failure) = task.failure.clone()
                            && let Some(phase) = queue::advance_run(
                                writer,
                                &run_id,
                                RunTrigger::Abandon(Ending::StartFailed(failure)),
                            )?
                        {
                            failed_runs.push((run_id, phase));
                        }
                        key
                    }
                    LocalPlan::NextRun { task, agent, message } => add_reply(
                        writer,
                        *task,
                        message,
                        new_run(agent, Some(message.text.clone())),
                    )?,
                };
                caller.record(writer, key)?;
                keys.push(key);
            }
            Ok(keys)
        })?;
        for (run, phase) in failed_runs {
            run::after_settlement(store, &run, &phase, None);
        }
        Ok(keys)
    }

    fn settings(&self) -> Settings {
        let config = &self.config;
        Settings {
            home: self.home.clone(),
            max_parallel: config.max_parallel(),
            log_bytes: config.limits.log_mib.bytes(),
            output_bytes: config.limits.output_mib.bytes(),
            output_files: config.limits.output_files,
            run_limits: RunLimits {
                processes: config.limits.run_processes,
                memory_bytes: config.limits.run_memory_mib.map(Mib::bytes),
                disk_bytes: config.limits.run_disk_mib.map(Mib::bytes),
            },
            on_settled: config.on_settled.as_ref().map(Script::to_shell),
            prices: config.prices.clone(),
        }
    }
}

/// A retry or a follow-up starts on a whole budget again. Tasks that shared one go on sharing.
fn renew_budgets<'a>(tasks: impl Iterator<Item = &'a mut NewTask>) {
    let mut renewed = HashMap::new();
    for task in tasks.filter(|task| task.launch.options.budget.is_set()) {
        let old = task.launch.budget_id.take().unwrap_or(task.id.clone());
        task.launch.budget_id = Some(renewed.entry(old).or_insert_with(model::new_id).clone());
    }
}

fn add_task(writer: &mut Writer, task: &NewTask, run: NewRun) -> Result<TaskKey> {
    let context = task.context.clone().unwrap_or_else(model::new_id);
    let key = writer.add_local_task(&task.id, &task.agent.name, &context)?;
    writer.add_dependencies(key, &task.after)?;
    let mut launch = task.launch.clone();
    if let Some(old) = task.retry_of {
        launch.links.push(format!("task:{}", writer.store().task(old)?.id));
        retry::mark_retried(writer, old, &task.id)?;
    }
    let submitted = writer.advance(key, Trigger::Submit(run), &[Change::Launch(launch.into())])?;
    submitted.map_err(|_| Code::Internal.error("a new task took no run"))?;
    Ok(key)
}

fn add_reply(writer: &mut Writer, key: TaskKey, message: &Message, run: NewRun) -> Result<TaskKey> {
    let run = NewRun { message: Some(message.clone().into()), ..run };
    let Err(refusal) = writer.advance(key, Trigger::Reply(run), &[])? else { return Ok(key) };
    let task = writer.store().task(key)?;
    Err(match refusal {
        Refusal::BeingApplied => tasks::being_applied(&task),
        Refusal::WrongPhase if task.state().is_terminal() => Code::NotApplicable
            .error(format!("task {} has just ended as {}", task.id, task.state()))
            .hint("reply again to start a follow-up"),
        Refusal::WrongPhase => Code::NotApplicable.error(format!(
            "task {} is {}, and is not asking for a reply",
            task.id,
            task.state()
        )),
    })
}

/// Tasks that start from the same thing share a snapshot. One whose brief is pending reads
/// the working tree later.
fn group_by_start<'a>(tasks: impl Iterator<Item = &'a mut NewTask>) -> Vec<Vec<&'a mut NewTask>> {
    let mut groups: HashMap<_, Vec<_>> = HashMap::new();
    for task in tasks {
        let Launch { project, authority, start, named_files, hide, brief, .. } = &task.launch;
        let is_known = matches!(brief, Brief::Built(_)) || start.snapshot().is_some();
        if task.failure.is_none() && is_known {
            let key =
                (project.clone(), *authority, start.clone(), named_files.clone(), hide.clone());
            groups.entry(key).or_default().push(task);
        }
    }
    groups.into_values().collect()
}

/// The first of `group` stands for them all.
async fn fix_start(group: &mut [&mut NewTask]) -> Result<()> {
    let start = take_start(&group[0].launch).await?;
    for task in group.iter_mut() {
        task.launch.start = start.clone();
    }
    let ids: Vec<_> = group.iter().map(|task| task.id.as_str()).collect();
    hold_start(&group[0].launch, &ids).await
}

/// The launch's start, with its snapshot taken.
pub async fn take_start(launch: &Launch) -> Result<Start> {
    Ok(match &launch.start {
        Start::WorkingTree(None) => Start::WorkingTree(snapshot::of_working_tree(launch).await?),
        fixed => fixed.clone(),
    })
}

pub async fn hold_start(launch: &Launch, task_ids: &[&str]) -> Result<()> {
    match launch.start.snapshot() {
        Some(taken) => snapshot::hold(&launch.project, taken, task_ids).await,
        None => Ok(()),
    }
}
