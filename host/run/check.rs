//! Runs the user's check on the very commit that is to be delivered, and on nothing else of the agent's.

use std::path::PathBuf;

use bstr::BString;
use tokio::time::Instant;

use super::check_trial;
use super::context::RunContext;
use super::executor::{Executor, Script};
use super::sandbox::Sandbox;
use crate::base::error::Result;
use crate::confine;
use crate::disk::files;
use crate::model::{Authority, Change, Ending, EventType, ShellCommand, Snapshot};
use crate::workspace::{Changes, Found, InstalledCopy, Workspace};

pub struct Check<'a> {
    pub run: &'a RunContext<'a>,
    pub script: ShellCommand,
    /// `None` for research that read the project's folder as it is.
    pub snapshot: Option<Snapshot>,
    pub found: &'a Found,
}

enum Verdict {
    Passed,
    /// It passed, but the user changed these lent folders meanwhile, so it may have used their build.
    Disturbed(Vec<BString>),
    /// The same, in this folder outside the project.
    DisturbedOutside(PathBuf),
    Overruled(Ending),
}

/// What a check no longer shares with the user, since they keep changing it.
#[derive(Default)]
struct Apart {
    /// It gets copies of these.
    folders: Vec<BString>,
    cargo_target: bool,
}

impl Check<'_> {
    /// Returns what overrules the agent's "done", if anything does.
    pub async fn run(&self, executor: &mut Executor<'_>) -> Result<Option<Ending>> {
        let command = executor.secrets.hide(&self.script.command).into();
        let activity = Change::Activity { label: "running the check", command };
        self.run.record(EventType::RunChecking, vec![activity])?;
        let mut apart = Apart::default();
        let mut was_disturbed = false;
        loop {
            match self.attempt(executor, Script::Check, &apart).await? {
                Verdict::Passed => return Ok(None),
                // A copy cannot be disturbed, but it may be large, so it is the second resort.
                Verdict::Disturbed(folders) if was_disturbed => apart.folders.extend(folders),
                Verdict::DisturbedOutside(_) if was_disturbed && !apart.cargo_target => {
                    apart.cargo_target = true
                }
                Verdict::DisturbedOutside(folder) if was_disturbed => {
                    let why = format!(
                        "the check passed, but perhaps on your build: {} changed each time that it ran",
                        folder.display()
                    );
                    return Ok(Some(Ending::Held(why)));
                }
                Verdict::Disturbed(_) | Verdict::DisturbedOutside(_) => was_disturbed = true,
                Verdict::Overruled(ending) => {
                    let ending = self.explain(executor, ending).await?;
                    return Ok(Some(self.explain_lack_of_mounts(ending)));
                }
            }
        }
    }

    /// Says so if the check failed only for want of what git ignores.
    async fn explain(&self, executor: &mut Executor<'_>, mut ending: Ending) -> Result<Ending> {
        let left_out = &self.found.left_out;
        let Ending::CheckFailed { why: why @ None, exit, .. } = &mut ending else {
            return Ok(ending);
        };
        check_trial::forget_that_it_started(self.run, &self.script, *exit)?;
        if left_out.is_empty() {
            return Ok(ending);
        }
        match self.attempt(executor, Script::CheckWithIgnored, &Apart::default()).await? {
            Verdict::Passed | Verdict::Disturbed(_) | Verdict::DisturbedOutside(_) => {
                let paths = files::list(left_out);
                *why = Some(format!(
                    "it passes only with files that git ignores: {paths}. Source code among them \
                     needs `git add -f`. Packages and build outputs must not be committed: the \
                     check itself, or `--setup`, has to make them"
                ));
            }
            Verdict::Overruled(stopped @ (Ending::Cancelled | Ending::Lost(_))) => {
                return Ok(stopped);
            }
            Verdict::Overruled(_) => {}
        }
        Ok(ending)
    }

    /// Says so if the check may have failed only because its workspace is not at the project's path.
    fn explain_lack_of_mounts(&self, mut ending: Ending) -> Ending {
        let launch = &self.run.launch;
        if let Ending::CheckFailed { why: why @ None, output, .. } = &mut ending
            && self.snapshot.is_some()
            && confine::namespaces().is_err()
        {
            let not_lent = |folder: &PathBuf| {
                format!("without user namespaces, {} is not lent", folder.display())
            };
            *why = check_trial::names_the_users_tree(launch, output)
                .or_else(|| launch.lend.first().map(not_lent));
        }
        ending
    }

    async fn attempt(
        &self,
        executor: &mut Executor<'_>,
        kind: Script,
        apart: &Apart,
    ) -> Result<Verdict> {
        let mut sandbox =
            Sandbox::throwaway(self.run, self.snapshot.clone(), &apart.folders).await?;
        if apart.cargo_target {
            sandbox.keep_cargo_target_apart();
        }
        let mut changes = None;
        let verdict = self.run_scripts(executor, &mut sandbox, kind, &mut changes).await;
        sandbox.throw_away(self.run, changes);
        verdict
    }

    /// `changes` gets those of the workspace, if they had to be found.
    async fn run_scripts(
        &self,
        executor: &mut Executor<'_>,
        sandbox: &mut Sandbox,
        kind: Script,
        changes: &mut Option<Changes>,
    ) -> Result<Verdict> {
        let run = self.run;
        let launch = &run.launch;
        if let Some(workspace) = &mut sandbox.workspace {
            let agents = run.task_folder.workspace();
            if launch.authority == Authority::Edit {
                workspace.add_unfiltered(&agents).await?;
            }
            if kind == Script::CheckWithIgnored {
                workspace.add_parked(&agents, &self.found.left_out)?;
            }
        }
        let deadline = Instant::now() + launch.options.timeout;
        let failed = |exit, output, why| Ending::CheckFailed { exit, output, why };
        if let Some(setup) = launch.setup_script() {
            let (end, output) =
                executor.run_script(sandbox, Script::Setup, &setup, deadline).await?;
            if !end.is_success() {
                let why = Some("it was the set-up before it that failed".into());
                return Ok(Verdict::Overruled(end.ending(run, |exit| failed(exit, output, why))));
            }
        }
        let (end, output) = executor.run_script(sandbox, kind, &self.script, deadline).await?;
        if !end.is_success() {
            return Ok(Verdict::Overruled(end.ending(run, |exit| failed(exit, output, None))));
        }
        let Some(workspace) = &sandbox.workspace else { return Ok(Verdict::Passed) };

        let edited = workspace.edited(changes.insert(workspace.changes()?)).await?;
        if !edited.is_empty() {
            let who = if launch.setup.is_some() { "it or the set-up" } else { "it" };
            let paths = files::list(&edited);
            let why = format!(
                "{who} changed tracked files, so it did not pass on what would be delivered: {paths}"
            );
            return Ok(Verdict::Overruled(end.ending(run, |exit| failed(exit, output, Some(why)))));
        }
        Ok(self.audit_pass(sandbox, workspace, kind, &mut executor.warnings))
    }

    /// Whether a check that passed did so on the agent's changes, and not on something of the user's.
    fn audit_pass(
        &self,
        sandbox: &Sandbox,
        workspace: &Workspace,
        kind: Script,
        warnings: &mut Vec<String>,
    ) -> Verdict {
        let launch = &self.run.launch;
        let copies = InstalledCopy::find(&launch.project, workspace.environments());
        if let Some(copy) =
            copies.iter().find(|copy| launch.setup.is_none() && copy.shadows(&self.found.changed))
        {
            let why = format!(
                "the check passed, but perhaps not on these changes: {}",
                copy.explanation()
            );
            return Verdict::Overruled(Ending::Held(why));
        }
        let disturbed = workspace.disturbed();
        if !disturbed.is_empty() {
            return Verdict::Disturbed(disturbed);
        } else if let Some(&folder) = sandbox.disturbed_neighbours().first() {
            return Verdict::DisturbedOutside(folder.into());
        }
        if kind == Script::CheckWithIgnored {
            return Verdict::Passed;
        }
        let modules = workspace.stale_modules(&self.found.changed);
        if !modules.is_empty() {
            return Verdict::Overruled(Ending::Held(not_built_again(&modules)));
        }
        let doubtful = workspace.doubtful_outputs(&self.found.changed);
        if !doubtful.is_empty() {
            warnings.push(not_built_again(&doubtful));
        }
        Verdict::Passed
    }
}

fn not_built_again(outputs: &[BString]) -> String {
    format!(
        "the check passed, but it did not build these again, which come from your version of their sources: {}; \
         if it uses them, have it or `--setup` build them",
        files::list(outputs)
    )
}
