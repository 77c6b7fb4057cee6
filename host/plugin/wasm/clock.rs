//! The deadline of one plugin call.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};
use wasmtime::Engine;

/// How often a busy guest is made to let the deadline be checked.
const TICK: Duration = Duration::from_millis(10);
/// A large repository is not the plugin's fault, so git's time is not counted, up to this much.
const GIT_ALLOWANCE: Duration = Duration::from_secs(30);
/// What each call to git is still charged, so that a loop of them runs out of time.
const GIT_CHARGE: Duration = Duration::from_millis(250);

pub struct Clock {
    deadline: watch::Sender<Instant>,
    allowance: Duration,
}

impl Clock {
    pub fn start(limit: Duration) -> Self {
        Self { deadline: watch::Sender::new(Instant::now() + limit), allowance: GIT_ALLOWANCE }
    }

    pub fn pause(&mut self) -> Instant {
        self.deadline.send_modify(|deadline| *deadline += self.allowance);
        Instant::now()
    }

    pub fn resume(&mut self, paused_at: Instant) {
        self.allowance =
            self.allowance.saturating_sub(paused_at.elapsed().saturating_sub(GIT_CHARGE));
        self.deadline.send_modify(|deadline| *deadline -= self.allowance);
    }

    /// Finishes when the time is up, whether the guest is busy or asleep.
    pub fn expiry(&self, engine: &Engine) -> impl Future<Output = ()> + use<> {
        let mut deadline = self.deadline.subscribe();
        let engine = engine.clone();
        async move {
            let (_ticking, stopped) = mpsc::channel::<()>();
            std::thread::spawn(move || {
                while stopped.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                    engine.increment_epoch();
                }
            });
            loop {
                let due = *deadline.borrow_and_update();
                tokio::select! {
                    biased;
                    Ok(()) = deadline.changed() => {}
                    () = sleep_until(due) => return,
                }
            }
        }
    }
}
