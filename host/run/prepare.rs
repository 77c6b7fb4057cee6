//! What comes before the agent: its workspace, set-up, and a first try of the check.

use std::ops::ControlFlow::{self, Break, Continue};

use tokio::time::Instant;

use super::check_trial::{self, cannot_start, unstartable};
use super::context::{RunContext, hidden_for_the_cli};
use super::executor::{CommandEnd, Executor, Script};
use super::sandbox::Sandbox;
use crate::base::error::{Code, IoContext, Result};
use crate::brief;
use crate::disk::files;
use crate::model::{Change, Ending, EventType, Failing, Launch, Snapshot, Start, Work, WorkChange};
use crate::workspace::{InstalledCopy, Workspace, snapshot};

/// Readies `sandbox` for the agent: as an earlier run left it, or else anew.
/// It breaks, with the run's ending, if the agent is not to start.
pub async fn prepare(
    run: &RunContext<'_>,
    executor: &mut Executor<'_>,
    sandbox: &mut Option<Sandbox>,
    deadline: Instant,
) -> Result<ControlFlow<Ending>> {
    let project = run.workspace_project()?;
    let work = run.task()?.work().clone();
    if run.task_folder.old_checkout().is_some() {
        // Agents keep a conversation under the path that they worked at, which is now another.
        run.record(EventType::RunNoted, vec![Change::Session(None)])?;
    }
    if let Some(workspace) = run.task_folder.reopen(&project, &work).await? {
        *sandbox = Some(Sandbox::new(run, run.task_folder.path(), Some(workspace))?);
        return Ok(Continue(()));
    }

    let snapshot = starting_point(run, &work).await?;
    if let Break(ending) = check_trial::try_check(run, executor, &snapshot, deadline).await? {
        return Ok(Break(ending));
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
            "its workspace was lost in the middle of a merge, so its saved work may have conflict \
             markers",
        ));
    } else if let Some(saved) = work.result_commit.clone() {
        return Ok(Some(snapshot.cloned().unwrap_or_default().moved_to(saved)));
    } else if snapshot.is_some() {
        return Ok(snapshot.cloned());
    }
    // Research in a folder without git has none, and gets none here. A task of store format 1 does.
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
) -> Result<ControlFlow<Ending>> {
    if let Break(ending) = executor.run_setup(sandbox, deadline).await? {
        return Ok(Break(ending));
    } else if run.launch.setup.is_some()
        && let Some(workspace) = &mut sandbox.workspace
    {
        workspace.note_setup().await?;
    }
    let mut notes = brief::workspace_notes(&add_notes(run, sandbox)?);
    if let Some(workspace) = &sandbox.workspace {
        let mut hidden = hidden_for_the_cli(&run.spec.recipe, &run.launch);
        hidden.retain(|name| workspace.tracks_any_named(name));
        notes += &brief::hidden_files(&hidden);
    }
    if let Some(failing) = &run.launch.failing {
        match reproduce(run, executor, sandbox, failing, deadline).await? {
            Continue(note) => notes += &note,
            Break(ending) => return Ok(Break(ending)),
        }
    }
    if !notes.is_empty() {
        let path = run.task_folder.brief_notes();
        std::fs::write(&path, notes).cannot_at("write", &path)?;
    }
    if let Some(workspace) = &sandbox.workspace {
        workspace.mark_in_use()?;
    }
    Ok(Continue(()))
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
) -> Result<ControlFlow<Ending, String>> {
    let command = executor.secrets.hide(&failing.command).into();
    let activity = Change::Activity { label: "running the failing command", command };
    run.record(EventType::RunReproducing, vec![activity])?;
    let before = sandbox.workspace.as_ref().map(Workspace::changes).transpose()?;
    // A command that hangs is a failure too, and the agent must have time left to fix it.
    let patience = Instant::now() + (deadline - Instant::now()) / 2;
    let script = run.launch.as_typed(&failing.command);
    let (end, output) = executor.run_script(sandbox, Script::Failing, &script, patience).await?;
    let outcome = match end {
        CommandEnd::Exited(exit) if cannot_start(exit) => {
            return Ok(Break(unstartable(&run.launch, exit, &output)));
        }
        _ if end.is_success() && !failing.has_other_evidence => {
            return Ok(Break(Ending::NothingToFix));
        }
        CommandEnd::Exited(exit) => exit.to_string(),
        CommandEnd::TimedOut => "was stopped after half of the run's time".into(),
        CommandEnd::Interrupted(ending) => return Ok(Break(ending)),
    };
    if let Some((workspace, before)) = sandbox.workspace.as_mut().zip(before) {
        workspace.undo_since(&before).await?;
    }
    Ok(Continue(brief::first_run(&outcome, &output)))
}
