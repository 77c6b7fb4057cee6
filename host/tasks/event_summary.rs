//! An event in a few words, whichever kind of agent it came from.

use serde_json::Value;

use crate::a2a::wire::{self, Frame};
use crate::base::text::one_line;
use crate::model::{Event, EventType, State};

/// The state that an event announces and what it says, where it does either.
pub fn summarize_event(event: &Event) -> (Option<State>, Option<String>) {
    let (state, text) = match event.kind {
        EventType::StreamTask
        | EventType::StreamStatus
        | EventType::StreamMessage
        | EventType::MessageReceived => {
            match wire::frame(&event.payload).unwrap_or(Frame::Unknown) {
                Frame::Message(said) => (None, said.message.text),
                frame => frame
                    .status()
                    .map(|status| (Some(status.state), status.text().unwrap_or_default().into()))
                    .unwrap_or_default(),
            }
        }
        _ => {
            let payload: Value = serde_json::from_str(event.payload.get()).unwrap_or_default();
            let words = ["title", "step", "note", "reason", "message", "text"]
                .map(|field| payload[field].as_str());
            let state = payload["state"].as_str().and_then(|state| state.parse().ok());
            (state, words.into_iter().flatten().collect::<Vec<_>>().join(": "))
        }
    };
    (state, Some(one_line(&text, 1000)).filter(|text| !text.is_empty()))
}
