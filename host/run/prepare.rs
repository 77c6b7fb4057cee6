//! What comes before the agent: its workspace, set-up, and a first try of the check.

use std::path::PathBuf;
use std::time::Duration;

use tokio::time::Instant;

use super::brief;
use super::context::RunContext;
use super::executor::{CommandEnd, Executor, Script};
use super::sandbox::Sandbox;
use crate::base::error::{Code, IoContext, Result};
use crate::disk::{files, private};
use crate::model::{
    Change, Ending, EventType, Exit, Failing, Launch, ShellCommand, Snapshot, Start, Work,
    WorkChange,
};
use crate::plugin;
use crate::workspace::{InstalledCopy, Workspace, snapshot};

/// How long a check is watched for failing to start: the first time, and once it has started before.
const FIRST_TRIAL: Duration = Duration::from_secs(3);
const LATER_TRIAL: Duration = Duration::from_millis(50);

/// Readies `sandbox` for the agent: as an earlier run left it, or else anew.
/// Returns the run's ending if the agent is not to start.
pub async fn prepare(
    run: &RunContext<'_>,
    executor: &mut Executor<'_>,
    sandbox: &mut Option<Sandbox>,
    deadline: Instant,
) -> Result<Option<Ending>> {
    let project = run.workspace_project()?;
    let work = run.task()?.work().clone();
    if run.task_folder.old_checkout().is_some() {
        // Agents keep a conversation under the path that they worked at, which is now another.
        run.record(EventType::RunNoted, vec![Change::Session(None)])?;
    }
    if let Some(workspace) = run.task_folder.reopen(&project, &work).await? {
        *sandbox = Some(Sandbox::new(run, run.task_folder.path(), Some(workspace))?);
        return Ok(None);
    }

    let snapshot = starting_point(run, &work).await?;
    if let Some(ending) = try_check(run, executor, &snapshot, deadline).await? {
        return Ok(Some(ending));
    }
    let mut workspace = None;
    if let Some(snapshot) = snapshot {
        let start = snapshot.commit.clone();
        let base = work.base_commit.or(run.launch.base.clone()).unwrap_or(start.clone());
        workspace =
            Some(Workspace::create(&project, &run.task_folder.workspace(), snapshot, &[]).await?);
        let checked_out = Change::Work(WorkChange::CheckedOut { start, base });
        run.record(EventType::RunCheckedOut, vec![checked_out])?;
    }
    let sandbox = sandbox.insert(Sandbox::new(run, run.task_folder.path(), workspace)?);
    get_ready(run, executor, sandbox, deadline).await
}

async fn starting_point(run: &RunContext<'_>, work: &Work) -> Result<Option<Snapshot>> {
    let launch = &run.launch;
    let snapshot = launch.start.snapshot();
    // A crash has cost the task its workspace, but not the work that was saved from it.
    if work.unfinished {
        return Err(Code::Io.error(
        "its workspace was lost in the middle of a merge, so its saved work may have conflict markers",
    ));
    } else if let Some(saved) = work.result_commit.clone() {
        return Ok(Some(Snapshot::at(saved, snapshot.and_then(|start| start.branch.clone()))));
    } else if snapshot.is_some() {
        return Ok(snapshot.cloned());
    }
    // A task from a store of format 1 was submitted without one.
    let taken = snapshot::of_working_tree(launch).await?;
    if let Some(taken) = &taken {
        snapshot::hold(&launch.project, taken, &[&run.task_id]).await?;
    }
    Ok(taken)
}

/// Runs the set-up and the failing command, and notes for the brief what they showed.
async fn get_ready(
    run: &RunContext<'_>,
    executor: &mut Executor<'_>,
    sandbox: &mut Sandbox,
    deadline: Instant,
) -> Result<Option<Ending>> {
    if let Some(ending) = set_up(run, executor, sandbox, deadline).await? {
        return Ok(Some(ending));
    } else if run.launch.setup.is_some()
        && let Some(workspace) = &mut sandbox.workspace
    {
        workspace.note_setup().await?;
    }
    let mut findings = brief::workspace_notes(&add_notes(run, sandbox)?);
    if let Some(failing) = &run.launch.failing {
        match reproduce(run, executor, sandbox, failing, deadline).await? {
            Ok(finding) => findings += &finding,
            Err(ending) => return Ok(Some(ending)),
        }
    }
    if !findings.is_empty() {
        let path = run.task_folder.findings();
        std::fs::write(&path, findings).cannot_at("write", &path)?;
    }
    if let Some(workspace) = &sandbox.workspace {
        workspace.mark_in_use()?;
    }
    Ok(None)
}

async fn set_up(
    run: &RunContext<'_>,
    executor: &mut Executor<'_>,
    sandbox: &mut Sandbox,
    deadline: Instant,
) -> Result<Option<Ending>> {
    let Some(setup) = run.launch.setup_script() else { return Ok(None) };
    let (stop, _) = executor.run_script(sandbox, Script::Setup, &setup, deadline).await?;
    Ok((!stop.is_success()).then(|| stop.ending(run, Ending::SetupFailed)))
}

