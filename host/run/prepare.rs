//! What comes before the agent: its workspace, set-up, and a first try of the check.

use std::time::Duration;

use serde_json::json;
use tokio::time::Instant;

use super::brief;
use super::job::Job;
use super::site::Site;
use super::stage::{Script, Stage, Stop};
use crate::error::{IoContext, Result};
use crate::model::{Authority, Ending, EventType, Exit, Launch, Snapshot};
use crate::workspace::{InstalledCopy, Workspace, snapshot};
use crate::{files, plugin, private};

/// How long a check is watched for failing to start: the first time, and once it has started before.
const FIRST_TRIAL: Duration = Duration::from_secs(3);
const LATER_TRIAL: Duration = Duration::from_millis(50);

/// The agent's workspace as an earlier run left it, or else a new one. Says too whether it is new.
pub async fn open_workspace(job: &Job<'_>) -> Result<(Option<Workspace>, bool)> {
    if let Some(workspace) =
        job.task_folder.reopen(&job.workspace_project()?, &job.details()?.work).await?
    {
        return Ok((Some(workspace), false));
    }
    let Some(snapshot) = starting_point(job).await? else { return Ok((None, true)) };
    let work = job.details()?.work;
    let base = work.base_commit.or(job.launch.base.clone()).unwrap_or(snapshot.commit.clone());
    let facts = json!({"start_commit": snapshot.commit, "base_commit": base});
    let payload = json!({"commit": snapshot.commit});
    let workspace =
        Workspace::create(&job.workspace_project()?, &job.task_folder.workspace(), snapshot, &[])
            .await?;
    job.note(EventType::RunCheckedOut, payload, facts)?;
    Ok((Some(workspace), true))
}

async fn starting_point(job: &Job<'_>) -> Result<Option<Snapshot>> {
    let launch = &job.launch;
    let at = |commit| Snapshot { commit, branch: launch.branch.clone(), ..Snapshot::default() };
    // A crash has cost the task its workspace, but not the work that was saved from it.
    if let Some(saved) = job.details()?.work.result_commit {
        return Ok(Some(at(saved)));
    }
    let dependencies = job.store.dependencies(job.task)?.into_iter();
    let earlier = dependencies.filter(|task| task.project.as_ref() == Some(&launch.project));
    let builds_on_them = launch.authority > Authority::Edit && launch.base.is_none();
    let snapshot = match earlier.filter_map(|task| task.details.work.branch_commit).next_back() {
        Some(commit) if builds_on_them => Some(at(commit)),
        _ if launch.snapshot.is_some() => return Ok(launch.snapshot.clone()),
        _ => snapshot::take(launch).await?,
    };
    if let Some(snapshot) = &snapshot {
        snapshot::hold(&launch.project, snapshot, &[&job.task_id]).await?;
    }
    Ok(snapshot)
}

/// Readies a new site for the agent. Returns the run's ending if it is not to start.
pub async fn prepare(
    job: &Job<'_>,
    stage: &mut Stage<'_>,
    site: &mut Site,
    deadline: Instant,
) -> Result<Option<Ending>> {
    let launch = &job.launch;
    if let Some(setup) = launch.setup_script() {
        let (stop, _) = stage.run_script(site, Script::Setup, &setup, deadline).await?;
        if !stop.is_success() {
            return Ok(Some(stop.ending(job, Ending::SetupFailed)));
        }
        site.workspace.as_mut().map(Workspace::note_setup).transpose()?;
    }
    let notes = add_notes(job, site)?;
    let mut findings = brief::workspace_notes(&notes);
    if launch.failing.is_some() || launch.check.is_some() {
        let before = site.workspace.as_ref().map(Workspace::changes).transpose()?;
        let ending = try_commands(job, stage, site, deadline, &mut findings).await?;
        if ending.is_some() {
            return Ok(ending);
        } else if let Some((workspace, before)) = site.workspace.as_mut().zip(before) {
            workspace.undo_since(&before).await?;
        }
    }
    if !findings.is_empty() {
        let path = job.task_folder.findings();
        std::fs::write(&path, findings).cannot_at("write", &path)?;
    }
    site.workspace.as_ref().map(Workspace::mark_in_use).transpose().map(|_| None)
}

