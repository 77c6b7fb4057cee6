//! Getting, listing and cancelling tasks at their agent.

use std::collections::HashSet;

use serde_json::json;

use super::recorder::store_snapshots;
use crate::a2a::{ListQuery, Reason};
use crate::app::Errand;
use crate::base::error::{Code, Result};
use crate::model::{Change, EventType, State, SyncState, Task, TaskKey, Update};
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

    /// Finds a stored task, or else fetches one that only `agent` knows. Says if it was fetched.
    pub async fn find_or_fetch(
        &self,
        reference: &str,
        agent: Option<&str>,
        history_length: Option<usize>,
    ) -> Result<(TaskKey, bool)> {
        let store = self.store()?;
        let stored = store.find_task(reference, agent);
        let Some(agent) =
            agent.filter(|agent| self.is_remote(agent) && !matches!(reference, "last" | ""))
        else {
            return Ok((stored?, false));
        };
        if let Some(task) = store.task_key(agent, reference)? {
            return Ok((task, false));
        }
        // The agent's `task-1` comes before a stored `task-10`.
        match (self.fetch(agent, reference, history_length).await, stored) {
            (Ok(task), _) => Ok((task, true)),
            (Err(error), Ok(by_prefix))
                if matches!(error.code, Code::NotFound | Code::Protocol) =>
            {
                Ok((by_prefix, false))
            }
            (Err(error), _) => Err(error),
        }
    }

    /// Brings a task up to date with its agent. A local task always is.
    pub async fn refresh(
        &self,
        reference: &str,
        agent: Option<&str>,
        history_length: Option<usize>,
    ) -> Result<TaskKey> {
        let (key, fetched) = self.find_or_fetch(reference, agent, history_length).await?;
        match self.store()?.task(key)? {
            task if task.is_remote() && !fetched => {
                self.fetch(&task.agent, &task.id, history_length).await
            }
            _ => Ok(key),
        }
    }

    /// One page of an agent's tasks, or with `all`, every page. Each is stored as it comes.
    pub async fn list_remote(
        &self,
        agent: &str,
        mut query: ListQuery,
        all: bool,
    ) -> Result<RemoteList> {
        let (mut tasks, mut seen_tasks, mut pages_without_news) = (Vec::new(), HashSet::new(), 0);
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
            Err(_) if task.state == State::Cancelled && !store.sync_state(task.key)?.given_up => {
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
            let summary = Some("given up here; its agent was not told".into());
            let sync_state = SyncState {
                given_up: true,
                behind: false,
                digest: String::new(),
                ..store.sync_state(task)?
            };
            let changes = vec![
                Change::Status { state: State::Cancelled, summary },
                Change::SyncState(sync_state),
            ];
            writer
                .apply(
                    task,
                    &Update::new(EventType::TaskCancelled, &json!({"local": true}), changes),
                )
                .map(drop)
        })
    }
}
