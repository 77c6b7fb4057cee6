//! The tasks that outside callers started in one project, which are all that they may see.

use std::path::Path;

use crate::app::Errand;
use crate::base::error::Result;
use crate::model::{ServedFilter, TaskKey};

impl Errand {
    pub fn served_task(&self, project: &Path, id: &str) -> Result<Option<TaskKey>> {
        self.store()?.served_task(project, id)
    }

    /// One page, most recently changed first, with each task's time; and how many there are in all.
    pub fn served_tasks(
        &self,
        project: &Path,
        filter: &ServedFilter,
        count: usize,
    ) -> Result<(Vec<(i64, TaskKey)>, i64)> {
        self.store()?.served_tasks(project, filter, count)
    }

    /// Changes whenever anything is stored, by any process, so that an answer can be kept until then.
    pub fn store_version(&self) -> Result<(i64, u64)> {
        self.store()?.version()
    }
}
