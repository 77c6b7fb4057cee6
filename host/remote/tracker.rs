//! Keeps the stored copy of one remote task current: by its stream if it can, by polling if not.

use std::pin::pin;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::backoff::Backoff;
use super::connection::explain;
use super::recorder::{Recorder, StreamMemory, store_snapshots};
use crate::a2a::{Arrival, Failure, FailureKind, FrameStream};
use crate::app::Errand;
use crate::app::Remote;
use crate::base::error::{Code, Result};
use crate::base::text::shell_word;
use crate::model::{TaskKey, TaskPhase};
use crate::store::{Lease, Survives};

/// A subscription may stay silent on a task that has already paused, so silence is checked.
const FIRST_FRAME_TIME: Duration = Duration::from_secs(1);
/// After the last status, a stream may still send the finished task.
const CLOSING_TIME: Duration = Duration::from_millis(250);
/// The process with the lease may be stopped, or stuck on a full pipe.
const LEASE_PATIENCE: Duration = Duration::from_secs(5);
const LEASE_POLL: Duration = Duration::from_millis(500);

pub struct Tracker<'a> {
    errand: &'a Errand,
    pub task: TaskKey,
    pub(super) agent: String,
    pub(super) id: String,
    pub(super) lease: Option<Lease>,
    /// The rest of the answer to the message that was just sent.
    pub(super) stream: Option<FrameStream>,
    pub(super) memory: StreamMemory,
    /// What is stored came from the agent a moment ago.
    pub(super) fresh: bool,
    may_subscribe: bool,
    pub backoff: Backoff,
}

impl<'a> Tracker<'a> {
    pub fn new(errand: &'a Errand, task: TaskKey, agent: &str, id: &str) -> Self {
        Self {
            errand,
            task,
            agent: agent.into(),
            id: id.into(),
            lease: None,
            stream: None,
            memory: StreamMemory::default(),
            fresh: false,
            may_subscribe: true,
            backoff: Backoff::new(errand.config.remote.outage_time),
        }
    }

    /// Returns when the agent has said that the task is at rest, and all that it made is stored.
    pub async fn until_at_rest(mut self) -> Result<()> {
        if self.fresh && self.stream.is_none() && self.is_at_rest()? {
            return Ok(());
        }
        loop {
            let pause = match self.round().await {
                Ok(true) => return Ok(()),
                Ok(false) => self.backoff.pause(),
                Err(failure) => match self.backoff.pause_after(&failure) {
                    Some(pause) => pause,
                    None if failure.kind.may_pass() => {
                        let id = shell_word(&self.id);
                        return Err(failure.error.hint(format!(
                            "the task is kept: `errand task watch {id}` resumes it, and `errand task cancel {id} --local` gives it up"
                        )));
                    }
                    None => return Err(failure.error),
                },
            };
            sleep(pause).await;
        }
    }

    fn is_at_rest(&self) -> Result<bool> {
        Ok(self.errand.store()?.state(self.task)?.is_at_rest())
    }

    /// Returns whether the task came to rest.
    async fn round(&mut self) -> Result<bool, Failure> {
        if self.wait_for_lease().await? {
            return Ok(true);
        }
        let mut refusal = None;
        if let Some(stream) = self.stream.take() {
            let remote = self.errand.connect(&self.agent, false).await?;
            match self.consume(&remote, stream, Vec::new()).await {
                Ok(true) => return Ok(true),
                Err(failure) if matches!(failure.kind, FailureKind::Refused(_)) => {
                    refusal = Some(failure)
                }
                Err(failure) if !failure.kind.may_pass() => return Err(failure),
                _ => {}
            }
            self.fresh = false;
        }
        if !std::mem::take(&mut self.fresh) {
            match (self.poll().await, refusal) {
                (Ok(true), _) => return Ok(true),
                (_, Some(failure)) | (Err(failure), None) => return Err(failure),
                (Ok(false), None) => {}
            }
        }
        let remote = self.errand.connect(&self.agent, false).await?;
        if !(self.may_subscribe && remote.client.streams) {
            return Ok(false);
        }
        match self.subscribe(&remote).await {
            Err(failure)
                if matches!(failure.kind, FailureKind::Refused(_) | FailureKind::NoEndpoint) =>
            {
                // Most often the task has just finished, which a poll shows.
                self.may_subscribe = false;
                self.poll().await
            }

            outcome => outcome,
        }
    }

    /// Returns true if the task came to rest in the meantime.
    async fn wait_for_lease(&mut self) -> Result<bool, Failure> {
        let store = self.errand.store()?;
        let mut changes = self.errand.changes();
        let mut next_poll = Instant::now() + LEASE_PATIENCE;
        while self.lease.is_none() {
            if store.is_finished(self.task)? {
                return Ok(true);
            }
            self.lease = store.try_lease(&self.agent, &self.id)?;
            if self.lease.is_none() {
                // Its holder may be killed, which notifies nobody.
                timeout(LEASE_POLL, changes.next()).await.unwrap_or(Ok(()))?;
                if Instant::now() > next_poll {
                    next_poll = Instant::now() + LEASE_PATIENCE;
                    if self.poll().await? {
                        return Ok(true);
                    }
                }
            }
        }
        Ok(false)
    }

