//! Ctrl-C and `--timeout`, as ways for a wait to end.

use std::time::Duration;

use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::Instant;

use crate::base::error::{IoContext, Result};

/// Ctrl-C, caught from the moment that this is made. A timeout counts from then too.
pub struct Interrupts {
    signal: Signal,
    since: Instant,
}

pub enum Raced<T> {
    Done(T),
    TimedOut,
    Interrupted,
}

impl<T> Raced<T> {
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Raced<U> {
        match self {
            Self::Done(value) => Raced::Done(convert(value)),
            Self::TimedOut => Raced::TimedOut,
            Self::Interrupted => Raced::Interrupted,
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

    pub fn restart_the_clock(&mut self) {
        self.since = Instant::now();
    }

    /// Runs `work` until it is done, `timeout` passes, or the user presses Ctrl-C.
    pub async fn race<T>(
        &mut self,
        timeout: Option<Duration>,
        work: impl Future<Output = Result<T>>,
    ) -> Result<Raced<T>> {
        let left =
            timeout.map_or(Duration::MAX, |timeout| timeout.saturating_sub(self.since.elapsed()));
        tokio::select! {
            biased;
            _ = self.signal.recv() => Ok(Raced::Interrupted),
            done = work => done.map(Raced::Done),
            () = tokio::time::sleep(left) => Ok(Raced::TimedOut),
        }
    }
}
