//! A task that waits for others gets its brief when it starts, so that the brief can show their work.

use std::collections::BTreeMap;

use tempfile::TempDir;

use super::RunRequest;
use super::launch::head_of;
use super::local::{hold_start, take_start};
use crate::app::Errand;
use crate::base::error::{Code, IoContext, Result};
use crate::disk::private;
use crate::git;
use crate::model::{Authority, Brief, KeptFile, Launch, Start, Task};
use crate::workspace::snapshot;

impl Errand {
    /// Checks now all that the payload names. Its files are copied, since a pipe or a temporary file
    /// will be gone by then. The folder of those copies comes with the launch.
    pub(super) async fn pending_launch(
        &self,
        request: &RunRequest,
        task_id: &str,
    ) -> Result<(Launch, Option<TempDir>)> {
        let mut launch = self.outline_launch(request)?;
        let definition = self.catalog.definition(&request.definition)?;
        let project = git::project_root(&request.dir)?;
        self.check_pin(&project, definition.plugin)?;
        let named = self
            .resolve(&definition.spec.input, &launch.payload, &project, &request.kept_files)
            .await?;
        let folder = self.store()?.kept_files(task_id);
        let has_files = !named.resolved.files.is_empty();
        let copies = has_files.then(|| private::create_temporary_dir(&folder)).transpose()?;
        let mut kept = BTreeMap::new();
        for (field, content) in named.resolved.files {
            let original = match request.kept_files.get(&field) {
                Some(earlier) => earlier.original.clone(),
                None => {
                    super::payload::absolute(launch.payload[&field].as_str().unwrap_or_default())?
                }
            };

            let copy = folder.join(&field);
            content.copy(0, u64::MAX, &mut private::open(&copy)?).cannot_at("write", &copy)?;
            kept.insert(field, KeptFile { original, copy });
        }
        launch.plugin.digest = self.load_from_catalog(definition.plugin).await?.digest.clone();
        launch.brief = Brief::Pending(kept);
        launch.links.extend(named.resolved.links);
        // Its branch is made from what the user has checked out now, as any other task's is.
        if launch.authority > Authority::Edit {
            launch.start = Start::Head(match &request.head {
                Some(then) => then.clone(),
                None => head_of(&project).await?,
            });
        }
        Ok((launch, copies))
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
        launch.setup_hosts.clone_from(&pending.setup_hosts);
        launch.lend.clone_from(&pending.lend);
        launch.start = take_start(&launch).await?;
        if let Some(head) = pending.start.snapshot() {
            snapshot::release(&pending.project, head, &task.id);
        }
        hold_start(&launch, &[&task.id]).await?;
        Ok(launch)
    }
}
