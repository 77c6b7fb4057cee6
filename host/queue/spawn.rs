//! Starts errand's own background processes.

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use super::Environment;
use crate::base::error::{IoContext, Result};
use crate::base::logging;
use crate::store::Store;
use crate::sys::{process, spawn};

/// Marks every process of a run, from its supervisor down, so that they can be found again.
pub const RUN_VARIABLE: &str = "ERRAND_RUN";

/// A subcommand of `errand internal`. Each takes the store's folder and the id of a run or a waiter.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Role {
    /// Takes a run from its launch to its settlement.
    Supervise,
    /// Settles a run whose supervisor died.
    Recover,
    /// Starts queued runs as their turns come.
    Wait,
    /// Settles the runs of a waiter that died.
    RecoverQueue,
    /// Runs the user's `on_settled` command.
    OnSettled,
}

/// The entry that a run's processes have in their environment.
pub fn mark_of(run: &str) -> String {
    format!("{RUN_VARIABLE}={run}")
}

/// It outlives this process. `connect` gives it the standard streams that it needs.
pub fn start_background(
    role: Role,
    store: &Store,
    id: &str,
    environment: Option<&Environment>,
    connect: impl FnOnce(&mut Command) -> std::io::Result<()>,
) -> Result<()> {
    tracing::debug!(%role, id, "starting a background process");
    let mut command = spawn::this_errand()?;
    command.arg("internal").arg(role.to_string()).arg(store.dir()).arg(id).current_dir("/");
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    match environment {
        Some(environment) => command.env_clear().envs(environment.variables()),
        None => command.envs(logging::variable_for_children()),
    };
    match role {
        Role::Supervise | Role::Recover => command.env(RUN_VARIABLE, id),
        Role::Wait | Role::RecoverQueue | Role::OnSettled => command.env_remove(RUN_VARIABLE),
    };
    // SAFETY: the hook makes two system calls and allocates nothing.
    unsafe { command.pre_exec(process::detach) };
    // Through tokio, which reaps the child if this process outlives it.
    let started =
        connect(&mut command).and_then(|()| tokio::process::Command::from(command).spawn());
    started.map(drop).cannot(&format!("start `errand internal {role}`"))
}
