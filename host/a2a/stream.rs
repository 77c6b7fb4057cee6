//! Frames from a response, as they arrive.

use std::num::NonZeroUsize;
use std::time::Duration;

use bytes::Bytes;
use reqwest::Response;
use sse_core::{SseDecoder, SseEvent};
use tokio::task::{JoinHandle, spawn_blocking};
use tokio::time::{Instant, timeout_at};

use super::Failure;
use super::envelope::result_in;
use super::transport::RESPONSE_LIMIT_KEY;
use super::wire::{self, Frame};
use crate::base::error::{Code, Result};
use crate::config::{Binding, Mib, RemoteLimits};
use crate::http;

/// A commit costs as much as hundreds of chunks, so a burst is gathered for this long, or this far.
const GATHER_TIME: Duration = Duration::from_millis(2);
const GATHER_BYTES: usize = 256 * 1024;
/// A chunk this large is parsed on another thread, while this one prints the batch before it.
const PARSE_ASIDE_BYTES: usize = 64 * 1024;

/// A frame, with its JSON as the agent wrote it.
pub struct Arrival {
    pub frame: Frame,
    pub json: String,
}

/// Turns bytes, cut anywhere, into frames.
struct Parser {
    decoder: SseDecoder,
    binding: Binding,
    limit: Mib,
    arrived: Vec<Arrival>,
    bytes: usize,
}

impl Parser {
    fn new(binding: Binding, limit: Mib) -> Self {
        let decoder = SseDecoder::with_limit(
            NonZeroUsize::new(limit.bytes() as usize).unwrap_or(NonZeroUsize::MIN),
        );
        Self { decoder, binding, limit, arrived: Vec::new(), bytes: 0 }
    }

