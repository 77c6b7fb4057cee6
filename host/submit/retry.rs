//! Starts finished tasks again, each as a new task that is linked to the old one.

use std::collections::{HashMap, HashSet};

use super::plan::{NewTask, Plan};
use super::{Order, RunRequest, as_text};
use crate::a2a::wire::{self, Outgoing};
use crate::agent;
use crate::app::Errand;
use crate::base::error::{Code, Result};
use crate::model::{Authority, Brief, Change, EventType, Part, State, Task, TaskKey};
use crate::remote::Dispatch;
use crate::store::Writer;

/// The new task also stands in for an earlier retry that failed.
pub fn mark_retried(writer: &mut Writer, old: TaskKey, new_id: &str) -> Result<()> {
    let store = writer.store();
    let mut replaced = vec![old];
    let mut latest = store.task(old)?;
    while let Some(id) = &latest.details.retried_by {
        // It may have been cleaned away.
        let Ok(retry) = store.find_task(id, None) else { break };
        latest = store.task(retry)?;
    }
    if latest.key != old && latest.state().is_terminal() && latest.state() != State::Completed {
        replaced.push(latest.key);
    }
    for task in replaced {
        writer.record(
            task,
            None,
            EventType::TaskRetried,
            vec![Change::RetriedBy(new_id.into())],
        )?;
    }
    Ok(())
}

impl Errand {
    /// Each goes to `agent`, or else to its own. One that waited for another among them waits for
    /// that one's retry. Returns the new tasks in the order of `keys`.
    pub async fn retry(&self, keys: &[TaskKey], agent: Option<&str>) -> Result<Vec<TaskKey>> {
        let mut left = Vec::new();
        let mut seen = HashSet::new();
        for task in self.tasks(keys)?.into_iter().filter(|task| seen.insert(task.key)) {
            if !task.state().is_terminal() {
                return Err(Code::NotApplicable
                    .error(format!("task {} is still {}", task.id, task.state()))
                    .hint("cancel it first"));
            }
            agent::find(&self.config, agent.unwrap_or(&task.agent))?;
            left.push((self.awaited_now(&task, keys)?, task));
        }
        let mut retries = HashMap::new();
        while !left.is_empty() {
            let unstarted: HashSet<_> = left.iter().map(|(_, task)| task.key).collect();
            let is_ready =
                |awaited: &Awaited| !awaited.iter().any(|(_, now)| unstarted.contains(now));
            let ready: Vec<_> = left.extract_if(.., |(awaited, _)| is_ready(awaited)).collect();
            if ready.is_empty() {
                return Err(Code::NotApplicable.error("these tasks wait for one another"));
            }
            let mut orders = Vec::new();
            for (awaited, task) in &ready {
                let awaited: Awaited = awaited
                    .iter()
                    .map(|(then, now)| (*then, *retries.get(now).unwrap_or(now)))
                    .collect();
                orders.push(self.order_to_retry(task, agent.unwrap_or(&task.agent), &awaited)?);
            }
            retries
                .extend(ready.iter().map(|(_, task)| task.key).zip(self.submit_all(orders).await?));
        }
        Ok(keys.iter().filter_map(|key| retries.remove(key)).collect())
    }

    /// A task that did not complete is stood in for by its latest retry, unless it is in `retried` itself.
    fn awaited_now(&self, task: &Task, retried: &[TaskKey]) -> Result<Awaited> {
        let mut awaited = Vec::new();
        for original in self.store()?.dependencies(task.key)? {
            let then = original.key;
            let mut latest = original;
            while latest.state() != State::Completed
                && !retried.contains(&latest.key)
                && let Some(id) = &latest.details.retried_by
            {
                latest = self.task(self.find_task(id, None)?)?;
            }
            awaited.push((then, latest.key));
        }
        Ok(awaited)
    }

    /// The brief is built anew only if there is none, or it would now be another.
    fn order_to_retry(&self, task: &Task, agent: &str, awaited: &Awaited) -> Result<Order> {
        let after: Vec<_> = awaited.iter().map(|(_, now)| *now).collect();
        let launch = self.launch(task.key)?;
        // In store format 1, a task learnt where those before it stood only when it was checked out.
        let lacks_its_start = !awaited.is_empty() && task.work().start_commit.is_none();
        let is_brief_current = task.is_remote() == self.is_remote(agent)
            && !(lacks_its_start && task.details.authority > Some(Authority::Edit))
            && awaited.iter().all(|(then, now)| then == now)
            && launch.as_ref().is_none_or(|launch| matches!(launch.brief, Brief::Built(_)));
        if is_brief_current {
            return Ok(Order::Repeat { task: task.key, agent: agent.into(), after });
        }
        let mut request = match launch {
            Some(launch) => RunRequest::behind(task, &launch),
            None => RunRequest {
                definition: "ask".into(),
                text: Some(as_text(&self.first_message(task)?)?),
                dir: ".".into(),
                context: task.context_id.clone(),
                ..RunRequest::default()
            },
        };
        for (then, now) in awaited {
            self.rename_task_in_payload(&mut request, &self.task(*then)?.id, &self.task(*now)?.id)?;
        }
        if task.agent != agent {
            request.options.model = None;
        }
        let request =
            RunRequest { agent: Some(agent.into()), after, retry_of: Some(task.key), ..request };
        Ok(Order::Run(request.into()))
    }

    pub(super) fn plan_repeat(
        &self,
        key: TaskKey,
        agent: &str,
        after: Vec<TaskKey>,
    ) -> Result<Plan> {
        let task = self.task(key)?;
        if task.is_remote() {
            return self.plan_resend(&task, agent);
        }
        let mut launch = self.launch_in_place(&task)?;
        launch.start = launch.start.repeated();
        // Its brief has the conversation in words.
        launch.conversation = None;
        if task.agent != agent {
            // One agent's name for a model means nothing to another.
            launch.options.model = None;
        }
        let agent = agent::find(&self.config, agent)?;
        self.check_can_run(&launch, &agent)?;
        Ok(NewTask { after, retry_of: Some(key), ..NewTask::new(launch, agent, task.context_id) }
            .into())
    }

    /// A remote task's first message again, as a new message. Only its own agent knows its ids.
    fn plan_resend(&self, task: &Task, agent: &str) -> Result<Plan> {
        let mut message = Outgoing { parts: self.first_message(task)?, ..Outgoing::default() };
        if task.agent == agent {
            message.context_id.clone_from(&task.context_id);
            message.reference_task_ids.push(task.id.clone());
        }
        let mut dispatch = Dispatch::new(agent, message, false);
        dispatch.launch = self.launch(task.key)?;
        Ok(Plan::Send { dispatch: dispatch.into(), retry_of: Some(task.key) })
    }

    fn first_message(&self, task: &Task) -> Result<Vec<Part>> {
        let first =
            self.history(task.key, None)?.into_iter().find(|message| message.role == "user");
        let raw = first.and_then(|message| message.raw).ok_or_else(|| {
            Code::NotApplicable
                .error(format!("the message that started task {} is not stored", task.id))
        })?;
        Ok(wire::message(&raw)?.parts)
    }
}

/// Each task that was waited for, with the one that stands for it now.
type Awaited = Vec<(TaskKey, TaskKey)>;
