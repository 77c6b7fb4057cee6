//! A task that waits for others gets its brief when it starts, so that the brief can show their work.

use std::collections::BTreeMap;

use super::RunRequest;
use super::local::{hold_start, take_start};
use crate::app::Errand;
use crate::base::error::{Code, IoContext, Result};
use crate::disk::private;
use crate::git;
use crate::model::{Brief, KeptFile, Launch, Task};

impl Errand {
    /// Checks now all that the payload names. Its files are copied, since a pipe or a temporary file
    /// will be gone by then.
    pub(super) async fn pending_launch(
        &self,
        request: &RunRequest,
        task_id: &str,
    ) -> Result<Launch> {
        let mut launch = self.outline_launch(request)?;
        let definition = self.catalog.definition(&request.definition)?;
        let project = git::project_root(&request.dir)?;
        self.check_pin(&project, definition.plugin)?;
        let named = self
            .resolve(&definition.spec.input, &launch.payload, &project, &request.kept_files)
            .await?;
        let folder = self.store()?.kept_files(task_id);
        let mut kept = BTreeMap::new();
        for (field, content) in named.resolved.files {
            let original = match request.kept_files.get(&field) {
                Some(earlier) => earlier.original.clone(),
                None => {
                    super::payload::absolute(launch.payload[&field].as_str().unwrap_or_default())?
                }
            };
            private::create_dir(&folder)?;
            let copy = folder.join(&field);
            content.copy(0, u64::MAX, &mut private::open(&copy)?).cannot_at("write", &copy)?;
            kept.insert(field, KeptFile { original, copy });
        }
        launch.plugin.digest = self.load_from_catalog(definition.plugin).await?.digest.clone();
        launch.brief = Brief::Pending(kept);
        launch.links = named.resolved.links;
        Ok(launch)
    }

    /// The launch that such a task is to have, now that the tasks that it waited for have completed.
    pub(crate) async fn build_pending_brief(
        &self,
        task: &Task,
        pending: &Launch,
    ) -> Result<Launch> {
        let awaited = self.store()?.dependencies(task.key)?;
        let after = awaited.iter().map(|task| task.key).collect();
        let request = RunRequest { after, ..RunRequest::behind(task, pending) };
        let mut launch = self.build_launch(&request).await?.launch;
        // Another plugin could ask for more authority than the task was submitted with.
        if launch.plugin.digest != pending.plugin.digest && !launch.plugin.builtin {
            return Err(Code::Denied
                .error(format!(
                    "the plugin {} was replaced while the task waited",
                    pending.plugin.name
                ))
                .hint("`errand task retry` starts it with the new one"));
        }
        launch.start = take_start(&launch).await?;
        hold_start(&launch, &[&task.id]).await?;
        Ok(launch)
    }
}
