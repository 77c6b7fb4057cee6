//! A reply to a finished task: a new task that goes on with its branch and its conversation.

use super::plan::NewTask;
use crate::app::Errand;
use crate::base::error::{Code, Result};
use crate::base::logging::OrLog;
use crate::git::Git;
use crate::model::{
    Authority, Brief, Conversation, Launch, Message, Recipe, Saved, Snapshot, Start, Task, Work,
};
use crate::{brief, confine, run};

impl Errand {
    pub(super) async fn plan_follow_up(
        &self,
        task: &Task,
        mut launch: Launch,
        agent: Recipe,
        reply: Message,
    ) -> Result<NewTask> {
        let store = self.store()?;
        let Some(earlier_brief) = launch.brief.text() else {
            return Err(Code::NotApplicable
                .error(format!("task {} never started", task.id))
                .hint("use `errand task retry`"));
        };
        if task.work().unsaved {
            return Err(Code::NotApplicable
                .error(format!("the work of task {} is not saved yet", task.id))
                .hint(format!("`errand task apply {}` tries again to save it", task.id)));
        }
        let text = reply.text.clone();
        let conversation = [store.history(task.key, None)?, vec![reply]].concat();
        launch.brief = Brief::Built(brief::with_conversation(earlier_brief, &conversation));
        launch.links.push(format!("task:{}", task.id));
        launch.notes.clear();
        // The command was the first task's to fix. If it passes now, there is still the reply to act on.
        launch.failing = None;
        go_on_from(task, &mut launch).await?;

        let earlier_usage =
            launch.conversation.take().map(|earlier| earlier.usage).unwrap_or_default();
        let mut follow_up = NewTask::new(launch, agent, task.context_id.clone());
        // Agents keep a conversation under the path that they worked at, which only mounts keep the same.
        if let Some(session) = task.details.session.clone()
            && confine::namespaces().is_ok()
            && run::pass_conversation_on(store, task, &follow_up.id, &follow_up.agent)
                .or_log("pass the conversation on")
                .unwrap_or(false)
        {
            let usage = earlier_usage.plus(task.details.usage.unwrap_or_default());
            follow_up.launch.conversation = Some(Conversation { session, usage });
            follow_up.message = Some(text);
        }
        Ok(follow_up)
    }
}

/// Makes `launch`, which was `task`'s, start where that task left off.
async fn go_on_from(task: &Task, launch: &mut Launch) -> Result<()> {
    let work = task.work();
    launch.start = launch.start.clone().repeated();
    if launch.authority == Authority::Research {
        return Ok(());
    }
    let branch_name = launch.start.snapshot().and_then(|start| start.branch.clone());
    let at = |commit: &String| Start::Commit(Snapshot::at(commit.clone(), branch_name.clone()));
    let mut inherited = Work {
        branch: work.branch.clone(),
        branch_commit: work.branch_commit.clone(),
        earlier: work.earlier.iter().cloned().chain(work.saved()).collect(),
        ..Work::default()
    };
    match left_off(task, launch) {
        LeftOff::Undelivered(saved) => {
            launch.start = at(&saved.result);
            launch.base = Some(saved.base);
        }
        LeftOff::WhereItBegan => {}
        LeftOff::InTheWorkingTree => {
            launch.start = Start::WorkingTree(None);
            launch.base = None;
        }
        LeftOff::OnItsBranch => {
            let on_branch = start_on_branch(&Git::at(&launch.project)?, &mut inherited).await?;
            // With a base and no result, it took back all the undelivered work that it was given.
            let taken_back_to = launch.base.take().as_ref().map(at);
            if let Some(start) = on_branch.or(taken_back_to) {
                launch.start = start;
            }
        }
    }
    launch.inherited_work = inherited;
    Ok(())
}

/// Where the work of a finished task is.
enum LeftOff {
    /// Only on a ref, or in the working tree though it was meant for a branch.
    Undelivered(Saved),
    /// It was given undelivered work, and failed before it changed any.
    WhereItBegan,
    InTheWorkingTree,
    /// If it has one.
    OnItsBranch,
}

fn left_off(task: &Task, launch: &Launch) -> LeftOff {
    let work = task.work();
    let is_edit = launch.authority == Authority::Edit;
    let is_delivered =
        work.saved_ref.is_none() && (is_edit || work.branch_commit == work.result_commit);
    let has_reported = task.settled().is_some_and(|settled| settled.cause.accepts_the_report());
    match work.saved() {
        Some(saved) if !is_delivered => LeftOff::Undelivered(saved),
        None if launch.base.is_some() && !has_reported => LeftOff::WhereItBegan,
        _ if is_edit => LeftOff::InTheWorkingTree,
        _ => LeftOff::OnItsBranch,
    }
}

/// The user may have added to the branch since, or merged it. `None` if there never was one.
async fn start_on_branch(git: &Git, inherited: &mut Work) -> Result<Option<Start>> {
    let (Some(name), Some(commit)) = (inherited.branch.clone(), inherited.branch_commit.clone())
    else {
        return Ok(None);
    };
    if let Some(tip) = git.tips(&[&name]).await?.remove(&name) {
        inherited.branch_commit = Some(tip.commit.clone());
        return Ok(Some(Start::Commit(Snapshot::at(tip.commit, Some(name)))));
    }
    inherited.branch = None;
    inherited.branch_commit = None;
    if git.has_object(&commit).await && !git.is_ancestor(&commit, "HEAD").await? {
        return Ok(Some(Start::Commit(Snapshot::at(commit, None))));
    }
    let (head, branch) = git.head().await?;
    Ok(Some(Start::Head(Snapshot::at(head, branch))))
}