    async fn poll(&mut self) -> Result<bool, Failure> {
        let store = self.errand.store()?;
        let id = &self.id;
        let (snapshot, remote) =
            self.errand.call(&self.agent, async |remote| remote.client.get(id, None).await).await?;
        self.backoff.answered();
        if self.lease.is_none() {
            store_snapshots(store, &remote, vec![snapshot], true)?;
        } else {
            store.write(Survives::Kill, |writer| {
                Recorder::new(writer, &remote, self.task, id, true)?.fetched(snapshot, true)
            })?;
        }
        Ok(self.is_at_rest()?)
    }

    async fn subscribe(&mut self, remote: &Remote) -> Result<bool, Failure> {
        let id = self.id.clone();
        let mut opening = pin!(async {
            let mut stream = remote.client.subscribe(&id).await?;
            stream.next(false).await.map(|first| (stream, first))
        });
        self.memory = StreamMemory { gap: true, joined_late: true, ..StreamMemory::default() };
        let mut patience = FIRST_FRAME_TIME;
        let opened = loop {
            match timeout(patience, &mut opening).await {
                Ok(opened) => break opened,
                Err(_) if self.poll().await? => return Ok(true),
                Err(_) => patience = (patience * 2).min(self.errand.config.remote.idle_time),
            }
        };
        let (stream, first) =
            opened.map_err(|failure| explain(&self.agent, Some(remote), failure))?;
        self.consume(remote, stream, first).await
    }

    /// Stores a stream to its end. An end alone proves nothing, and gives false.
    async fn consume(
        &mut self,
        remote: &Remote,
        mut stream: FrameStream,
        mut arrivals: Vec<Arrival>,
    ) -> Result<bool, Failure> {
        let store = self.errand.store()?;
        loop {
            if !arrivals.is_empty() {
                self.backoff.answered();
                store.write(Survives::Kill, |writer| {
                    Recorder::new(writer, remote, self.task, &self.id, true)?
                        .streamed(arrivals, &mut self.memory)
                })?;
            }
            arrivals = if !self.memory.came_to_rest {
                stream
                    .next(false)
                    .await
                    .map_err(|failure| explain(&self.agent, Some(remote), failure))?
            } else if store.state(self.task)?.is_terminal() {
                timeout(CLOSING_TIME, stream.next(false))
                    .await
                    .unwrap_or(Ok(Vec::new()))
                    .unwrap_or_default()
            } else {
                Vec::new()
            };
            if arrivals.is_empty() {
                return self.confirm(remote).await;
            }
        }
    }

    /// Fetches a task whose stream may have missed or repeated chunks, before it is shown as at rest.
    async fn confirm(&mut self, remote: &Remote) -> Result<bool, Failure> {
        let Some(status) = self.memory.withheld.take() else { return Ok(self.memory.came_to_rest) };
        let fetched = remote
            .client
            .get(&self.id, None)
            .await
            .ok()
            .filter(|task| task.status.state.is_at_rest());
        if fetched.is_none() && self.memory.gap {
            return Ok(false);
        }
        self.errand.store()?.write(Survives::Kill, |writer| {
            let recorder = Recorder::new(writer, remote, self.task, &self.id, true)?;
            match fetched {
                Some(task) => recorder.fetched(task, true),
                None => recorder.unconfirmed(status),
            }
        })?;
        Ok(self.is_at_rest()?)
    }
}

impl Errand {
    /// Follows a remote task until it is at rest, or until it has been finished by other means.
    pub async fn track(&self, tracker: Tracker<'_>) -> Result<()> {
        let store = self.store()?;
        let task = tracker.task;
        let finished_elsewhere = async {
            let mut changes = self.changes();
            while !store.is_finished(task)? {
                changes.next().await?;
            }
            // The stream is most likely about to say the same, and gets the time to.
            if store.phase(task)? != TaskPhase::GivenUp {
                sleep(CLOSING_TIME * 4).await;
            }
            Ok(())
        };
        let outcome = tokio::select! {
            biased;
            outcome = tracker.until_at_rest() => outcome,
            outcome = finished_elsewhere => outcome,
        };
        match outcome {
            // Its agent is gone or has forgotten it, but had said how it ended.
            Err(error)
                if matches!(error.code, Code::Unreachable | Code::NotFound)
                    && store.state(task)?.is_terminal() =>
            {
                Ok(())
            }
            outcome => outcome,
        }
    }
}
