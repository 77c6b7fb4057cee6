//! New tasks that follow from finished ones: a retry, or a reply.

use std::collections::HashMap;

use serde_json::json;

use super::batch::Placed;
use super::start::Submission;
use super::{PayloadInput, RunRequest};
use crate::a2a::wire::{self, Outgoing};
use crate::agent;
use crate::app::Errand;
use crate::base::error::{Code, Result};
use crate::model::{Authority, Change, EventType, Message, State, Task, TaskKey, Update};
use crate::remote::Dispatch;
use crate::run::brief;
use crate::store::Survives;

impl Errand {
    /// Answers a local task. One that has finished gets a new, linked task that starts from its work.
    pub(crate) async fn reply_locally(&self, task: &Task, reply: Message) -> Result<TaskKey> {
        if !task.state.is_terminal() {
            return self.resume(task, reply, None).map(|()| task.key);
        }
        let (mut launch, work) = (self.launch_of(task)?, &task.details.work);
        if launch.brief.is_empty() {
            return Err(Code::NotApplicable
                .error(format!("task {} never started", task.id))
                .hint("use `errand task retry`"));
        }
        launch.brief = brief::with_conversation(
            &launch.brief,
            &[self.store()?.history(task.key, None)?, vec![reply]].concat(),
        );
        launch.links.push(format!("task:{}", task.id));
        if work.saved_ref.is_some() {
            (launch.commit, launch.base) = (work.result_commit.clone(), work.base_commit.clone());
        } else if launch.authority > Authority::Edit && work.branch_commit.is_some() {
            (launch.commit, launch.base) = (work.branch_commit.clone(), None);
        } else if work.applied {
            launch.base = None;
        }
        self.start(Submission::new(
            launch,
            agent::find(&self.config, &task.agent)?,
            task.context_id.clone(),
        ))
        .await
    }

    /// Starts each task again as a new, linked one, with the brief that it had.
    /// Returns the new tasks in the same order.
    pub async fn retry(&self, keys: &[TaskKey]) -> Result<Vec<TaskKey>> {
        let store = self.store()?;
        let tasks = keys.iter().map(|&key| store.task(key)).collect::<Result<Vec<_>>>()?;
        if let Some(task) = tasks.iter().find(|task| !task.state.is_terminal()) {
            return Err(Code::NotApplicable
                .error(format!("task {} is still {}", task.id, task.state))
                .hint("cancel it first"));
        }
        let (mut local, mut local_keys, mut new_keys) = (Vec::new(), Vec::new(), HashMap::new());
        for task in &tasks {
            match self.place_again(task).await? {
                Placed::ToStore(mut submission) => {
                    submission.launch.links.push(format!("task:{}", task.id));
                    local.push(*submission);
                    local_keys.push(task.key);
                }
                Placed::Remote(new) => drop(new_keys.insert(task.key, new)),
            }
        }
        // A task that waited for another in this batch now waits for that one's retry.
        let started = self
            .start_all(local, |submission, stored| {
                for awaited in &mut submission.after {
                    let retry = local_keys
                        .iter()
                        .zip(stored)
                        .find(|(old, _)| *old == awaited)
                        .map(|(_, new)| new);
                    *awaited = *retry.or(new_keys.get(awaited)).unwrap_or(awaited);
                }
            })
            .await?;
        new_keys.extend(local_keys.into_iter().zip(started));
        store.write(Survives::Kill, |writer| {
            let mark = |old: &TaskKey| {
                let facts = json!({"retried_by": store.task(new_keys[old])?.id});
                writer
                    .apply(
                        *old,
                        &Update::new(
                            EventType::TaskRetried,
                            &facts,
                            vec![Change::Facts(facts.clone())],
                        ),
                    )
                    .map(|_| new_keys[old])
            };
            keys.iter().map(mark).collect()
        })
    }

    async fn place_again(&self, task: &Task) -> Result<Placed> {
        if task.is_remote() {
            return self.resend(task).await.map(Placed::Remote);
        }
        let (store, launch, agent) =
            (self.store()?, self.launch_of(task)?, agent::find(&self.config, &task.agent)?);
        let mut after = Vec::new();
        for mut awaited in store.dependencies(task.key)? {
            while let (true, Some(id)) =
                (awaited.state != State::Completed, &awaited.details.retried_by)
            {
                awaited = store.task(store.find_task(id, Some(&awaited.agent))?)?;
            }
            after.push(awaited.key);
        }
        if !launch.brief.is_empty() {
            self.check_can_run(&launch, &agent)?;
            let submission = Submission::new(launch, agent, task.context_id.clone());
            return Ok(Placed::ToStore(submission.after(after).into()));
        }
        let payload = PayloadInput {
            document: launch.payload.as_object().cloned().unwrap_or_default(),
            settings: Vec::new(),
        };
        let request = RunRequest {
            definition: launch.definition,
            text: launch.text,
            body: None,
            payload,
            dir: launch.project.join(launch.typed_in),
            agent: Some(task.agent.clone()),
            options: launch.options,
        };
        self.place(request, agent, task.context_id.as_deref().unwrap_or_default(), &after).await
    }

    /// Sends a remote task's first message again, as a new message.
    async fn resend(&self, task: &Task) -> Result<TaskKey> {
        let first = self
            .store()?
            .history(task.key, None)?
            .into_iter()
            .find(|message| message.role == "user")
            .and_then(|message| message.raw);
        let first = first.ok_or_else(|| {
            Code::NotApplicable
                .error(format!("the message that started task {} is not stored", task.id))
        })?;
        let (context_id, reference_task_ids) = (task.context_id.clone(), vec![task.id.clone()]);
        let mut dispatch = Dispatch::new(
            &task.agent,
            Outgoing {
                parts: wire::message(&first)?.parts,
                context_id,
                reference_task_ids,
                ..Outgoing::default()
            },
            false,
        );
        dispatch.launch = self.store()?.launch(task.key)?;
        self.deliver(&dispatch).await?.into_task()
    }
}
