//! The calls that stay with a task: a send that waits, and both kinds of stream.

use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::service::{Service, field};
use super::view::{self, Extent};
use super::{Answer, Call, Refusal};
use crate::a2a::{Operation, Reason};
use crate::base::error::{Code, Result};
use crate::model::{EventFilter, EventType, State, TaskKey};
use crate::tasks::{Waiting, summarize_event};

impl Service<'_> {
    /// A caller that leaves ends only the following.
    pub async fn follow(&self, Call { operation, params, reservation, mut reply }: Call) {
        let turn = match operation {
            Operation::Subscribe => None,
            // The messages of callers who have left must not pile up.
            _ => tokio::select! {
                biased;
                turn = self.submissions.acquire() => turn.ok(),
                () = reply.closed() => return,
            },
        };
        let (task, extent) = match self.begin(operation, &params).await {
            Ok(begun) => begun,
            Err(refusal) => return drop(reply.send(Err(refusal))),
        };
        let waits = params["configuration"]["returnImmediately"] != true;
        drop((params, reservation, turn));
        if operation == Operation::Send {
            let answer = async {
                if waits {
                    self.errand.wait(&[task], Waiting::default()).await?;
                }
                Ok(Answer::Json(
                    json!({"task": view::task(self.errand, task, extent)?}).to_string().into(),
                ))
            };
            tokio::select! {
                answer = answer => drop(reply.send(answer)),
                () = reply.closed() => {}
            }
            return;
        }
        let (frames, receiver) = mpsc::channel(1);
        let _ = reply.send(Ok(Answer::Frames(receiver)));
        // A stream that ends early is never taken for success, and the caller can subscribe again.
        tokio::select! {
            _ = self.stream(task, extent, &frames) => {}
            () = frames.closed() => {}
        }
    }

    async fn begin(
        &self,
        operation: Operation,
        params: &Value,
    ) -> Result<(TaskKey, Extent), Refusal> {
        let extent = Extent::whole(field(&params["configuration"], "historyLength")?);
        if operation != Operation::Subscribe {
            return Ok((self.accept(params).await?, extent));
        }
        let task = self.find(&params["id"])?;
        if self.errand.task(task)?.state().is_terminal() {
            return Err(Refusal::A2a(
                Reason::UnsupportedOperation,
                "the task has ended; use GetTask".into(),
            ));
        }
        Ok((task, extent))
    }

    async fn stream(
        &self,
        key: TaskKey,
        extent: Extent,
        frames: &mpsc::Sender<String>,
    ) -> Result<()> {
        let errand = self.errand;
        let mut changes = errand.changes();
        let send = async |frame: Value| {
            frames.send({ frame }.to_string()).await.map_err(|_| Code::ClosedPipe.error(""))
        };
        let (first, task, mut after) = errand.at_one_moment(|| {
            let first = json!({"task": view::task(errand, key, extent)?});
            Ok((first, errand.task(key)?, errand.last_event()?))
        })?;
        send(first).await?;
        let update = |kind: &str, name: &str, value: Value| json!({kind: {"taskId": task.id, "contextId": task.context_id, name: value}});

        let filter = EventFilter::of_task(key);
        let mut is_at_rest = task.state().is_at_rest();
        while !is_at_rest {
            let events = errand.events_after(&filter, after)?;
            if events.is_empty() {
                changes.next().await?;
            }
            for event in events {
                after = event.sequence;
                let (state, text) = summarize_event(&event);
                if state.is_some_and(State::is_at_rest) || event.kind == EventType::TaskCancelled {
                    is_at_rest = true;
                    break;
                } else if text.is_some() || event.kind == EventType::RunLaunched {
                    send(update(
                        "statusUpdate",
                        "status",
                        view::status(&task, State::Working, event.created_at, text.as_deref()),
                    ))
                    .await?;
                }
            }
        }
        if task.state().is_at_rest() {
            return Ok(());
        }
        let mut budget = view::MAX_ARTIFACT_BYTES;
        for artifact in errand.artifacts(key, None)? {
            let mut frame = update(
                "artifactUpdate",
                "artifact",
                view::artifact(errand, artifact, &mut budget)?,
            );
            frame["artifactUpdate"]["lastChunk"] = true.into();
            send(frame).await?;
        }
        send(update("statusUpdate", "status", view::current_status(errand, &errand.task(key)?)?))
            .await
    }
}
