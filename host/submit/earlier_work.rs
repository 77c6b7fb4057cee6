//! Where a task starts that builds on others, by `--from` or `--after`.

use crate::app::Errand;
use crate::base::error::{Code, Result};
use crate::git::{Git, Layout};
use crate::model::{Authority, Launch, Saved, Snapshot, Start, Task, TaskKey};
use crate::plugin::Resolved;
use crate::workspace::snapshot;

/// What one earlier task adds to the start.
enum Contribution {
    /// It changed nothing, and the user's HEAD has all that it worked on.
    Nothing,
    /// Its changes were applied there.
    WorkingTree,
    Commit(Box<Stand>),
}

/// Where an earlier task stood.
struct Stand {
    task_id: String,
    snapshot: Snapshot,
    has_own_work: bool,
}

impl Errand {
    /// Leaves the launch as it is if the earlier tasks add nothing to its usual start. Otherwise the
    /// plugin too sees their commit in place of HEAD and the working tree.
    pub(super) async fn start_from_earlier_work(
        &self,
        launch: &mut Launch,
        resolved: &mut Resolved,
        from: Option<Task>,
        after: &[TaskKey],
    ) -> Result<()> {
        if resolved.head.is_some() && from.is_some() {
            return Err(Code::InvalidInput
                .error("it cannot start both from a task and from a pull request or --head"));
        }
        let Ok(git) = Git::at(&launch.project) else { return Ok(()) };
        if resolved.head.is_some() {
            return Ok(());
        }
        let from_key = from.as_ref().map(|task| task.key);
        let awaited = self.tasks(after)?.into_iter().filter(|task| Some(task.key) != from_key);
        let mut stands = Vec::new();
        let mut needs_working_tree = false;
        for task in from.iter().cloned().chain(awaited) {
            let is_from = Some(task.key) == from_key;
            match self.contribution(&git, launch, &task, is_from).await? {
                Contribution::Nothing => {}
                Contribution::WorkingTree => needs_working_tree = true,
                Contribution::Commit(stand) => stands.push(*stand),
            }
        }
        if stands.is_empty() {
            return Ok(());
        }
        // An edit is delivered to the working tree, which then needs all that it was checked with.
        needs_working_tree |=
            launch.authority == Authority::Edit && stands.iter().any(|stand| stand.has_own_work);
        let working_tree =
            if needs_working_tree { snapshot::of_working_tree(launch).await? } else { None };
        if launch.authority == Authority::Edit {
            launch.base = working_tree.as_ref().map(|tree| tree.commit.clone());
        }
        let start = join(&git, launch, working_tree, stands).await?;
        resolved.head = Some(start.commit.clone());
        launch.start = Start::Commit(start);
        if let Some(task) = from
            && let Some(changes) = Saved::whole(&git, task.work()).await?.pop()
        {
            // A comparison with HEAD then shows that task's own changes.
            resolved.revisions.insert("HEAD".into(), changes.base);
        }
        Ok(())
    }

