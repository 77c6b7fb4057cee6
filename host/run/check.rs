//! Runs the user's check on the very commit that is to be delivered, and on nothing else of the agent's.

use bstr::BString;
use serde_json::json;
use tokio::time::Instant;

use super::job::Job;
use super::site::Site;
use super::stage::{Script, Stage};
use crate::error::Result;
use crate::model::{Ending, EventType, ShellCommand, Snapshot};
use crate::workspace::{Changes, Found, InstalledCopy, Workspace};
use crate::{files, private};

pub struct Check<'a> {
    pub job: &'a Job<'a>,
    pub script: ShellCommand,
    /// `None` for research that read the project's folder as it is.
    pub snapshot: Option<Snapshot>,
    pub found: &'a Found,
}

enum Verdict {
    Passed,
    /// It passed, but the user changed these lent folders meanwhile, so it may have used their build.
    Disturbed(Vec<BString>),
    Overruled(Ending),
}

impl Check<'_> {
    /// Returns what overrules the agent's "done", if anything does.
    pub async fn run(&self, stage: &mut Stage<'_>) -> Result<Option<Ending>> {
        let note = json!({"note": stage.secrets.hide(&self.script.command)});
        self.job.note(
            EventType::RunChecking,
            note,
            json!({"progress": {"note": "running the check"}}),
        )?;
        let mut to_copy = Vec::new();
        let mut was_disturbed = false;
        loop {
            match self.attempt(stage, &to_copy, &[]).await? {
                Verdict::Passed => return Ok(None),
                // A copy cannot be disturbed, but it may be large, so it is the second resort.
                Verdict::Disturbed(folders) if was_disturbed => to_copy.extend(folders),
                Verdict::Disturbed(_) => was_disturbed = true,
                Verdict::Overruled(ending) => return self.explain(stage, ending).await.map(Some),
            }
        }
    }

    /// Says so if the check failed only for want of what git ignores.
    async fn explain(&self, stage: &mut Stage<'_>, mut ending: Ending) -> Result<Ending> {
        let left_out = &self.found.left_out;
        if let Ending::CheckFailed { why: why @ None, .. } = &mut ending
            && !left_out.is_empty()
        {
            match self.attempt(stage, &[], left_out).await? {
                Verdict::Passed | Verdict::Disturbed(_) => {
                    *why = Some(format!(
                        "it passes only with files that git ignores, which are delivered only after `git add -f`: {}",
                        files::list(left_out)
                    ));
                }
                Verdict::Overruled(stopped @ (Ending::Cancelled | Ending::Lost(_))) => {
                    return Ok(stopped);
                }
                Verdict::Overruled(_) => {}
            }
        }
        Ok(ending)
    }

    /// One run in a fresh workspace, which also gets the agent's files at `extra`.
    async fn attempt(
        &self,
        stage: &mut Stage<'_>,
        to_copy: &[BString],
        extra: &[BString],
    ) -> Result<Verdict> {
        let job = self.job;
        let folder = job.task_folder.check();
        private::remove_tree(folder.path())?;
        let mut workspace = None;
        if let Some(snapshot) = self.snapshot.clone() {
            let fresh = Workspace::create(
                &job.workspace_project()?,
                &folder.workspace(),
                snapshot,
                to_copy,
            )
            .await?;
            fresh.add_parked(&job.task_folder.workspace(), extra)?;
            workspace = Some(fresh);
        }
        let mut site = Site::new(job, folder.path(), workspace)?;
        let mut changes = None;
        let verdict = self.judge(stage, &mut site, extra.is_empty(), &mut changes).await;
        if let Some(workspace) = site.workspace {
            // The checkout is only not used again if this fails.
            let _ = changes
                .map_or_else(|| workspace.changes(), Ok)
                .and_then(|changes| workspace.park(changes));
        }
        let _ = private::remove_tree(folder.path());
        verdict
    }

    /// `changes` gets those of the workspace, if they had to be found.
    async fn judge(
        &self,
        stage: &mut Stage<'_>,
        site: &mut Site,
        counts: bool,
        changes: &mut Option<Changes>,
    ) -> Result<Verdict> {
        let (job, launch) = (self.job, &self.job.launch);
        let deadline = Instant::now() + launch.options.timeout;
        let failed = |exit, output, why| Ending::CheckFailed { exit, output, why };
        let mut before = Changes::default();
        if let Some(setup) = launch.setup_script() {
            let (stop, output) = stage.run_script(site, Script::Setup, &setup, deadline).await?;
            if !stop.is_success() {
                let why = Some("it was the set-up before it that failed".into());
                return Ok(Verdict::Overruled(stop.ending(job, |exit| failed(exit, output, why))));
            }
            before =
                site.workspace.as_ref().map(Workspace::changes).transpose()?.unwrap_or_default();
        }
        let kind = if counts { Script::Check } else { Script::CheckWithIgnored };
        let (stop, output) = stage.run_script(site, kind, &self.script, deadline).await?;
        if !stop.is_success() {
            return Ok(Verdict::Overruled(stop.ending(job, |exit| failed(exit, output, None))));
        }
        let Some(workspace) = &site.workspace else { return Ok(Verdict::Passed) };

        let after = changes.insert(workspace.changes()?);
        let edited = workspace.edited(&after.clone().since(&before)).await?;
        if !edited.is_empty() {
            let why = format!(
                "it changed tracked files, so it did not pass on what would be delivered: {}",
                files::list(&edited)
            );
            return Ok(Verdict::Overruled(
                stop.ending(job, |exit| failed(exit, output, Some(why))),
            ));
        }
        let copies = if launch.setup.is_none() {
            InstalledCopy::find(&launch.project, workspace.environments())
        } else {
            Vec::new()
        };
        if let Some(copy) = copies.iter().find(|copy| copy.shadows(&self.found.changed)) {
            let why = format!(
                "the check passed, but perhaps not on these changes: {}",
                copy.explanation()
            );
            return Ok(Verdict::Overruled(Ending::Held(why)));
        }
        let disturbed = workspace.disturbed();
        Ok(if disturbed.is_empty() { Verdict::Passed } else { Verdict::Disturbed(disturbed) })
    }
}
