//! How long to wait before asking an agent again, and when to stop asking.

use std::time::Duration;

use tokio::time::Instant;

use crate::a2a::{Failure, FailureKind};

const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(300);

pub struct Backoff {
    /// The user's `--interval`. Without one, pauses start short and grow.
    pub interval: Option<Duration>,
    outage_limit: Duration,
    pause: Duration,
    has_answered: bool,
    failing_since: Option<Instant>,
}

impl Backoff {
    pub fn new(outage_limit: Duration) -> Self {
        Self {
            interval: None,
            outage_limit,
            pause: FIRST_PAUSE,
            has_answered: false,
            failing_since: None,
        }
    }

    pub fn answered(&mut self) {
        self.has_answered = true;
        self.failing_since = None;
    }

    pub fn pause(&mut self) -> Duration {
        let pause = self.pause;
        self.pause = (pause * 3 / 2).min(LONGEST_PAUSE);
        self.interval.unwrap_or(pause)
    }

    /// `None` if it is not worth trying again. An agent that was never reached is not waited for.
    pub fn pause_after(&mut self, failure: &Failure) -> Option<Duration> {
        let outage = self.failing_since.get_or_insert_with(Instant::now).elapsed();
        match failure.kind {
            _ if outage > self.outage_limit => None,
            FailureKind::NotConnected if !self.has_answered => None,
            FailureKind::Busy(Some(asked)) => {
                Some(asked.min(LONGEST_RETRY_AFTER).max(self.pause()))
            }
            kind => kind.may_pass().then(|| self.pause()),
        }
    }
}
