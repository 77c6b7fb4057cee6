//! Wakes everything in this process that waits on the store. Nothing here polls.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use tokio::sync::{Mutex, mpsc, watch};

use super::Errand;
use crate::base::error::{Code, Result};
use crate::disk::process_lock::ProcessLock;
use crate::queue::lost;
use crate::store::{Notifications, Store};

/// A recovery that has died this often will not do better the next time.
const MAX_RECOVERIES: u32 = 4;
const PAUSE_PER_RECOVERY: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(super) struct Listener {
    /// Whoever holds this listens for all. It is made by the first wait.
    listening: Mutex<Option<Listening>>,
    wakes: watch::Sender<()>,
}

struct Listening {
    notifications: Notifications,
    /// A killed process notifies nobody, so the lock of each supervisor and waiter is watched.
    watched: HashSet<ProcessLock>,
    on_release: mpsc::UnboundedSender<ProcessLock>,
    released: mpsc::UnboundedReceiver<ProcessLock>,
    /// How many this process has started, for each lock.
    recoveries: HashMap<ProcessLock, u32>,
}

pub struct Changes<'a> {
    errand: &'a Errand,
    wakes: watch::Receiver<()>,
}

impl Errand {
    /// Call this, then read, then wait: no change can fall between the read and the wait.
    pub fn changes(&self) -> Changes<'_> {
        Changes { errand: self, wakes: self.listener.wakes.subscribe() }
    }
}

impl Changes<'_> {
    /// Returns when the store may have changed since the last call. It can be dropped and called again.
    pub async fn next(&mut self) -> Result<()> {
        let listener = &self.errand.listener;
        tokio::select! {
            biased;
            _ = self.wakes.changed() => return Ok(()),
            heard = listener.listen(self.errand.store()?) => heard?,
        }
        listener.wakes.send_replace(());
        self.wakes.mark_unchanged();
        Ok(())
    }
}

impl Listener {
    async fn listen(&self, store: &Store) -> Result<()> {
        let mut listening = self.listening.lock().await;
        match &mut *listening {
            Some(listening) => listening.next(store).await,
            None => {
                // What changed before now is found by waking everyone once.
                *listening = Some(Listening::new(store)?);
                Ok(())
            }
        }
    }
}

impl Listening {
    fn new(store: &Store) -> Result<Self> {
        let (on_release, released) = mpsc::unbounded_channel();
        Ok(Self {
            notifications: store.listen()?,
            watched: HashSet::new(),
            on_release,
            released,
            recoveries: HashMap::new(),
        })
    }

    async fn next(&mut self, store: &Store) -> Result<()> {
        self.watch_owners(store)?;
        tokio::select! {
            biased;
            Some(lock) = self.released.recv() => {
                self.watched.remove(&lock);
                self.recover(store)
            }
            notified = self.notifications.next() => notified,
        }
    }

    fn watch_owners(&mut self, store: &Store) -> Result<()> {
        for lost::Owner { lock, .. } in lost::owners(store)? {
            if self.watched.contains(&lock) {
                continue;
            }
            let pause = PAUSE_PER_RECOVERY * self.recoveries.get(&lock).copied().unwrap_or(0);
            let on_release = self.on_release.clone();
            let released = lock.clone();
            lock.on_release(move || {
                std::thread::sleep(pause);
                // Nobody may be waiting any more.
                let _ = on_release.send(released);
            })?;
            self.watched.insert(lock);
        }
        Ok(())
    }

    fn recover(&mut self, store: &Store) -> Result<()> {
        for lock in lost::start_recoveries(store)? {
            let count = self.recoveries.entry(lock.clone()).or_default();
            *count += 1;
            if *count > MAX_RECOVERIES {
                self.recoveries.remove(&lock);
                return Err(Code::Store
                    .error("a run has ended, but its outcome cannot be written")
                    .because(lock.cause_of_loss("its recovery"))
                    .hint("free some disk space, then run `errand task list`; what was stored is safe"));
            }
        }
        Ok(())
    }
}
