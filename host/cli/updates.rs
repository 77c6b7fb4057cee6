//! Shows a task's events as they come, in whichever form was asked for.

use jiff::Timestamp;
use serde::Serialize;
use serde_json::value::RawValue;

use super::follow::Style;
use super::live::LiveView;
use super::output::{Mode, Output};
use super::page::{BOLD, DIM, Page};
use super::render;
use crate::a2a::wire::{self, Frame, Status};
use crate::base::error::Result;
use crate::base::text::one_line;
use crate::model::{Artifact, Body, Event, EventType, PartKind, Task};

#[derive(Serialize)]
struct StreamEvent<'a> {
    event_type: EventType,
    task_id: Option<&'a str>,
    context_id: Option<&'a str>,
    sequence: i64,
    created_at: Timestamp,
    payload: &'a RawValue,
}

pub struct Updates<'a> {
    output: &'a Output,
    style: Style,
    pub live: LiveView,
    transcript: Transcript,
    /// The last one shown. Such a wait can take hours, so it is named even where no progress is.
    limit_notice: Option<String>,
}

impl<'a> Updates<'a> {
    pub fn new(output: &'a Output, style: Style) -> Self {
        Self {
            output,
            style,
            live: LiveView::default(),
            transcript: Transcript::default(),
            limit_notice: None,
        }
    }

    pub fn show(&mut self, task: &Task, events: &[Event]) -> Result<()> {
        if self.output.mode == Mode::Human && self.style == Style::Updates && task.is_remote() {
            return self.output.page(|page| {
                for event in events {
                    self.transcript.event(page, event);
                }
            });
        } else if self.output.shows_progress() {
            self.live.show(task, "");
        } else if task.limit_notice() != self.limit_notice {
            self.limit_notice = task.limit_notice();
            self.limit_notice.iter().for_each(|notice| self.output.note(notice));
        }
        self.print_documents(events)
    }

    pub fn print_documents(&self, events: &[Event]) -> Result<()> {
        if self.output.mode != Mode::Ndjson {
            return Ok(());
        }
        let events = events.iter().map(|event| StreamEvent {
            event_type: event.kind,
            task_id: event.task_id.as_deref(),
            context_id: event.context_id.as_deref(),
            sequence: event.sequence,
            created_at: event.created_at,
            payload: &event.payload,
        });
        self.output.documents("stream_event", events)
    }

    /// Clears the way for the result. Returns whether the artifacts were printed as they came.
    pub fn finish(mut self) -> Result<bool> {
        self.live.clear();
        if self.transcript.has_printed {
            self.output.page(|page| _ = self.transcript.end_line(page).line(""))?;
        }
        Ok(self.transcript.artifact.is_some() && !self.transcript.has_gap)
    }
}

/// A remote task's stream as a person reads it.
#[derive(Default)]
struct Transcript {
    has_printed: bool,
    /// Something came in a snapshot or a poll, and so was not printed.
    has_gap: bool,
    /// The artifact that was printed last.
    artifact: Option<String>,
    mid_line: bool,
}

impl Transcript {
    fn event(&mut self, page: &mut Page, event: &Event) {
        let frame = match event.kind {
            EventType::StreamTask
            | EventType::StreamStatus
            | EventType::StreamMessage
            | EventType::StreamArtifact => wire::frame(&event.payload).unwrap_or(Frame::Unknown),
            other => {
                self.has_gap |= other == EventType::TaskUpdated;
                return;
            }
        };
        self.has_printed = true;
        match frame {
            Frame::Task(task) => {
                self.has_gap |= !task.artifacts.is_empty() && !task.status.state.is_terminal();
                self.status(page, &task.status);
            }
            Frame::Status { status, .. } => self.status(page, &status),
            Frame::Message(said) => render::task::parts(self.end_line(page), &said.parts),
            Frame::Artifact { artifact, append, .. } => self.artifact(page, artifact, append),
            Frame::Unknown => {}
        }
    }

    /// The last status is left to the result, which follows at once.
    fn status(&mut self, page: &mut Page, status: &Status) {
        if !status.state.is_at_rest() {
            self.end_line(page)
                .styled(render::task::state_style(status.state), &format!("[{}]", status.state));
            page.line(&status.text().map(|text| format!(" {text}")).unwrap_or_default());
        }
    }

    fn artifact(&mut self, page: &mut Page, artifact: Artifact, append: bool) {
        if !append || self.artifact.as_ref() != Some(&artifact.id) {
            let name = one_line(artifact.name.as_ref().unwrap_or(&artifact.id), 100);
            self.end_line(page).styled(DIM, "[artifact] ").styled(BOLD, &name).line("");
        }
        for part in &artifact.parts {
            match (&part.body, part.kind) {
                (Body::Bytes(text), PartKind::Text) => {
                    self.mid_line = text.last().map_or(self.mid_line, |&last| last != b'\n');
                    page.text(&String::from_utf8_lossy(text));
                }
                _ => render::task::parts(self.end_line(page), std::slice::from_ref(part)),
            }
        }
        self.artifact = Some(artifact.id);
    }

    fn end_line<'p>(&mut self, page: &'p mut Page) -> &'p mut Page {
        if std::mem::take(&mut self.mid_line) { page.line("") } else { page }
    }
}
