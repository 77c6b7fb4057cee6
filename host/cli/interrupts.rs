//! Ctrl-C and `--timeout`, as ways for a wait to end.

use std::time::Duration;

use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::Instant;

use crate::error::{IoContext, Result};

/// Ctrl-C, caught from the moment that this is made. A timeout counts from then too.
pub struct Interrupts {
    signal: Signal,
    since: Instant,
}

pub enum Stop<T> {
    Done(T),
    TimedOut,
    Interrupted,
}

impl<T> Stop<T> {
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Stop<U> {
        match self {
            Self::Done(value) => Stop::Done(convert(value)),
            Self::TimedOut => Stop::TimedOut,
            Self::Interrupted => Stop::Interrupted,
        }
    }
}

impl Interrupts {
    pub fn catch() -> Result<Self> {
        Ok(Self {
            signal: signal(SignalKind::interrupt()).cannot("handle Ctrl-C")?,
            since: Instant::now(),
        })
    }

    /// Runs `work` until it is done, `timeout` passes, or the user presses Ctrl-C.
    pub async fn race<T>(
        &mut self,
        timeout: Option<Duration>,
        work: impl Future<Output = Result<T>>,
    ) -> Result<Stop<T>> {
        let left =
            timeout.map_or(Duration::MAX, |timeout| timeout.saturating_sub(self.since.elapsed()));
        tokio::select! {
            biased;
            _ = self.signal.recv() => Ok(Stop::Interrupted),
            done = work => done.map(Stop::Done),
            () = tokio::time::sleep(left) => Ok(Stop::TimedOut),
        }
    }
}
