//! Runs one of errand's own shell scripts on what an agent left.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};

use super::toolchains::Toolchains;
use super::{Confinement, Handoff, landlock_abi};
use crate::base::error::{Code, IoContext, Result};
use crate::base::logging::OrLog;
use crate::base::text::one_line;

const TIME: Duration = Duration::from_secs(600);

/// It starts in the first of `writable`. It reads only those, `readable` and the system's programs.
pub async fn run_script(
    script: &str,
    env: &[(&str, &OsStr)],
    mut readable: Vec<PathBuf>,
    writable: &[PathBuf],
) -> Result<()> {
    let search_path = crate::agent::search_path();
    let mut programs = Toolchains::default();
    for folder in &search_path {
        programs.add_program(&folder.join("git"));
    }
    readable.extend(search_path.into_iter().chain(programs.readable));
    let confinement = Confinement {
        landlock_abi: landlock_abi(),
        readable,
        writable: writable.into(),
        ports: Some(Vec::new()),
        ..Confinement::default()
    };
    let handoff =
        Handoff::new(&["sh", "-c", script].map(String::from), &writable[0], Some(&confinement))?;
    let mut command = tokio::process::Command::from(handoff.command()?);
    command.env_clear().envs(env.iter().copied()).env("PATH", crate::agent::joined_search_path());
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped()).process_group(0);
    let child = command.spawn().cannot("start a script")?;
    let group = child.id().and_then(|id| Pid::from_raw(id as i32));
    handoff.finish()?;
    let Ok(output) = tokio::time::timeout(TIME, child.wait_with_output()).await else {
        if let Some(group) = group {
            kill_process_group(group, Signal::KILL).or_log("kill a script that took too long");
        }
        return Err(Code::Io.error("git took too long"));
    };
    let output = output.cannot("run a script")?;
    if output.status.success() {
        return Ok(());
    }
    let said = one_line(&String::from_utf8_lossy(&output.stderr), 500);
    Err(Code::Io.error(format!("git failed ({}): {said}", output.status)))
}
