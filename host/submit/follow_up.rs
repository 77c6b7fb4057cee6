//! A reply to a finished task: a new task that goes on with its branch and its conversation.

use super::contribution::uncommitted_note;
use super::left_off::{BranchNow, LeftOff, inherited_undelivered};
use super::plan::NewTask;
use crate::app::Errand;
use crate::base::error::{Code, Result};
use crate::base::logging::OrLog;
use crate::git::Git;
use crate::model::{
    Authority, Brief, Conversation, Launch, Message, Recipe, Snapshot, Start, Task, Work,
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
        let text = reply.text.clone();
        let conversation = [store.history(task.key, None)?, vec![reply]].concat();
        launch.brief = Brief::Built(brief::with_conversation(earlier_brief, &conversation));
        launch.links.push(format!("task:{}", task.id));
        launch.notes.clear();
        // The command was the first task's to fix. If it passes now, there is still the reply to act on.
        launch.failing = None;
        go_on_from(task, &mut launch).await?;

        launch.conversation = None;
        let mut follow_up = NewTask::new(launch, agent, task.context_id.clone());
        // Agents keep a conversation under the path that they worked at, which only mounts keep the same.
        if let Some(session) = task.details.session.clone()
            && confine::namespaces().is_ok()
            && run::pass_conversation_on(store, task, &follow_up.id, &follow_up.agent)
                .or_log("pass the conversation on")
                .unwrap_or(false)
        {
            let usage = task.details.conversation_usage;
            follow_up.launch.conversation = Some(Conversation { session, usage });
            follow_up.message = Some(text);
        }
        Ok(follow_up)
    }
}

/// Makes `launch`, which was `task`'s, start where that task left off.
async fn go_on_from(task: &Task, launch: &mut Launch) -> Result<()> {
    let work = task.work();
    let left_off = LeftOff::of(task, launch)?;
    let began = launch.start.snapshot().cloned().unwrap_or_default();
    launch.start = launch.start.clone().repeated();
    launch.undelivered = inherited_undelivered(task, launch);
    if launch.authority == Authority::Research {
        return Ok(());
    }
    let at = |commit: String| Start::Commit(began.moved_to(commit));
    launch.inherited_work = Work {
        branch: work.branch.clone(),
        branch_commit: work.branch_commit.clone(),
        last_applied: work.in_working_tree(),
        earlier: work.earlier.iter().cloned().chain(work.saved()).collect(),
        ..Work::default()
    };
    if launch.authority > Authority::Edit && work.branch.is_none() && !launch.uncommitted.is_empty()
    {
        launch.notes.push(uncommitted_note(&task.id, launch.authority));
    }
    match left_off {
        LeftOff::Undelivered(saved) => {
            launch.start = at(saved.result);
            launch.base = Some(saved.base);
        }
        LeftOff::WhereItBegan => {}
        LeftOff::InTheWorkingTree => {
            launch.start = Start::WorkingTree(None);
            launch.base = None;
            launch.inherited_work.last_applied = None;
            launch.uncommitted.clear();
        }
        LeftOff::OnItsBranch => {
            // With a base and no result, it took back all the undelivered work that it was given.
            if let Some(base) = launch.base.take() {
                launch.start = at(base);
            }
            start_on_branch(task, launch).await?;
        }
    }
    Ok(())
}

/// The user may have added to the branch since, or merged it.
async fn start_on_branch(task: &Task, launch: &mut Launch) -> Result<()> {
    let git = Git::at(&launch.project)?;
    let (head, users_branch) = git.head().await?;
    let at_head = Start::Head(Snapshot::at(head.clone(), users_branch));
    let gone = format!("the branch of task {} is gone", task.id);
    launch.start = match BranchNow::of(&git, task.work(), &head).await? {
        None => return Ok(()),
        Some(BranchNow::At { name, tip }) => {
            launch.inherited_work.branch_commit = Some(tip.clone());
            launch.start = Start::Commit(Snapshot::at(tip, Some(name)));
            return Ok(());
        }
        Some(BranchNow::Merged) => at_head,
        Some(BranchNow::Dropped(commit)) if git.has_object(&commit).await => {
            launch.notes.push(format!("{gone}, so this starts from the commit that it had"));
            Start::Commit(Snapshot::at(commit, None))
        }
        Some(BranchNow::Dropped(_)) => {
            launch.notes.push(format!(
                "{gone} with its commits, so this starts from HEAD, which may lack its changes"
            ));
            at_head
        }
    };
    launch.inherited_work.branch = None;
    launch.inherited_work.branch_commit = None;
    Ok(())
}
