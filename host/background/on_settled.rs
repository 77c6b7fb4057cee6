//! Runs the user's `on_settled` command, and notes on the task if it fails.

use crate::base::error::{Code, IoContext, Result};
use crate::disk::private;
use crate::store::{RunFolder, Store};

/// Any user can read a process's arguments, and the command may hold a token. Its environment is private.
const SCRIPT_VARIABLE: &str = "ERRAND_ON_SETTLED";

/// The task is on this process's standard input, and the command inherits that.
pub async fn run(store: &Store, run: &str) -> Result<()> {
    let Some(script) = store.run_spec(run)?.settings.on_settled else { return Ok(()) };
    let Err(error) = run_script(&script, &RunFolder::of(store, run)).await else { return Ok(()) };
    crate::run::note_hook_failure(store, run, &error)?;
    Err(error)
}

async fn run_script(script: &str, folder: &RunFolder) -> Result<()> {
    let log = folder.hook_output();
    let mut shell = tokio::process::Command::new("sh");
    shell.arg("-c").arg(format!("eval \"unset {SCRIPT_VARIABLE}; ${SCRIPT_VARIABLE}\""));
    shell
        .env(SCRIPT_VARIABLE, script)
        .stdout(private::append(&log)?)
        .stderr(private::append(&log)?);
    let status = shell.status().await.cannot("start on_settled")?;
    if status.success() {
        return Ok(());
    }
    Err(Code::Io
        .error(format!("on_settled failed with {status}"))
        .hint(format!("its output is in {}", log.display())))
}
