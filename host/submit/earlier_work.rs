//! Where a task starts that builds on others, by `--from` or `--after`.

use std::collections::HashSet;

use super::RunRequest;
use super::left_off::{BranchNow, LeftOff, inherited_undelivered};
use crate::app::Errand;
use crate::base::error::{Code, Result};
use crate::git::{Git, Layout};
use crate::model::{Authority, Launch, Saved, Snapshot, Start, Task};
use crate::plugin::Resolved;
use crate::workspace::snapshot;

/// A task that is built on.
struct Earlier {
    task: Task,
    launch: Launch,
    /// It was named with `--from`, and not only waited for.
    is_from: bool,
}

/// What one earlier task adds to the start.
enum Contribution {
    /// It changed nothing, and the user's HEAD has all that it worked on.
    Nothing,
    /// Its changes were applied there.
    WorkingTree,
    Commit(Box<Snapshot>),
}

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
        let mut commits = Vec::new();
        let mut needs_working_tree = false;
        for earlier in self.earlier_tasks(from.as_ref(), request)? {
            match earlier.contribution(&git, launch, head).await? {
                Contribution::Nothing => {}
                Contribution::WorkingTree => needs_working_tree = true,
                Contribution::Commit(snapshot) => commits.push((earlier.task.id, *snapshot)),
            }
        }
        if commits.is_empty() {
            return Ok(());
        }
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
        let start = join(&git, working_tree, commits).await?;
        resolved.head = Some(start.commit.clone());
        launch.start = Start::Commit(start);
        if let Some(task) = from
            && let Some(changes) = Saved::whole_in_one(&git, task.work()).await?
        {
            // A comparison with HEAD then shows that task's own changes.
            resolved.revisions.insert("HEAD".into(), changes.base);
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

impl Earlier {
    /// `launch` is the new task's. It is told of what comes along that the user has not accepted.
    async fn contribution(
        &self,
        git: &Git,
        launch: &mut Launch,
        head: &str,
    ) -> Result<Contribution> {
        let Self { task, is_from, .. } = self;
        let work = task.work();
        let has_work = work.result_commit.is_some() || !work.earlier.is_empty();
        if !self.shares_the_repository(git, launch).await {
            if *is_from && has_work {
                launch.notes.push(format!(
                    "the changes of task {} are in another repository, so it starts without them",
                    task.id
                ));
            }
            return Ok(Contribution::Nothing);
        }
        let left_off = LeftOff::of(task, &self.launch)?;
        let is_applied =
            work.applied || (has_work && matches!(left_off, LeftOff::InTheWorkingTree));
        let reads_the_working_tree = match launch.authority {
            Authority::Edit => true,
            Authority::Research => !is_from,
            _ => false,
        };
        if is_applied && reads_the_working_tree && self.launch.project == launch.project {
            return Ok(Contribution::WorkingTree);
        }
        // A review of a task is of what the task did, whatever has become of its branch.
        let follows_the_branch = matches!(left_off, LeftOff::OnItsBranch)
            && (launch.authority > Authority::Research || !is_from);
        let branch = if follows_the_branch { BranchNow::of(git, work, head).await? } else { None };
        let commit = match branch {
            Some(BranchNow::At { tip, .. }) => Some(tip),
            Some(BranchNow::Merged) => return Ok(Contribution::Nothing),
            Some(BranchNow::Dropped(commit)) => Some(commit),
            None => self.last_commit(&left_off).cloned(),
        };
        let Some(mut commit) = commit else { return Ok(Contribution::Nothing) };

        let its_start = self.launch.start.snapshot().cloned().unwrap_or_default();
        // Waiting for a task that only read is no reason to go back to what the user had then.
        let is_only_a_place = !has_work && (!is_from || launch.authority == Authority::Edit);
        if is_only_a_place && matches!(self.launch.start, Start::WorkingTree(_)) {
            commit = its_start.uncommitted_on.clone().unwrap_or(commit);
        }
        if !git.has_object(&commit).await {
            return Err(Code::NotFound
                .error(format!(
                    "the repository no longer has the commit where task {} stood",
                    task.id
                ))
                .hint("git drops commits that are on no branch after some weeks"));
        } else if is_only_a_place && git.is_ancestor(&commit, head).await? {
            return Ok(Contribution::Nothing);
        }
        if snapshot::has_uncommitted_changes(git, &commit, head).await? {
            commit = self.with_uncommitted_changes(git, launch, commit, head).await?;
        }
        launch.undelivered.extend(inherited_undelivered(task, &self.launch));
        launch.undelivered.extend(self.own_undelivered(left_off));
        let branch = work.branch.clone().or(its_start.branch);
        Ok(Contribution::Commit(Snapshot::at(commit, branch).into()))
    }

    /// Linked worktrees are different projects with the same commits.
    async fn shares_the_repository(&self, git: &Git, launch: &Launch) -> bool {
        let repository = |project| Layout::of(project)?.common_dir.canonicalize().ok();
        let work = self.task.work();
        match (repository(&self.launch.project), work.result_commit.as_ref()) {
            (Some(its), _) => Some(its) == repository(&launch.project),
            // Its folder has been moved or removed.
            (None, result) => match result.or(work.start_commit.as_ref()) {
                Some(commit) => git.has_object(commit).await,
                None => false,
            },
        }
    }

    /// `None` if it never had a workspace.
    fn last_commit(&self, left_off: &LeftOff) -> Option<&String> {
        let work = self.task.work();
        match left_off {
            LeftOff::WhereItBegan => self.launch.start.snapshot().map(|start| &start.commit),
            _ => work.result_commit.as_ref().or(work.base_commit.as_ref()),
        }
    }

    fn own_undelivered(&self, left_off: LeftOff) -> Option<Saved> {
        match left_off {
            LeftOff::Undelivered(saved) => self.task.work().saved_ref.is_some().then_some(saved),
            LeftOff::WhereItBegan => Some(Saved {
                base: self.launch.base.clone()?,
                result: self.last_commit(&left_off)?.clone(),
            }),
            LeftOff::InTheWorkingTree | LeftOff::OnItsBranch => None,
        }
    }

    /// The commit to start from in place of `commit`, which has changes that the user had not committed.
    async fn with_uncommitted_changes(
        &self,
        git: &Git,
        launch: &mut Launch,
        commit: String,
        head: &str,
    ) -> Result<String> {
        if !git.differ(&commit, head).await? {
            // The user has since committed just that.
            return git.resolve(head).await;
        }
        let what = format!("task {} worked on changes that you had not committed", self.task.id);
        if launch.authority == Authority::Push {
            return Err(Code::Denied.error(format!("{what}, and they would be pushed too")).hint(
                "commit them first, or pass --authority commit and push the branch yourself",
            ));
        } else if launch.authority > Authority::Edit {
            launch
                .notes
                .push(format!("{what}, so the branch has them too, as a commit of their own"));
        }
        match self.launch.start.snapshot() {
            // Its second parent, which stands for the user's index, has no place on a branch.
            Some(Snapshot { commit: start, staged: Some(_), head: Some(parent), .. })
                if *start == commit =>
            {
                let identity = git.config().await?.identity();
                git.copy_commit(start, start, std::slice::from_ref(parent), &identity, false).await
            }
            _ => Ok(commit),
        }
    }
}

/// One commit with the working tree and each of `commits`, which are by task id.
async fn join(
    git: &Git,
    working_tree: Option<Snapshot>,
    commits: Vec<(String, Snapshot)>,
) -> Result<Snapshot> {
    // Its commit is about to change, so it can no longer be shown as HEAD and an index.
    let mut start = working_tree.map(|tree| Snapshot {
        head: None,
        staged: None,
        is_on_a_branch: false,
        ..tree
    });
    for (task_id, snapshot) in commits {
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
                    .hint(
                        "merge one branch into the other yourself, or run one task after the other",
                    )
            })?;
    }
    Ok(start.unwrap_or_default())
}
