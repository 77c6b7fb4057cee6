//! From a stored run to a supervisor of its own, within `max_parallel`.
//!
//! A queued run belongs to a waiter: the one process that still has the environment of the command
//! that submitted it. No other ever starts it.

use std::cell::RefCell;
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use super::context::RunContext;
use super::folder::{Lifeline, RunFolder};
use super::settle::{self, Settlement};
use crate::base::error::{Code, IoContext, Result};
use crate::disk::private;
use crate::model::{self, Ending, Settings};
use crate::store::{Store, Survives, Writer};
use crate::sys::process::own_program;

thread_local! {
/// A server submits again and again, always with the same environment, and needs only one.
static OWN_WAITER: RefCell<String> = const { RefCell::new(String::new()) };
}

/// Runs `add`, which queues runs for the waiter that it is given, and starts those that can start.
/// Only if some cannot is a waiter process left behind.
pub fn submit<T>(
    store: &Store,
    settings: &Settings,
    survives: Survives,
    add: impl FnOnce(&mut Writer, &str) -> Result<T>,
) -> Result<T> {
    let new_waiter = model::new_id();
    let lifeline = Lifeline::of_waiter(store, &new_waiter);
    let lock = lifeline.take()?;
    let submitted = store.write(survives, |writer| {
        // A waiter stays for as long as it has a run, so within this transaction it cannot leave.
        let earlier = OWN_WAITER.with_borrow(Clone::clone);
        let is_there =
            store.has_queued_runs(&earlier)? && Lifeline::of_waiter(store, &earlier).is_held();
        let waiter = if is_there { &earlier } else { &new_waiter };
        Ok((add(writer, waiter)?, take_slots(writer, waiter, settings)?))
    });
    let outcome =
        submitted.and_then(|(value, admitted)| start_supervisors(store, admitted).map(|()| value));
    if outcome.is_err() || !store.has_queued_runs(&new_waiter)? {
        let _ = std::fs::remove_file(lifeline.path());
    } else {
        let settings = serde_json::json!(settings).to_string();
        spawn(background(&["wait".as_ref(), new_waiter.as_ref(), settings.as_ref()], &lock))
            .cannot("start the queue's waiter")?;
        OWN_WAITER.set(new_waiter);
    }
    outcome
}

/// Starts those of a waiter's runs whose turn has come.
pub fn admit(store: &Store, waiter: &str, settings: &Settings) -> Result<()> {
    if store.runs_to_admit(waiter, settings.max_parallel)?.is_empty() {
        return Ok(());
    }
    start_supervisors(
        store,
        store.write(Survives::Kill, |writer| take_slots(writer, waiter, settings))?,
    )
}

/// Each run's lock is held before it leaves the queue, so it is never unowned.
fn take_slots(
    writer: &mut Writer,
    waiter: &str,
    settings: &Settings,
) -> Result<Vec<(String, File)>> {
    let take = |run: String| {
        let lock = RunFolder::of(writer.store(), &run).supervisor().take()?;
        writer.admit_run(&run).map(|()| (run, lock))
    };
    writer.store().runs_to_admit(waiter, settings.max_parallel)?.into_iter().map(take).collect()
}

fn start_supervisors(store: &Store, admitted: Vec<(String, File)>) -> Result<()> {
    for (run, lock) in admitted {
        if let Err(error) =
            spawn(background(&["supervise".as_ref(), store.dir().as_ref(), run.as_ref()], &lock))
        {
            settle_unstarted(
                store,
                &run,
                Ending::StartFailed(format!("cannot start its supervisor: {error}")),
            )?;
        }
    }
    Ok(())
}

/// One of errand's own processes, which holds `lock` from the moment that it exists.
fn background(arguments: &[&OsStr], lock: &File) -> std::io::Result<Command> {
    let mut command = Command::new(own_program().map_err(std::io::Error::other)?);
    command
        .arg("internal")
        .args(arguments)
        .current_dir("/")
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(lock.try_clone()?);
    // SAFETY: the hook makes two system calls and allocates nothing.
    unsafe { command.pre_exec(crate::sys::process::detach) };
    Ok(command)
}

/// Through tokio, which reaps the child if this process outlives it.
fn spawn(command: std::io::Result<Command>) -> std::io::Result<()> {
    tokio::process::Command::from(command?).spawn().map(drop)
}

/// Settles a run that no supervisor ever had. An ending that it already has stands.
pub fn settle_unstarted(store: &Store, run: &str, ending: Ending) -> Result<()> {
    let Some(run) = RunContext::load(store, run)? else { return Ok(()) };
    settle::end(store, run.task, &run.id, ending)?;
    settle::settle(&run, Settlement::default())
}

/// Settles every run whose supervisor or waiter is gone. Returns false if the disk would not take
/// a settlement: that run stays as it is, and the next command tries again.
pub fn recover(store: &Store) -> Result<bool> {
    let mut is_written = true;
    for run in store.admitted_runs()? {
        let folder = RunFolder::of(store, &run);
        if folder.supervisor().is_held() {
            continue;
        }
        private::create_dir(folder.path())?;
        let _turn = private::lock_dir(folder.path())?;
        if store.live_run(&run)?.is_some() && !folder.supervisor().is_held() {
            let stand_in = background(
                &["stand-in".as_ref(), store.dir().as_ref(), run.as_ref()],
                &folder.supervisor().take()?,
            );
            let exit = stand_in.and_then(|mut command| command.status());
            is_written &=
                !exit.is_ok_and(|exit| exit.code() == Some(Code::Store.exit_code().into()));
        }
    }
    for waiter in store.waiters()? {
        let lifeline = Lifeline::of_waiter(store, &waiter);
        if !lifeline.is_held() {
            let cause = lifeline.cause_of_loss("the process that was to start it");
            for run in store.queued_runs(&waiter)? {
                settle_unstarted(
                    store,
                    &run,
                    Ending::Lost(format!("{cause}; `errand task retry` starts it again")),
                )?;
            }
            let _ = std::fs::remove_file(lifeline.path());
        }
    }
    Ok(is_written)
}
