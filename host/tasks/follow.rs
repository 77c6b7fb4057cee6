//! Reading events as they are stored.

use std::pin::pin;

use super::Waiting;
use crate::app::Errand;
use crate::base::error::Result;
use crate::model::{Event, EventFilter, Task, TaskKey};
use crate::remote::Tracker;

/// Reads one task's events as they are stored, by this process or any other.
pub struct Follower<'a> {
    errand: &'a Errand,
    pub task: TaskKey,
    /// For a message whose answer is still coming in.
    tracker: Option<Box<Tracker<'a>>>,
    after: i64,
    pub event_count: usize,
}

impl<'a> Follower<'a> {
    /// It begins after the event numbered `after`.
    pub(crate) fn new(
        errand: &'a Errand,
        task: TaskKey,
        tracker: Option<Box<Tracker<'a>>>,
        after: i64,
    ) -> Self {
        Self { errand, task, tracker, after, event_count: 0 }
    }

    /// Calls `show` with each batch of events, until the task ends or needs input.
    /// It can be dropped and called again.
    pub async fn until_at_rest(
        &mut self,
        mut show: impl FnMut(&Task, &[Event]) -> Result<()>,
    ) -> Result<()> {
        let errand = self.errand;
        let task = self.task;
        let tracker = self.tracker.take();
        let mut at_rest = pin!(async {
            match tracker {
                Some(tracker) => errand.track(*tracker).await,
                None => errand.wait_for(task, Waiting::default()).await,
            }
        });
        let mut changes = errand.changes();
        let outcome = loop {
            self.catch_up(&mut show)?;
            tokio::select! {
                biased;
                outcome = &mut at_rest => break outcome,
                changed = changes.next() => changed?,
            }
        };
        self.catch_up(&mut show).and(outcome)
    }

    /// Shows what is stored and has not been shown.
    pub fn catch_up(&mut self, mut show: impl FnMut(&Task, &[Event]) -> Result<()>) -> Result<()> {
        let filter = EventFilter::of_task(self.task);
        loop {
            let events = self.errand.events_after(&filter, self.after)?;
            let Some(last) = events.last() else { return Ok(()) };
            self.after = last.sequence;
            self.event_count += events.len();
            show(&self.errand.task(self.task)?, &events)?;
        }
    }
}

impl Errand {
    /// Follows a task from its first event.
    pub fn follow(&self, task: TaskKey) -> Follower<'_> {
        Follower::new(self, task, None, 0)
    }

    /// Shows the last `count` events, then every later one, for ever.
    pub async fn tail_events(
        &self,
        filter: &EventFilter,
        count: usize,
        show: impl Fn(&[Event]) -> Result<()>,
    ) -> Result<()> {
        let store = self.store()?;
        let mut changes = self.changes();
        let (mut events, mut after) = store
            .read(|| Ok((store.latest_events(filter, Some(count))?, store.last_sequence()?)))?;
        loop {
            if events.is_empty() {
                changes.next().await?;
            } else {
                show(&events)?;
            }
            store.read(|| {
                events = store.events_after(filter, after)?;
                after = match events.last() {
                    Some(last) => last.sequence,
                    // What the filter passed over need not be read again.
                    None => store.last_sequence()?,
                };
                Ok(())
            })?;
        }
    }
}
