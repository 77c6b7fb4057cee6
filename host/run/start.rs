//! Stores a new task and hands it to a supervisor of its own.

use std::fs::File;
use std::process::Stdio;

use serde_json::json;

use super::folder::RunFolder;
use super::{linux, settle};
use crate::error::{IoContext, Result};
use crate::model::{self, Change, Ending, EventType, Exit, Launch, Recipe, TaskKey, Update};
use crate::store::{NewTask, Store, Survives};

pub fn start(
    store: &Store,
    launch: &Launch,
    recipe: Recipe,
    context: Option<&str>,
) -> Result<TaskKey> {
    let (id, run, new_context) = (model::new_id(), model::new_id(), model::new_id());
    let folder = RunFolder::of(store, &run);
    let lock = folder.create()?;
    let task = store.write(Survives::Kill, |writer| {
        let context_id = context.or(Some(&new_context));
        let task = writer.add_task(&NewTask { id: &id, agent: &recipe.name, context_id, launch: Some(launch), ..NewTask::default() })?;
        let payload = json!({"definition": launch.definition, "authority": launch.authority, "plugin": launch.plugin});
        let created = Change::RunCreated { run: run.clone(), recipe: recipe.into() };
        writer.apply(task, &Update::new(EventType::TaskSubmitted, &payload, vec![created]))?;
        Ok(task)
    })?;
    if let Err(error) = spawn_supervisor(store, &run, &lock) {
        settle::end(store, task, &run, Ending::StartFailed(error.message))?;
        settle::settle(store, &run, Exit::default(), &[])?;
    }
    Ok(task)
}

/// The supervisor shares `lock` from the moment that it exists, so the run is never unowned.
fn spawn_supervisor(store: &Store, run: &str, lock: &File) -> Result<()> {
    let spawn = || {
        let mut command = tokio::process::Command::new(std::env::current_exe()?);
        command.args(["internal", "supervise"]).arg(store.dir()).arg(run).current_dir("/");
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(lock.try_clone()?);
        // SAFETY: the hook makes two system calls and allocates nothing.
        unsafe { command.pre_exec(linux::detach) }.spawn()
    };
    spawn().map(drop).cannot("start its supervisor")
}