    async fn contribution(
        &self,
        git: &Git,
        launch: &Launch,
        task: &Task,
        is_from: bool,
    ) -> Result<Contribution> {
        let work = task.work();
        if is_from && !task.state().is_at_rest() {
            return Err(Code::NotApplicable
                .error(format!("task {} is still {}", task.id, task.state()))
                .hint(format!("add `--after {}` to start when it has completed", task.id)));
        }
        let commit = match work.result_commit.as_ref().or(work.start_commit.as_ref()) {
            Some(commit) if shares_the_repository(task, launch) => commit,
            _ => return Ok(Contribution::Nothing),
        };
        let has_own_work = work.result_commit.is_some();
        let reads_the_working_tree = match launch.authority {
            Authority::Edit => true,
            Authority::Research => !is_from,
            _ => false,
        };
        if work.applied && reads_the_working_tree && task.project.as_ref() == Some(&launch.project)
        {
            return Ok(Contribution::WorkingTree);
        }

        let its_launch = self.store()?.local_launch(task)?;
        let its_start = its_launch.start.snapshot().cloned().unwrap_or_default();
        let mut snapshot = Snapshot {
            uncommitted_on: its_start.uncommitted_on,
            ..Snapshot::at(commit.clone(), work.branch.clone().or(its_start.branch))
        };
        // Waiting for a task that only read is no reason to go back to what the user had then.
        let is_only_a_place = !has_own_work && (!is_from || launch.authority == Authority::Edit);
        if is_only_a_place && matches!(its_launch.start, Start::WorkingTree(_)) {
            snapshot.commit = snapshot.uncommitted_on.take().unwrap_or(snapshot.commit);
        }
        if !git.has_object(&snapshot.commit).await {
            return Err(Code::NotFound
                .error(format!(
                    "the repository no longer has the commit where task {} stood",
                    task.id
                ))
                .hint("git drops commits that are on no branch after some weeks"));
        } else if is_only_a_place && git.is_ancestor(&snapshot.commit, "HEAD").await? {
            return Ok(Contribution::Nothing);
        } else if let Some(head) = &snapshot.uncommitted_on {
            if !git.differ(&snapshot.commit, "HEAD").await? {
                // The user has since committed just that.
                snapshot = Snapshot::at(git.resolve("HEAD").await?, snapshot.branch);
            } else if !has_own_work && its_start.staged.is_some() {
                // Its second parent, which stands for the user's index, has no place on a branch.
                let identity = git.config().await?.identity();
                let parents = std::slice::from_ref(head);
                snapshot.commit =
                    git.copy_commit(commit, commit, parents, &identity, false).await?;
            }
        }
        Ok(Contribution::Commit(Stand { task_id: task.id.clone(), snapshot, has_own_work }.into()))
    }
}

/// Linked worktrees are different projects with the same commits.
fn shares_the_repository(task: &Task, launch: &Launch) -> bool {
    let repository = |project| Layout::of(project)?.common_dir.canonicalize().ok();
    task.project
        .as_deref()
        .and_then(repository)
        .is_some_and(|its| Some(its) == repository(&launch.project))
}

/// One commit with all of their work.
async fn join(
    git: &Git,
    launch: &mut Launch,
    working_tree: Option<Snapshot>,
    stands: Vec<Stand>,
) -> Result<Snapshot> {
    // Its commit is about to change, so it can no longer be shown as HEAD and an index.
    let mut start = working_tree.map(|tree| Snapshot {
        head: None,
        staged: None,
        is_on_a_branch: false,
        ..tree
    });
    for Stand { task_id, snapshot, .. } in stands {
        if snapshot.uncommitted_on.is_some() && launch.authority > Authority::Edit {
            note_uncommitted_changes(launch, &task_id)?;
        }
        let Some(start) = &mut start else {
            start = Some(snapshot);
            continue;
        };
        let message = format!("Merge the work of task {task_id}\n");
        start.commit =
            git.join(&start.commit, &snapshot.commit, &message).await.map_err(|error| {
                error
                    .about(format_args!(
                        "the work of task {task_id} cannot be merged with the rest"
                    ))
                    .hint("merge their branches yourself, or run one task after the other")
            })?;
        start.uncommitted_on = start.uncommitted_on.take().or(snapshot.uncommitted_on);
    }
    Ok(start.unwrap_or_default())
}

fn note_uncommitted_changes(launch: &mut Launch, task_id: &str) -> Result<()> {
    let what = format!("task {task_id} worked on changes that you had not committed");
    if launch.authority == Authority::Push {
        return Err(Code::Denied
            .error(format!("{what}, and they would be pushed too"))
            .hint("commit them first, or pass --authority commit and push the branch yourself"));
    }
    launch.notes.push(format!("{what}, so the branch has them too, as a commit of their own"));
    Ok(())
}