/// Tells the user how the workspace differs from their tree. Returns what the agent should know of it.
fn add_notes(run: &RunContext, sandbox: &Sandbox) -> Result<Vec<String>> {
    let launch = &run.launch;
    let Some(workspace) = &sandbox.workspace else { return Ok(Vec::new()) };
    let mut about_the_check = Vec::new();
    if launch.check.is_some() && launch.setup.is_none() {
        let copies = InstalledCopy::find(&launch.project, workspace.environments());
        about_the_check.extend(copies.iter().map(InstalledCopy::explanation));
    }
    let withheld = workspace.withheld();
    if launch.check.is_some() && !withheld.is_empty() {
        let paths = files::list(&withheld);
        about_the_check.push(format!(
            "these may hold secrets, so the run has them only as far as they are committed: {paths}"
        ));
    }
    let is_at_head =
        matches!(&launch.start, Start::Head(head) if head.commit == workspace.snapshot().commit);
    let left_out =
        (is_at_head && workspace.lacks_users_changes()).then(|| Launch::CHANGES_LEFT_OUT.into());
    let notes: Vec<_> = left_out.into_iter().chain(about_the_check.clone()).collect();
    if !notes.is_empty() {
        run.record(EventType::RunNoted, vec![Change::Notes(notes)])?;
    }
    Ok(about_the_check)
}

/// Runs the command that is to be fixed, and returns what the brief should say of it.
/// What it builds stays for the agent, as if the agent had run it.
async fn reproduce(
    run: &RunContext<'_>,
    executor: &mut Executor<'_>,
    sandbox: &mut Sandbox,
    failing: &Failing,
    deadline: Instant,
) -> Result<Result<String, Ending>> {
    let command = executor.secrets.hide(&failing.command).into();
    let activity = Change::Activity { label: "running the failing command", command };
    run.record(EventType::RunReproducing, vec![activity])?;
    let before = sandbox.workspace.as_ref().map(Workspace::changes).transpose()?;
    // A command that hangs is a failure too, and the agent must have time left to fix it.
    let patience = Instant::now() + (deadline - Instant::now()) / 2;
    let script = run.launch.as_typed(&failing.command);
    let (stop, output) = executor.run_script(sandbox, Script::Failing, &script, patience).await?;
    let outcome = match stop {
        CommandEnd::Exited(exit) if cannot_start(exit) => {
            return Ok(Err(unstartable(exit, &output)));
        }
        _ if stop.is_success() && !failing.has_other_evidence => {
            return Ok(Err(Ending::NothingToFix));
        }
        CommandEnd::Exited(exit) => exit.to_string(),
        CommandEnd::TimedOut => "was stopped after half of the run's time".into(),
        stop => return Ok(Err(stop.ending(run, Ending::SetupFailed))),
    };
    if let Some((workspace, before)) = sandbox.workspace.as_mut().zip(before) {
        workspace.undo_since(&before).await?;
    }
    Ok(Ok(brief::first_run(&outcome, &output)))
}

/// Finds a check that cannot start, before an agent is paid. It is cut short, so it gets its own sandbox.
async fn try_check(
    run: &RunContext<'_>,
    executor: &mut Executor<'_>,
    snapshot: &Option<Snapshot>,
    deadline: Instant,
) -> Result<Option<Ending>> {
    let launch = &run.launch;
    let is_run_anyway =
        launch.failing.as_ref().map(|failing| &failing.command) == launch.check.as_ref();
    let Some(check) = launch.check_script() else { return Ok(None) };
    if is_run_anyway {
        return Ok(None);
    }
    let has_started = started_mark(run, &check)?;
    let patience = match (has_started.exists(), &launch.setup) {
        (false, _) => FIRST_TRIAL,
        (true, None) => LATER_TRIAL,
        // That would cost a whole set-up each time.
        (true, Some(_)) => return Ok(None),
    };
    let mut sandbox = Sandbox::throwaway(run, snapshot.clone(), &[]).await?;
    let trial = async {
        if let Some(ending) = set_up(run, executor, &mut sandbox, deadline).await? {
            return Ok(Some(ending));
        }
        let limit = deadline.min(Instant::now() + patience);
        match executor.run_script(&mut sandbox, Script::Trial, &check, limit).await? {
            (CommandEnd::Exited(exit), output) if cannot_start(exit) => {
                private::remove_tree(&has_started).map(|()| Some(unstartable(exit, &output)))
            }
            (CommandEnd::Exited(_) | CommandEnd::TimedOut, _) => {
                private::write(&has_started, b"").map(|()| None)
            }
            (stop, _) => Ok(Some(stop.ending(run, Ending::SetupFailed))),
        }
    };
    let ending = trial.await;
    sandbox.throw_away(run, None);
    ending
}

/// A file that exists once this check has been seen to start in this project.
fn started_mark(run: &RunContext, check: &ShellCommand) -> Result<PathBuf> {
    let launch = &run.launch;
    let known = format!("{:?}", (&launch.project, &launch.setup, &check.command, &check.folder));
    Ok(run.store.folder("started-checks")?.join(&plugin::digest(known.as_bytes())[..32]))
}

/// For a check that has just failed to start after all, so that the next task tries it first.
pub fn forget_that_it_started(run: &RunContext, check: &ShellCommand, exit: Exit) -> Result<()> {
    if cannot_start(exit) { private::remove_tree(&started_mark(run, check)?) } else { Ok(()) }
}

/// A shell's codes for a program that it may not run, and one that it cannot find.
fn cannot_start(exit: Exit) -> bool {
    matches!(exit.exit_code, Some(126 | 127))
}

fn unstartable(exit: Exit, output: &str) -> Ending {
    let said = output
        .lines()
        .rfind(|line| line.contains(|c: char| c.is_ascii_alphabetic()))
        .unwrap_or_default();
    Ending::CheckCannotStart { exit, said: crate::base::text::one_line(said, 300) }
}
