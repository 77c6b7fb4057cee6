use std::fs;
use std::path::PathBuf;

use serde_json::json;

use super::Saved;
use crate::error::{Code, IoContext, Result};
use crate::git::{Git, Layout};
use crate::model::{Authority, EventType};
use crate::private;
use crate::run::job::Job;
use crate::run::policy::Env;
use crate::run::stage::Stage;

/// What tools leave behind in a project that does not say to ignore it.
const ALWAYS_IGNORED: &str =
    "__pycache__/\n.pytest_cache/\n.mypy_cache/\n.ruff_cache/\nnode_modules/\n";

pub(in crate::run) struct Checkout<'a> {
    job: &'a Job<'a>,
    project: Git,
    /// Who commits: the user.
    pub identity: Env,
}

impl<'a> Checkout<'a> {
    /// `None` for a run that works in the project itself.
    pub async fn of(job: &'a Job<'a>) -> Result<Option<Self>> {
        if !job.has_checkout() {
            return Ok(None);
        }
        let project = Git::at(&job.launch.project)?;
        let identity = project
            .identity()
            .await?
            .into_iter()
            .map(|(name, value)| (name.into(), value.into()))
            .collect();
        Ok(Some(Self { job, project, identity }))
    }

    pub fn path(&self) -> PathBuf {
        self.job.task_folder.checkout()
    }

    /// A repository that only the host's own commands use.
    fn host_git_dir(&self) -> PathBuf {
        self.job.task_folder.path().join("git")
    }

    /// The index from before the agent ran.
    fn first_index(&self) -> PathBuf {
        self.job.task_folder.path().join("index")
    }

    fn ready_mark(&self) -> PathBuf {
        self.job.task_folder.path().join("ready")
    }

    /// Whether an agent may have worked in it.
    pub fn is_ready(&self) -> bool {
        self.ready_mark().exists()
    }

    pub async fn create(&self) -> Result<()> {
        let (job, launch, path) = (self.job, &self.job.launch, self.path());
        for half_made in [&path, &self.host_git_dir(), &self.first_index()] {
            private::remove_tree(half_made)?;
        }
        let (start, base) = self.starting_point().await?;
        let layout = Layout::of(&launch.project).ok_or_else(|| {
            Code::NotApplicable.error("the project is no longer a git repository")
        })?;
        let ignored = ALWAYS_IGNORED.to_owned() + &self.project.private_ignores(&layout).await?;
        self.project.share_into(&layout, &path, &start, &ignored).await?.hide_env_files().await?;

        Git::init_borrowing(
            &self.host_git_dir(),
            &start,
            true,
            &[layout.objects(), path.join(".git/objects")],
            &layout,
            &ignored,
        )
        .await?;
        private::copy_with_time(&path.join(".git/index"), &self.first_index())?;
        // Node looks in the folders above, so this serves until the agent installs its own.
        let _ = std::os::unix::fs::symlink(
            launch.project.join("node_modules"),
            job.task_folder.path().join("node_modules"),
        );
        job.note(
            EventType::RunCheckedOut,
            json!({"commit": start}),
            json!({"start_commit": start, "base_commit": base}),
        )
    }

    /// The commit to check out, and the one that the task's changes are measured from.
    async fn starting_point(&self) -> Result<(String, String)> {
        let (job, launch) = (self.job, &self.job.launch);
        let mut start = launch.commit.clone().unwrap_or_default();
        if let Some(base) = &launch.base {
            return Ok((start, base.clone()));
        } else if launch.authority == Authority::Edit {
            start = self.project.commit_working_tree().await?;
        } else if launch.authority > Authority::Edit {
            let earlier = job
                .store
                .dependencies(job.task)?
                .into_iter()
                .filter(|task| task.project.as_ref() == Some(&launch.project));
            start = earlier
                .filter_map(|task| task.details.work.branch_commit)
                .next_back()
                .unwrap_or(start);
        }
        Ok((start.clone(), start))
    }

    /// After `--setup`. What that left lying about is not the agent's work.
    pub async fn mark_ready(&self, stage: &mut Stage<'_>) -> Result<()> {
        if self.job.launch.setup.is_some() && self.job.launch.authority > Authority::Research {
            let script = r#"git -c core.quotePath=false ls-files --others --directory --no-empty-directory --exclude-standard >"$SCRATCH/made" &&
                sed 's/[][*?\\]/\\&/g; s|^|/|' "$SCRATCH/made" | tee -a "$GIT_DIR/info/exclude" >>.git/info/exclude"#;
            self.run_confined(stage, script, &[]).await?;
        }
        private::write(&self.ready_mark(), b"")
    }

    /// Brings all that the agent did into the user's repository, on a ref. `None` if it did nothing.
    pub async fn save(
        &self,
        stage: &mut Stage<'_>,
        summary: Option<&str>,
    ) -> Result<Option<Saved>> {
        let (job, scratch) = (self.job, self.job.folder.scratch());
        let task = job.store.task(job.task)?;
        let (start, base) = (
            task.details.work.start_commit.unwrap_or_default(),
            task.details.work.base_commit.unwrap_or_default(),
        );
        let body = summary.unwrap_or("Unfinished work, as the agent left it.");
        let message = format!(
            "{}\n\n{}\n\nErrand-Task: {}\n",
            task.title.unwrap_or_default(),
            body.trim(),
            job.task_id
        );
        private::replace(&scratch.join("message"), crate::text::printable(&message).as_bytes())?;
        let keep_commits = if job.launch.authority >= Authority::Commit { "yes" } else { "no" };
        self.run_confined(
            stage,
            include_str!("snapshot.sh"),
            &[("START", &start), ("BASE", &base), ("KEEP_COMMITS", keep_commits)],
        )
        .await?;

        let result = fs::read_to_string(scratch.join("commit")).cannot("read the snapshot")?;
        let result = self.project.take_pack(&scratch.join("pack"), result.trim(), &start).await?;
        if self.project.changes(&base, &result).await?.is_empty() {
            return Ok(None);
        }
        self.project.set_ref(&Saved::ref_name(&job.task_id), &result).await?;
        Ok(Some(Saved { base, result }))
    }

    async fn run_confined(
        &self,
        stage: &mut Stage<'_>,
        script: &str,
        variables: &[(&str, &str)],
    ) -> Result<()> {
        let (scratch, git_dir) = (self.job.folder.scratch(), self.host_git_dir());
        private::create_dir(&scratch)?;
        let index = scratch.join(crate::model::new_id());
        private::copy_with_time(&self.first_index(), &index)?;
        let paths = [
            ("SCRATCH", &scratch),
            ("GIT_DIR", &git_dir),
            ("GIT_WORK_TREE", &self.path()),
            ("GIT_INDEX_FILE", &index),
            ("HOME", &scratch),
        ];
        let mut env = self.identity.clone();
        env.extend(paths.map(|(name, path)| (name.into(), path.into())));
        env.extend(
            variables
                .iter()
                .chain(&[("GIT_CONFIG_NOSYSTEM", "1")])
                .map(|(name, value)| (name.into(), value.into())),
        );
        stage.run_for_host(&["sh", "-c", script].map(String::from), &env, &[scratch, git_dir]).await
    }
}
