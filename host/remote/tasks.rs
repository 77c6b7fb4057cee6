//! Getting, listing and cancelling tasks at their agent.

use std::collections::HashSet;

use super::recorder::store_snapshots;
use crate::a2a::{ListQuery, Reason};
use crate::app::Errand;
use crate::base::error::{Code, Result};
use crate::model::{Change, State, SyncState, Task, TaskKey, TaskPhase, Trigger};
use crate::store::Survives;

/// A list that goes on this long without a new task is going round.
const MAX_PAGES_WITHOUT_NEWS: usize = 20;

pub struct RemoteList {
    pub tasks: Vec<TaskKey>,
    pub next_page_token: Option<String>,
}

impl Errand {
    /// Gets a task from its agent and stores what changed.
    pub async fn fetch(
        &self,
        agent: &str,
        id: &str,
        history_length: Option<usize>,
    ) -> Result<TaskKey> {
        let (snapshot, remote) =
            self.call(agent, async |remote| remote.client.get(id, history_length).await).await?;
        Ok(store_snapshots(self.store()?, &remote, vec![snapshot], true)?[0])
    }

    /// One page of an agent's tasks, or with `all`, every page. Each is stored as it comes.
    pub async fn list_remote(
        &self,
        agent: &str,
        mut query: ListQuery,
        all: bool,
    ) -> Result<RemoteList> {
        let mut tasks = Vec::new();
        let mut seen_tasks = HashSet::new();
        let mut pages_without_news = 0;
        let mut seen_tokens: HashSet<_> = query.page_token.iter().cloned().collect();
        loop {
            let (mut page, remote) =
                self.call(agent, async |remote| remote.client.list(&query).await).await?;
            // Some agents take a filter that they do not understand as no filter.
            page.tasks.retain(|task| {
                query.state.is_none_or(|state| state == task.status.state)
                    && (query.context.is_none() || query.context == task.about.context_id)
            });
            let before = tasks.len();
            let keys =
                store_snapshots(self.store()?, &remote, page.tasks, query.include_artifacts)?;
            tasks.extend(keys.into_iter().filter(|key| seen_tasks.insert(*key)));
            pages_without_news = if tasks.len() == before { pages_without_news + 1 } else { 0 };
            match page.next_token {
                Some(token)
                    if !seen_tokens.insert(token.clone())
                        || pages_without_news > MAX_PAGES_WITHOUT_NEWS =>
                {
                    return Err(Code::Protocol
                        .error(format!("agent {agent}: its pages never end, since its page token leads nowhere new"))
                        .hint(format!("what it sent is stored: errand task list --agent {agent}")));
                }
                Some(token) if all => query.page_token = Some(token),
                next_page_token => return Ok(RemoteList { tasks, next_page_token }),
            }
        }
    }

    /// Asks the agent to cancel, and stores the task that it returns, cancelled or not yet.
    pub(crate) async fn cancel_remote(&self, task: &Task) -> Result<()> {
        let store = self.store()?;
        match self.call(&task.agent, async |remote| remote.client.cancel(&task.id).await).await {
            Ok((snapshot, remote)) => {
                store_snapshots(store, &remote, vec![snapshot], true).map(drop)
            }
            Err(failure) if failure.is(Reason::TaskNotCancelable) => {
                self.fetch(&task.agent, &task.id, None).await?;
                if store.state(task.key)? == State::Cancelled { Ok(()) } else { Err(failure.error) }
            }
            // Some agents forget a task as soon as it is cancelled.
            Err(_) if matches!(task.phase, TaskPhase::Remote { state: State::Cancelled, .. }) => {
                Ok(())
            }
            Err(failure) if failure.error.code == Code::Protocol => Err(failure.error),
            Err(failure) => Err(failure
                .error
                .hint("if its agent is gone for good, pass --local to give the task up")),
        }
    }

    /// Stops waiting for a remote task without telling its agent, whose word still counts later.
    pub(crate) fn give_up(&self, task: TaskKey) -> Result<()> {
        let store = self.store()?;
        store.write(Survives::PowerLoss, |writer| {
            let sync_state =
                SyncState { behind: false, digest: String::new(), ..store.sync_state(task)? };
            // It is refused only if the task has finished meanwhile, which is as good.
            writer.advance(task, Trigger::GiveUp, &[Change::SyncState(sync_state)]).map(drop)
        })
    }
}
