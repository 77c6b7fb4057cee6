//! Shows a task as it goes, in whichever form was asked for.

use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::value::RawValue;
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::live::LiveView;
use super::output::{Mode, Output};
use super::render;
use crate::error::{Code, Error, IoContext, Result};
use crate::model::{Event, EventType, Task};
use crate::ops::{TaskResult, verdict};
use crate::text::shell_word;

/// Ctrl-C, caught from the moment that this is made.
pub struct Interrupts(Signal);

impl Interrupts {
    pub fn catch() -> Result<Self> {
        signal(SignalKind::interrupt()).map(Self).cannot("handle Ctrl-C")
    }

    pub async fn next(&mut self) {
        self.0.recv().await;
    }

    /// Runs `work` until it is done, `timeout` passes, or the user presses Ctrl-C.
    pub async fn race<T>(
        &mut self,
        timeout: Option<Duration>,
        work: impl Future<Output = Result<T>>,
    ) -> Result<Stop<T>> {
        tokio::select! {
            biased;
            () = self.next() => Ok(Stop::Interrupted),
            done = work => done.map(Stop::Done),
            () = tokio::time::sleep(timeout.unwrap_or(Duration::MAX)) => Ok(Stop::TimedOut),
        }
    }
}

pub enum Stop<T> {
    Done(T),
    TimedOut,
    Interrupted,
}

pub fn stopped_following(task: &Task) -> Error {
    let id = shell_word(&task.id);
    Code::Interrupted
        .error(format!("stopped following task {id}, which goes on"))
        .hint(format!("errand task watch {id}\nerrand task cancel {id}"))
}

#[derive(Serialize)]
struct StreamEvent<'a> {
    event_type: EventType,
    task_id: Option<&'a str>,
    context_id: Option<&'a str>,
    sequence: i64,
    created_at: Timestamp,
    payload: &'a RawValue,
}

pub struct Display<'a> {
    output: &'a Output,
    live: Option<LiveView>,
}

impl<'a> Display<'a> {
    pub fn new(output: &'a Output) -> Self {
        Self { output, live: None }
    }

    pub fn update(&mut self, task: &Task, events: &[Event]) -> Result<()> {
        if self.output.shows_progress() {
            self.live.get_or_insert_with(|| LiveView::start(task)).show(task);
        } else if self.output.mode == Mode::Ndjson {
            let events = events.iter().map(|event| StreamEvent {
                event_type: event.kind,
                task_id: event.task_id.as_deref(),
                context_id: event.context_id.as_deref(),
                sequence: event.sequence,
                created_at: event.created_at,
                payload: &event.payload,
            });
            self.output.documents("stream_event", events)?;
        }
        Ok(())
    }

    /// Prints the result, then fails if the task did not complete.
    pub fn finish(self, kind: &str, result: &TaskResult, event_count: usize) -> Result<()> {
        #[derive(Serialize)]
        struct Summary<'a> {
            #[serde(flatten)]
            result: &'a TaskResult,
            event_count: usize,
        }
        drop(self.live);
        let kind = if self.output.mode == Mode::Ndjson { "stream_result" } else { kind };
        self.output.result(kind, &Summary { result, event_count }, |page| {
            render::task::result(page, result)
        })?;
        verdict(&result.task)
    }
}