    fn push(&mut self, mut chunk: Bytes) -> Result<(), Failure> {
        while let Some(event) = self.decoder.next(&mut chunk) {
            match event.map_err(|_| http::too_large(self.limit, RESPONSE_LIMIT_KEY))? {
                SseEvent::Message(event)
                    if event.event == "error" && !event.data.contains("\"error\"") =>
                {
                    let error = serde_json::from_str(&event.data).unwrap_or(event.data.into());
                    return Err(Failure::from_agent(&error));
                }
                SseEvent::Message(event)
                    if event.event != "ping" && !event.data.trim().is_empty() =>
                {
                    self.take(event.data)?
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn take(&mut self, mut data: String) -> Result<(), Failure> {
        let json = result_in(self.binding, &data)?;
        let frame = wire::frame(json)?;
        let start = json.get().as_ptr().addr() - data.as_ptr().addr();
        data.truncate(start + json.get().len());
        data.drain(..start);
        self.bytes += data.len();
        self.arrived.push(Arrival { frame, json: data });
        Ok(())
    }
}

pub struct FrameStream {
    /// `None` once it has ended.
    response: Option<Response>,
    parser: Parser,
    /// While this is set, another thread has the real parser.
    parsing: Option<JoinHandle<(Parser, Result<(), Failure>)>>,
    /// Held back until the frames that came before it are taken.
    failure: Option<Failure>,
    idle_time: Duration,
}

impl FrameStream {
    pub(super) fn events(response: Response, binding: Binding, limits: &RemoteLimits) -> Self {
        let parser = Parser::new(binding, limits.response_mib);
        Self {
            response: Some(response),
            parser,
            parsing: None,
            failure: None,
            idle_time: limits.idle_time,
        }
    }

    pub(super) fn single(body: String, binding: Binding, limits: &RemoteLimits) -> Self {
        let mut parser = Parser::new(binding, limits.response_mib);
        let failure = parser.take(body).err();
        Self { response: None, parser, parsing: None, failure, idle_time: limits.idle_time }
    }

    fn parse_aside(&mut self, chunk: Bytes) {
        let idle = Parser::new(self.parser.binding, self.parser.limit);
        let mut parser = std::mem::replace(&mut self.parser, idle);
        self.parsing = Some(spawn_blocking(move || {
            let outcome = parser.push(chunk);
            (parser, outcome)
        }));
    }

    async fn finish_parsing(&mut self) -> Result<()> {
        let Some(parsing) = &mut self.parsing else { return Ok(()) };
        let parsed = parsing.await;
        self.parsing = None;
        let (parser, outcome) = parsed
            .map_err(|error| Code::Internal.error("cannot parse the stream").because(error))?;
        self.parser = parser;
        if let Err(failure) = outcome {
            self.response = None;
            self.failure = Some(failure);
        }
        Ok(())
    }

    /// The frames that have come, or none at the end. It can be dropped and called again.
    ///
    /// Without `patience`, a silence longer than the idle limit counts as a cut. Any byte,
    /// even of a comment, breaks a silence.
    pub async fn next(&mut self, patience: bool) -> Result<Vec<Arrival>, Failure> {
        let mut gather_until = None;
        loop {
            self.finish_parsing().await?;
            let Some(response) = &mut self.response else { break };
            let comes_to_rest = |arrival: &Arrival| {
                arrival.frame.status().is_some_and(|status| status.state.is_at_rest())
            };
            if self.parser.bytes >= GATHER_BYTES
                || self.parser.arrived.last().is_some_and(comes_to_rest)
            {
                break;
            }
            let chunk = match (self.parser.arrived.is_empty(), patience) {
                (true, true) => Ok(response.chunk().await),
                (true, false) => {
                    timeout_at(Instant::now() + self.idle_time, response.chunk()).await
                }
                (false, _) => {
                    let until = gather_until.get_or_insert_with(|| Instant::now() + GATHER_TIME);
                    timeout_at(*until, response.chunk()).await
                }
            };
            let ending = match chunk {
                Ok(Ok(Some(chunk))) if chunk.len() >= PARSE_ASIDE_BYTES => {
                    self.parse_aside(chunk);
                    continue;
                }
                Ok(Ok(Some(chunk))) => match self.parser.push(chunk) {
                    Ok(()) => continue,
                    Err(failure) => Some(failure),
                },
                Ok(Ok(None)) => None,
                Ok(Err(error)) => {
                    let cut = Code::Unreachable.error("the stream was cut");
                    Some(cut.because(http::describe(error)).into())
                }
                Err(_) if gather_until.is_some() => break,
                Err(_) => Some(Code::Unreachable.error("the stream went silent").into()),
            };
            self.response = None;
            self.failure = ending;
        }
        self.parser.bytes = 0;
        if self.parser.arrived.is_empty()
            && let Some(failure) = self.failure.take()
        {
            return Err(failure);
        }
        Ok(std::mem::take(&mut self.parser.arrived))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};
    use serde_json::json;

    use super::*;

    fn sse(texts: &[String], line_end: &str) -> Vec<u8> {
        let events = texts.iter().map(|text| {
            let artifact = json!({"artifactId": "a", "parts": [{"text": text}]});
            let frame = json!({"result": {"artifactUpdate": {"artifact": artifact}}});
            let data: String =
                format!("{frame:#}").lines().map(|line| format!("data: {line}\n")).collect();
            format!("id: 1\n\n: alive\n\n{data}\n").replace('\n', line_end)
        });
        events.collect::<String>().into_bytes()
    }

    proptest! {
        #![proptest_config(Config {
            rng_seed: RngSeed::Fixed(7),
            failure_persistence: None,
            ..Config::default()
        })]

        #[test]
        fn frames_are_the_same_wherever_the_bytes_are_cut(
            texts in prop::collection::vec("(\\PC|\n|\r|data: ){0,20}", 0..6),
            line_end in prop::sample::select(&["\n", "\r\n", "\r"][..]),
            sizes in prop::collection::vec(1..60_usize, 1..20),
        ) {
            let mut bytes = Bytes::from(sse(&texts, line_end));
            let mut parser = Parser::new(Binding::JsonRpc, Mib(1));
            for &size in sizes.iter().cycle() {
                if bytes.is_empty() {
                    break;
                }
                parser.push(bytes.split_to(size.min(bytes.len()))).unwrap();
            }
            let read = parser.arrived.iter().map(|arrival| match &arrival.frame {
                Frame::Artifact { artifact, .. } => artifact.parts[0].content().unwrap(),
                other => panic!("{other:?}"),
            });
            prop_assert_eq!(read.collect::<serde_json::Value>(), json!(texts));
        }
    }
}
