//! From a stored run to a supervisor of its own, within `max_parallel`.
//!
//! A run starts with the environment of the command that submitted it. That holds credentials, so it
//! is never stored: a waiter keeps it in memory until the run's turn comes. Commands that would start
//! the same children share one waiter, which exits when it has no run left.

mod handover;
pub mod lost;
mod spawn;

use std::fs::File;
use std::io::Write;

pub use handover::{Environment, Inbox};
pub use spawn::{RUN_VARIABLE, Role, mark_of, start_background};

use crate::base::error::{IoContext, Result};
use crate::base::logging::OrLog;
use crate::model::{self, RunTrigger, Settings, TaskPhase, Trigger};
use crate::store::{RunFolder, Store, Survives, WaiterFolder, Writer};

/// A run that has been given a slot, and the lock that its supervisor is to hold.
pub struct Admitted {
    pub run: String,
    lock: File,
}

/// Runs `add`, which queues runs for the waiter that it is given, and starts those that can start.
/// Only if some cannot is a waiter process needed.
pub fn enqueue<T>(
    store: &Store,
    settings: &Settings,
    survives: Survives,
    add: impl FnOnce(&mut Writer, &str) -> Result<T>,
) -> Result<T> {
    let waiter = model::new_id();
    let (value, admitted) = store.write(survives, |writer| {
        let value = add(writer, &waiter)?;
        let admitted = admit(writer, &waiter, settings)?;
        let left = store.runs_of_waiter(&waiter)?;
        if !left.is_empty() {
            leave_with_a_waiter(writer, &waiter, &left, settings)?;
        }
        Ok((value, admitted))
    })?;
    for run in admitted {
        run.start(store, None);
    }
    Ok(value)
}

/// Gives a slot to those of a waiter's runs whose turn has come. Each run's lock is held before it
/// leaves the queue, so it is never without an owner.
pub fn admit(writer: &mut Writer, waiter: &str, settings: &Settings) -> Result<Vec<Admitted>> {
    let store = writer.store();
    let mut admitted = Vec::new();
    for run in store.runs_to_admit(waiter, settings.max_parallel)? {
        let lock = RunFolder::of(store, &run).lock().take()?;
        if advance_run(writer, &run, RunTrigger::Admit)?.is_some() {
            admitted.push(Admitted { run, lock });
        }
    }
    Ok(admitted)
}

/// Returns the phase that the run leaves its task in, or `None` if the trigger no longer applies.
pub fn advance_run(
    writer: &mut Writer,
    run: &str,
    trigger: RunTrigger,
) -> Result<Option<TaskPhase>> {
    let task = writer.store().task_of_run(run)?;
    Ok(writer.advance(task, Trigger::Run(run.into(), trigger), &[])?.ok())
}

impl Admitted {
    /// Starts its supervisor, by default with this process's environment. If that fails, the lock
    /// is let go with the reason in it, and the run is recovered like any other that was lost.
    pub fn start(mut self, store: &Store, environment: Option<&Environment>) {
        let started = start_background(Role::Supervise, store, &self.run, environment, |command| {
            command.stderr(self.lock.try_clone()?);
            Ok(())
        });
        if let Err(error) = started {
            writeln!(self.lock, "{error}").or_log("say why a supervisor did not start");
        }
    }
}

/// A waiter leaves only within a transaction, so one that is found here stays for these runs.
fn leave_with_a_waiter(
    writer: &mut Writer,
    new_waiter: &str,
    runs: &[String],
    settings: &Settings,
) -> Result<()> {
    let store = writer.store();
    let kind = handover::kind_of_this_process(settings);
    // A waiter asks a remote agent with its own credentials, which must then be this command's.
    if store.awaited_remote_tasks(new_waiter)?.is_empty() {
        for waiter in store.waiters()? {
            if handover::send(&WaiterFolder::of(store, &waiter).inbox(&kind), runs) {
                for run in runs {
                    advance_run(writer, run, RunTrigger::HandOver { waiter: waiter.clone() })?;
                }
                return Ok(());
            }
        }
    }
    let folder = WaiterFolder::of(store, new_waiter);
    let lock = folder.lock().take()?;
    let inbox = Inbox::create(&folder.inbox(&kind))?;
    let started = start_background(Role::Wait, store, new_waiter, None, |command| {
        command.stdin(inbox).stderr(lock);
        Ok(())
    });
    if started.is_err() {
        std::fs::remove_dir_all(folder.path()).cannot_at("remove", folder.path())?;
    }
    started
}
