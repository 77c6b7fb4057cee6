//! A first try of the check, before the agent, to see whether it can start at all.

use std::ops::ControlFlow::{self, Break, Continue};
use std::path::PathBuf;
use std::time::Duration;

use tokio::time::Instant;

use super::context::RunContext;
use super::executor::{CommandEnd, Executor, Script};
use super::sandbox::Sandbox;
use crate::base::error::Result;
use crate::base::text::one_line;
use crate::confine;
use crate::disk::{private, relocation};
use crate::model::{Ending, Exit, Launch, ShellCommand, Snapshot};
use crate::plugin;

/// How long a check is watched for failing to start: the first time, and once it has started before.
const FIRST_TRIAL: Duration = Duration::from_secs(3);
const LATER_TRIAL: Duration = Duration::from_millis(50);

/// Finds a check that cannot start, before an agent is paid. It is cut short, so it gets its own sandbox.
pub async fn try_check(
    run: &RunContext<'_>,
    executor: &mut Executor<'_>,
    snapshot: &Option<Snapshot>,
    deadline: Instant,
) -> Result<ControlFlow<Ending>> {
    let launch = &run.launch;
    let is_run_anyway =
        launch.failing.as_ref().map(|failing| &failing.command) == launch.check.as_ref();
    let Some(check) = launch.check_script() else { return Ok(Continue(())) };
    if is_run_anyway {
        return Ok(Continue(()));
    }
    let has_started = started_mark(run, &check)?;
    let patience = match (has_started.exists(), &launch.setup) {
        (false, _) => FIRST_TRIAL,
        (true, None) if confine::namespaces().is_ok() => LATER_TRIAL,
        // That would cost a whole set-up, or a copy of all that is lent, each time.
        (true, _) => return Ok(Continue(())),
    };
    let mut sandbox = Sandbox::throwaway(run, snapshot.clone(), &[]).await?;
    let trial = async {
        if let Break(ending) = executor.run_setup(&mut sandbox, deadline).await? {
            return Ok(Break(ending));
        }
        let limit = deadline.min(Instant::now() + patience);
        match executor.run_script(&mut sandbox, Script::Trial, &check, limit).await? {
            (CommandEnd::Exited(exit), output) if cannot_start(exit) => {
                private::remove_tree(&has_started)
                    .map(|()| Break(unstartable(launch, exit, &output)))
            }
            (CommandEnd::Exited(_) | CommandEnd::TimedOut, _) => {
                private::write(&has_started, b"").map(Continue)
            }
            (CommandEnd::Interrupted(ending), _) => Ok(Break(ending)),
        }
    };
    let ending = trial.await;
    sandbox.throw_away(run, None);
    ending
}

/// A file that exists once this check has been seen to start in this project.
fn started_mark(run: &RunContext, check: &ShellCommand) -> Result<PathBuf> {
    let launch = &run.launch;
    let known = [
        launch.project.as_os_str().as_encoded_bytes(),
        launch.setup.as_deref().unwrap_or_default().as_bytes(),
        check.command.as_bytes(),
        check.folder.as_os_str().as_encoded_bytes(),
    ];
    Ok(run.store.folder("started-checks")?.join(&plugin::digest(&known.join(&0))[..32]))
}

/// For a check that has just failed to start after all, so that the next task tries it first.
pub fn forget_that_it_started(run: &RunContext, check: &ShellCommand, exit: Exit) -> Result<()> {
    if cannot_start(exit) { private::remove_tree(&started_mark(run, check)?) } else { Ok(()) }
}

/// A shell's codes for a program that it may not run, and one that it cannot find.
pub fn cannot_start(exit: Exit) -> bool {
    matches!(exit.exit_code, Some(126 | 127))
}

pub fn unstartable(launch: &Launch, exit: Exit, output: &str) -> Ending {
    let last_line = output.lines().rfind(|line| line.contains(|c: char| c.is_ascii_alphabetic()));
    let mut said = one_line(last_line.unwrap_or_default(), 300);
    if let Some(why) = names_the_users_tree(launch, &said) {
        said += &format!("; {why}");
    } else if said.contains(": /") && !relocation::mentions(said.as_bytes(), &launch.project) {
        said += "; a run sees a program outside the project only if its folder is on PATH, so \
                 activate its environment first";
    }
    Ending::CheckCannotStart { exit, said }
}

/// What to say if a command's `output` shows that it looked for the project at the project's own path.
pub fn names_the_users_tree(launch: &Launch, output: &str) -> Option<String> {
    let is_cause =
        confine::namespaces().is_err() && relocation::mentions(output.as_bytes(), &launch.project);
    is_cause.then(|| {
        format!(
            "something in it names your own tree, {}, and without user namespaces it runs in \
             a copy at another path. Use a relative path, or have `--setup` make that file again",
            launch.project.display()
        )
    })
}
