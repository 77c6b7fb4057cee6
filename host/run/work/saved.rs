use serde_json::{Value, json};

use crate::error::Result;
use crate::git::Git;
use crate::model::{Artifact, Work};
use crate::private;
use crate::run::job::Job;
use crate::run::outputs;

/// A task's changes, as two commits in the user's repository.
pub struct Saved {
    pub base: String,
    pub result: String,
}

impl Saved {
    pub fn of(work: &Work) -> Option<Self> {
        Some(Self { base: work.base_commit.clone()?, result: work.result_commit.clone()? })
    }

    pub fn ref_name(task_id: &str) -> String {
        format!("refs/errand/tasks/{task_id}")
    }

    pub fn facts(&self, task_id: &str) -> Value {
        json!({"result_commit": self.result, "saved_ref": Self::ref_name(task_id), "unsaved": null})
    }

    pub(in crate::run) async fn patch(&self, job: &Job<'_>) -> Result<Artifact> {
        private::create_dir(&job.folder.scratch())?;
        let path = job.folder.scratch().join(crate::model::new_id());
        Git::at(&job.launch.project)?
            .write_patch(&self.base, &self.result, private::open(&path)?)
            .await?;
        let mut part = outputs::part(
            job.store,
            &path,
            "changes.patch",
            path.metadata().is_ok_and(|file| file.len() <= outputs::MEMORY_BUDGET),
        )?;
        part.media_type = Some("text/x-diff".into());
        Ok(Artifact::single(Artifact::PATCH, part))
    }
}
