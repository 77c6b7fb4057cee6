//! Wakes everything in this process that waits on the store, from one listener.

use std::time::Duration;

use tokio::sync::{Mutex, watch};
use tokio::time::{Instant, sleep_until};

use super::Errand;
use crate::base::error::{Code, Result};
use crate::run;
use crate::store::{Notifications, Store};

/// A killed process rings no notify, so a wait looks for lost runs this often.
const LOSS_CHECK: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(crate) struct Listener {
    /// Whoever holds this listens for all. It is made by the first wait.
    notify: Mutex<Option<(Notifications, Instant)>>,
    wakes: watch::Sender<()>,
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
    /// Returns when the store may have changed since the last call.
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
        let mut notify = self.notify.lock().await;
        let Some((notify, loss_check)) = &mut *notify else {
            // What changed before the notify existed is found by waking everyone once.
            *notify = Some((store.listen()?, Instant::now() + LOSS_CHECK));
            return Ok(());
        };
        tokio::select! {
            biased;
            () = sleep_until(*loss_check) => {
                *loss_check = Instant::now() + LOSS_CHECK;
                if run::queue::recover(store)? {
                    return Ok(());
                }
                Err(Code::Store.error("a run has ended, but its outcome cannot be written").hint("free some disk space, then run `errand task list`; what was stored is safe"))
            }
            rung = notify.rung() => rung,
        }
    }
}
