//! Waits for the agent, and ends every process that it started.

use std::time::Duration;

use rustix::io::Errno;
use rustix::process::{self, Pid, Signal, WaitId, WaitIdOptions, WaitOptions, WaitStatus};
use tokio::signal::unix::{self, SignalKind};
use tokio::time::timeout;

use crate::base::error::{IoContext, Result};

const TERM_GRACE: Duration = Duration::from_secs(2);
/// A process may fork between being listed and being killed, so the kill is repeated.
const KILL_ROUND: Duration = Duration::from_millis(50);
const KILL_ROUNDS: usize = 200;
const OWNERS_TURN: Duration = Duration::from_millis(100);

pub struct Reaper {
    child_exits: unix::Signal,
    agent: Option<Pid>,
    exit: Option<WaitStatus>,
}

impl Reaper {
    pub fn new() -> Result<Self> {
        super::process::adopt_orphans().cannot("become a subreaper")?;
        let child_exits = unix::signal(SignalKind::child()).cannot("watch for exits")?;
        Ok(Self { child_exits, agent: None, exit: None })
    }

    pub fn watch(&mut self, agent: Pid) {
        self.agent = Some(agent);
        self.exit = None;
    }

    /// How the watched process ended, once it has.
    pub fn exit(&self) -> Option<WaitStatus> {
        self.exit
    }

    pub async fn agent_exit(&mut self) -> Option<WaitStatus> {
        loop {
            if has_ended_in_own_group() {
                // Whoever started it here wants its status.
                tokio::time::sleep(OWNERS_TURN).await;
            }
            if !self.reap() || self.exit.is_some() {
                return self.exit;
            }
            self.child_exits.recv().await;
        }
    }

    /// TERM, a grace period, then KILL. Returns false if something could not be killed.
    pub async fn end_all(&mut self) -> bool {
        self.signal_all(&[Signal::TERM, Signal::CONT], TERM_GRACE).await || self.kill_all().await
    }

    pub async fn kill_all(&mut self) -> bool {
        for _ in 0..KILL_ROUNDS {
            if self.signal_all(&[Signal::KILL], KILL_ROUND).await {
                return true;
            }
        }
        false
    }

    /// Returns whether every process was gone within `patience`.
    async fn signal_all(&mut self, signals: &[Signal], patience: Duration) -> bool {
        if !self.reap() {
            return true;
        }
        for pid in super::process::descendants() {
            for &signal in signals {
                super::process::send_signal(pid, signal);
            }
        }
        let all_gone = async {
            while self.reap() {
                self.child_exits.recv().await;
            }
        };
        timeout(patience, all_gone).await.is_ok()
    }

    /// Collects every child that has ended. Returns whether any is left.
    fn reap(&mut self) -> bool {
        loop {
            match process::wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if Some(pid) == self.agent => {
                    self.exit = Some(status);
                }
                Ok(Some(_)) | Err(Errno::INTR) => {}
                Ok(None) => return true,
                Err(_) => return false,
            }
        }
    }
}

/// Whether a child has ended that is none of the agent's, such as a program that prints a key.
fn has_ended_in_own_group() -> bool {
    let own = WaitId::Pgid(Some(process::getpgrp()));
    let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    process::waitid(own, options).is_ok_and(|ended| ended.is_some())
}
