//! What follows a settlement, whoever stored it: tidying up, and the user's `on_settled` command.

use std::io::{Seek, Write};

use super::{TaskFolder, conversation};
use crate::base::error::{Error, IoContext, Result};
use crate::base::logging::OrLog;
use crate::disk::private;
use crate::model::{Change, EventType, RunSpec, Task, TaskKey, TaskPhase};
use crate::queue::{self, Environment, Role};
use crate::store::{RunFolder, Store, Survives};
use crate::terminal::control::Controls;
use crate::view;
use crate::workspace::{Pool, snapshot};

/// `phase` is what the run left its task in. The command gets `environment`, or else this process's.
/// The run has settled whatever happens here, and `project clean` takes what is left over.
pub fn after_settlement(
    store: &Store,
    run: &str,
    phase: &TaskPhase,
    environment: Option<&Environment>,
) {
    let state = phase.state();
    let folder = RunFolder::of(store, run);
    Controls::remove(folder.path());
    private::remove_tree(&folder.channel()).or_log("remove the run's channel");
    let load = || Result::<_>::Ok((store.task(store.task_of_run(run)?)?, store.run_spec(run)?));
    let Some((task, spec)) = load().or_log("read the settled run") else { return };
    if state.is_terminal() {
        tidy_task(store, task.key);
    }
    trim_spare_checkouts(store, &spec);
    if state.is_at_rest()
        && spec.settings.on_settled.is_some()
        && let Err(error) = start_hook(store, &task, run, environment)
    {
        note_hook_failure(store, run, &error.about("on_settled was not run"))
            .or_log("store that on_settled was not run");
    }
}

pub fn note_hook_failure(store: &Store, run: &str, error: &Error) -> Result<()> {
    let task = store.task_of_run(run)?;
    let note = Change::Notes(vec![error.with_its_hint()]);
    store.write(Survives::Kill, |writer| {
        writer.record(task, Some(run), EventType::TaskHookFailed, vec![note])
    })
}

fn trim_spare_checkouts(store: &Store, spec: &RunSpec) {
    let is_busy = queue::lost::owners(store).is_ok_and(|owners| !owners.is_empty());
    let in_demand = if is_busy { spec.settings.max_parallel as usize } else { 0 };
    Pool::in_store(store.dir()).trim(in_demand);
}

/// Removes what a task that has ended no longer needs. Work that is not saved stays, with its start.
pub fn tidy_task(store: &Store, key: TaskKey) {
    try_to_tidy(store, key).or_log("tidy up after the task");
}

fn try_to_tidy(store: &Store, key: TaskKey) -> Result<()> {
    let task = store.task(key)?;
    if task.work().unsaved {
        return Ok(());
    }
    let launch = store.local_launch(&task)?;
    let folder = TaskFolder::of(store, &task.id);
    conversation::keep(store, &task).or_log("keep the agent's conversation");
    let snapshot = folder.workspace().snapshot().or(launch.start.snapshot().cloned());
    std::thread::scope(|threads| {
        if let Some(snapshot) = &snapshot {
            threads.spawn(|| snapshot::release(&launch.project, snapshot, &task.id));
        }
        folder.clear()
    })
}

/// The command is read from the store by the process that runs it, so no argument shows it.
fn start_hook(
    store: &Store,
    task: &Task,
    run: &str,
    environment: Option<&Environment>,
) -> Result<()> {
    let write_task = || {
        let mut input = tempfile::tempfile()?;
        writeln!(input, "{}", serde_json::json!(view::json::task(task)))?;
        input.rewind().map(|()| input)
    };
    let input = write_task().cannot("write its input")?;
    queue::start_background(Role::OnSettled, store, run, environment, |command| {
        command.stdin(input);
        Ok(())
    })
}