/// Tells the user how the workspace differs from their tree. Returns what the agent should know of it.
fn add_notes(job: &Job, site: &Site) -> Result<Vec<String>> {
    let launch = &job.launch;
    let Some(workspace) = &site.workspace else { return Ok(Vec::new()) };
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
        launch.starts_from_head && launch.commit.as_ref() == Some(&workspace.snapshot().commit);
    let left_out =
        (is_at_head && workspace.lacks_users_changes()).then(|| Launch::CHANGES_LEFT_OUT.into());
    let notes: Vec<_> = left_out.into_iter().chain(about_the_check.clone()).collect();
    if !notes.is_empty() {
        let all = [&launch.notes[..], &notes].concat();
        job.note(EventType::RunNoted, json!({"note": notes.join("; ")}), json!({"notes": all}))?;
    }
    Ok(about_the_check)
}

/// Finds, before an agent is paid, a command that cannot start or has nothing to fix.
async fn try_commands(
    job: &Job<'_>,
    stage: &mut Stage<'_>,
    site: &mut Site,
    deadline: Instant,
    findings: &mut String,
) -> Result<Option<Ending>> {
    let launch = &job.launch;
    if let Some(failing) = &launch.failing {
        job.note(
            EventType::RunReproducing,
            json!({"note": stage.secrets.hide(&failing.command)}),
            json!({"progress": {"note": "running the failing command"}}),
        )?;
        // A command that hangs is a failure too, and the agent must have time left to fix it.
        let patience = Instant::now() + (deadline - Instant::now()) / 2;
        let (stop, output) = stage
            .run_script(site, Script::Trial, &launch.as_typed(&failing.command), patience)
            .await?;
        let outcome = match stop {
            Stop::Exited(exit) if cannot_start(exit) => {
                return Ok(Some(unstartable(exit, &output)));
            }
            Stop::Exited(exit) if exit.exit_code == Some(0) && !failing.has_other_evidence => {
                return Ok(Some(Ending::NothingToFix));
            }
            Stop::Exited(exit) => exit.to_string(),
            Stop::TimedOut => "was stopped after half of the run's time".into(),
            stop => return Ok(Some(stop.ending(job, Ending::SetupFailed))),
        };
        *findings += &brief::first_run(&outcome, &output);
    }
    let is_tried = launch.failing.as_ref().map(|failing| &failing.command) == launch.check.as_ref();
    let Some(check) = launch.check_script().filter(|_| !is_tried) else { return Ok(None) };

    let known = format!("{:?}", (&launch.project, &launch.setup, &check.command, &check.folder));
    let has_started =
        job.store.folder("started-checks")?.join(&plugin::digest(known.as_bytes())[..32]);
    let patience = Instant::now() + if has_started.exists() { LATER_TRIAL } else { FIRST_TRIAL };
    match stage.run_script(site, Script::Trial, &check, patience.min(deadline)).await? {
        (Stop::Exited(exit), output) if cannot_start(exit) => {
            private::remove_tree(&has_started)?;
            Ok(Some(unstartable(exit, &output)))
        }
        (Stop::Exited(_) | Stop::TimedOut, _) => private::write(&has_started, b"").map(|()| None),
        (stop, _) => Ok(Some(stop.ending(job, Ending::SetupFailed))),
    }
}

/// A shell's codes for a program that it may not run, and one that it cannot find.
fn cannot_start(exit: Exit) -> bool {
    matches!(exit.exit_code, Some(126 | 127))
}

fn unstartable(exit: Exit, output: &str) -> Ending {
    let said = output.lines().rfind(|line| !line.trim().is_empty()).unwrap_or_default();
    Ending::CheckCannotStart { exit, said: crate::text::one_line(said, 300) }
}
