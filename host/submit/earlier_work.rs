//! Where a task starts that builds on others, by `--from` or `--after`.

use std::collections::HashSet;

use super::RunRequest;
use super::contribution::{Contribution, Earlier};
use crate::app::Errand;
use crate::base::error::{Code, Result};
use crate::git::Git;
use crate::model::{Authority, Launch, Saved, Snapshot, Start, Task};
use crate::plugin::Resolved;
use crate::workspace::snapshot;

impl Errand {
    /// Leaves the launch as it is if the earlier tasks add nothing to its usual start. Otherwise the
    /// plugin too sees their commit in place of HEAD and the working tree.
    pub(super) async fn start_from_earlier_work(
        &self,
        launch: &mut Launch,
        resolved: &mut Resolved,
        from: Option<Task>,
        request: &RunRequest,
    ) -> Result<()> {
        if resolved.head.is_some() && from.is_some() {
            return Err(Code::InvalidInput
                .error("it cannot start both from a task and from a pull request or --head"));
        }
        let Ok(git) = Git::at(&launch.project) else { return Ok(()) };
        if resolved.head.is_some() {
            return Ok(());
        }
        let head = request.head.as_ref().map_or("HEAD", |head| &head.commit);
        let mut contributions = Vec::new();
        for earlier in self.earlier_tasks(from.as_ref(), request)? {
            contributions.push((earlier.contribution(&git, launch, head).await?, earlier.task.id));
        }
        let any = |is_wanted: fn(&Contribution) -> bool| {
            contributions.iter().any(|(one, _)| is_wanted(one))
        };
        if !any(|one| matches!(one, Contribution::Commit(_) | Contribution::Changes(_))) {
            return Ok(());
        }
        let needs_working_tree = any(|one| matches!(one, Contribution::WorkingTree));
        // An edit is delivered to the working tree, which then needs all that it was checked with.
        let is_edit = launch.authority == Authority::Edit;
        let working_tree = if needs_working_tree || is_edit {
            snapshot::of_working_tree(launch).await?
        } else {
            None
        };
        if is_edit {
            launch.base = working_tree.as_ref().map(|tree| tree.commit.clone());
        }
        let start = join(&git, working_tree, contributions, head).await?;
        resolved.head = Some(start.commit.clone());
        launch.start = Start::Commit(start);
        if let Some(task) = from
            && let Some(base) = beginning_of(&git, &task, launch).await?
        {
            // A comparison with HEAD then shows that task's own changes.
            resolved.revisions.insert("HEAD".into(), base);
        }
        Ok(())
    }

    /// Each local one, once.
    fn earlier_tasks(&self, from: Option<&Task>, request: &RunRequest) -> Result<Vec<Earlier>> {
        let mut tasks: Vec<_> = from.into_iter().map(|task| (task.clone(), true)).collect();
        for id in &request.also_from {
            tasks.push((self.task(self.find_task(id, None)?)?, true));
        }
        tasks.extend(self.tasks(&request.after)?.into_iter().map(|task| (task, false)));
        let mut seen = HashSet::new();
        let mut earlier = Vec::new();
        for (task, is_from) in tasks.into_iter().filter(|(task, _)| seen.insert(task.key)) {
            if is_from && !task.state().is_at_rest() {
                return Err(Code::NotApplicable
                    .error(format!("task {} is still {}", task.id, task.state()))
                    .hint(format!("add `--after {}` to start when it has completed", task.id)));
            } else if !task.is_remote() {
                earlier.push(Earlier { launch: self.store()?.local_launch(&task)?, task, is_from });
            }
        }
        Ok(earlier)
    }
}

/// Where a task's changes begin, with those of the tasks that it follows up as far back as its
/// commits have them.
async fn beginning_of(git: &Git, task: &Task, launch: &mut Launch) -> Result<Option<String>> {
    let mut pieces = Saved::whole(git, task.work()).await?.into_iter().rev();
    let Some(mut first) = pieces.next() else { return Ok(None) };
    for earlier in pieces {
        if git.adds_nothing("HEAD", &earlier.result).await? {
            break;
        } else if !git.is_ancestor(&earlier.result, &first.base).await? {
            if launch.authority == Authority::Research {
                launch.notes.push(format!(
                    "only the latest changes of task {} count as its own, since you changed the rest",
                    task.id
                ));
            }
            break;
        }
        first = earlier;
    }
    Ok(Some(first.base))
}

/// One commit with the working tree and each contribution, which comes with its task's id.
async fn join(
    git: &Git,
    working_tree: Option<Snapshot>,
    contributions: Vec<(Contribution, String)>,
    head: &str,
) -> Result<Snapshot> {
    // Its commit is about to change, so it can no longer be shown as HEAD and an index.
    let mut start = working_tree.map(|tree| Snapshot {
        head: None,
        staged: None,
        is_on_a_branch: false,
        ..tree
    });
    for (contribution, task_id) in contributions {
        let (snapshot, base) = match contribution {
            Contribution::Nothing | Contribution::WorkingTree => continue,
            Contribution::Head => (Snapshot::at(git.resolve(head).await?, None), None),
            Contribution::Commit(snapshot) => (*snapshot, None),
            Contribution::Changes(saved) => (Snapshot::at(saved.result, None), Some(saved.base)),
        };
        let Some(start) = &mut start else {
            start = Some(snapshot);
            continue;
        };
        let message = format!("Merge the work of task {task_id}\n");
        let joined = match base {
            Some(base) => git.replay(&base, &snapshot.commit, &start.commit).await,
            None => git.join(&start.commit, &snapshot.commit, &message).await,
        };
        start.commit = joined.map_err(|error| {
            error
                .about(format_args!("the work of task {task_id} cannot be merged with the rest"))
                .hint("merge one branch into the other yourself, or run one task after the other")
        })?;
    }
    Ok(start.unwrap_or_default())
}
