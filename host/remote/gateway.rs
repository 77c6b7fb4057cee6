//! Follows every unfinished remote task at once. All that it knows is in the store.

use std::collections::HashSet;
use std::time::Duration;

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::tracker::Tracker;
use crate::app::Errand;
use crate::base::error::{Code, Error, Result};
use crate::model::{Task, TaskKey};

/// A busy stream changes the store far more often than tasks come and go.
const SCAN_GAP: Duration = Duration::from_millis(100);
/// How often a task that waits for input, or whose agent failed, is asked about again.
const SLOW_POLL: Duration = Duration::from_secs(10);
/// Each holds a connection and a lease open.
const MAX_FOLLOWED: usize = 2000;

pub enum GatewayNews<'a> {
    Following(&'a Task),
    AtRest(&'a Task),
    Failed(&'a Task, &'a Error),
}

struct Gateway<'a, F> {
    errand: &'a Errand,
    interval: Option<Duration>,
    once: bool,
    tell: F,
}

impl Errand {
    /// With `once`, returns when every task has come to rest or failed; otherwise never.
    pub async fn gateway(
        &self,
        interval: Option<Duration>,
        once: bool,
        tell: impl Fn(GatewayNews) -> Result<()>,
    ) -> Result<()> {
        crate::sys::process::raise_file_limit();
        let gateway = Gateway { errand: self, interval, once, tell };
        let store = self.store()?;
        let mut changes = self.changes();
        let mut followers = FuturesUnordered::new();
        let mut followed = HashSet::new();
        let mut first_error = None;
        loop {
            for task in store.unfinished_remote_tasks()? {
                if followers.len() < MAX_FOLLOWED && followed.insert(task) {
                    followers.push(gateway.follow(task).map(move |outcome| (task, outcome)));
                }
            }
            if once && followers.is_empty() {
                return first_error.map_or(Ok(()), Err);
            }
            let next_scan = Instant::now() + SCAN_GAP;
            loop {
                tokio::select! {
                    Some((task, outcome)) = followers.next() => {
                        first_error = first_error.or(outcome?);
                        if !once {
                            followed.remove(&task);
                        }
                    }
                    changed = async { sleep_until(next_scan).await; changes.next().await } => break changed?,
                }
                if followers.is_empty() {
                    break;
                }
            }
        }
    }
}

impl<F: Fn(GatewayNews) -> Result<()>> Gateway<'_, F> {
    /// Returns the agent's last failure, if it ended on one. One bad agent stops no other.
    async fn follow(&self, key: TaskKey) -> Result<Option<Error>> {
        let store = self.errand.store()?;
        let task = store.task(key)?;
        (self.tell)(GatewayNews::Following(&task))?;
        let mut told = String::new();
        loop {
            let mut tracker = Tracker::new(self.errand, key, &task.agent, &task.id);
            tracker.backoff.interval = self.interval;
            let failure = self.errand.track(tracker).await.err();
            let task = match store.task(key) {
                Err(error) if error.code == Code::NotFound => return Ok(None),
                task => task?,
            };
            let news = failure.as_ref().map_or_else(
                || format!("{} {:?}", task.state(), task.summary()),
                ToString::to_string,
            );
            if std::mem::replace(&mut told, news) != told {
                (self.tell)(failure.as_ref().map_or(GatewayNews::AtRest(&task), |error| {
                    GatewayNews::Failed(&task, error)
                }))?;
            }
            if self.once || store.is_finished(key)? {
                return Ok(failure);
            }
            // A reply from another process ends the pause early.
            let moved_on = async {
                while store.state(key).is_ok_and(|state| state == task.state()) {
                    sleep(SCAN_GAP * 5).await;
                }
            };
            let _ = timeout(self.interval.unwrap_or(SLOW_POLL), moved_on).await;
        }
    }
}
