//! One attempt at a local task: its phase, and what it needs to start.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use super::{Cause, Ending, Exit, FinalReport, Price, Recipe, Work};
use crate::base::text::one_line;
use crate::disk::home::Home;

#[derive(Clone, Debug)]
pub struct Run {
    pub id: String,
    /// When it was launched, or until then, when it was queued.
    pub started_at: Timestamp,
    pub phase: RunPhase,
    /// The task's changes as this run left them. It begins with those of the run before.
    pub work: Work,
    /// The end of what the terminal showed, once it has settled. Lists of tasks leave it out.
    pub tail: Option<String>,
    /// When the usage limit resets that keeps it from starting.
    pub waits_until: Option<Timestamp>,
}

/// Only [`super::lifecycle::decide`] leads from one phase to another.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum RunPhase {
    /// It follows a failure. Its waiter lets `pause` pass, and then queues it.
    BackingOff {
        waiter: String,
        pause: Pause,
    },
    /// Its waiter starts it once a slot is free and the tasks that it waits for have completed.
    Queued {
        waiter: String,
    },
    /// It holds a slot, as in each phase from here until it has settled, and has a supervisor.
    Starting,
    Running {
        supervisor_pid: u32,
    },
    /// Its processes are being ended, and its work saved and checked.
    Finishing {
        ending: Ending,
        supervisor_pid: Option<u32>,
        is_cancelled: bool,
    },
    /// Its work is saved and has passed.
    Delivering {
        report: FinalReport,
        supervisor_pid: Option<u32>,
        is_cancelled: bool,
    },
    Settled(Settled),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pause {
    For(Duration),
    /// The agent's usage limit resets then. Meanwhile none of its other runs starts either.
    UntilReset(Timestamp),
}

impl RunPhase {
    /// The process that will start it, if it has not started.
    pub fn waiter(&self) -> Option<&str> {
        match self {
            Self::BackingOff { waiter, .. } | Self::Queued { waiter } => Some(waiter),
            _ => None,
        }
    }

    pub fn supervisor_pid(&self) -> Option<u32> {
        match self {
            Self::Running { supervisor_pid } => Some(*supervisor_pid),
            Self::Finishing { supervisor_pid, .. } | Self::Delivering { supervisor_pid, .. } => {
                *supervisor_pid
            }
            _ => None,
        }
    }

    /// Whether the user has asked it to stop, and it has yet to.
    pub fn is_cancelled(&self) -> bool {
        matches!(
            self,
            Self::Finishing { is_cancelled: true, .. }
                | Self::Delivering { is_cancelled: true, .. }
        )
    }

    /// The ending that is stored and not yet settled.
    pub fn ending(&self) -> Option<Ending> {
        match self {
            Self::Finishing { ending, .. } => Some(ending.clone()),
            Self::Delivering { report, .. } => Some(Ending::Done(report.clone())),
            _ => None,
        }
    }

    pub fn settled(&self) -> Option<&Settled> {
        if let Self::Settled(settled) = self { Some(settled) } else { None }
    }
}

/// How a run came out. It never changes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settled {
    pub cause: Cause,
    /// The same in words. A completed run needs none.
    pub reason: Option<String>,
    pub ended_at: Timestamp,
    #[serde(flatten)]
    pub exit: Exit,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// From the agent's report, if that stands.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
}

impl Settled {
    pub fn new(ending: &Ending, ended_at: Timestamp) -> Self {
        let cause = ending.cause();
        Self {
            cause,
            reason: (cause != Cause::Done).then(|| one_line(&ending.summary(), 1000)),
            ended_at,
            exit: Exit::default(),
            warnings: Vec::new(),
            url: None,
        }
    }
}

/// What one run needs besides its task's launch.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RunSpec {
    pub recipe: Recipe,
    pub settings: Settings,
    /// The reply, or the failed check, that this run goes on from.
    pub message: Option<String>,
    pub retries_used: u32,
    pub checks_failed: u32,
    /// The agent has been told once already that it ended its turn without a report.
    pub was_reminded: bool,
    /// How many runs before it, in a row, met a usage limit before the model had answered once.
    pub limits_in_a_row: u32,
    /// The id of the run that it merely continues, after a usage limit or to be reminded.
    pub continues: Option<String>,
    /// Of the timeout, by the runs that it continues.
    pub time_used: Duration,
}

/// The user's config as it was at submission, so that a later edit cannot break a run.
/// A run may have been queued by an earlier errand, so every field has a default.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    pub home: Home,
    pub max_parallel: u32,
    pub log_bytes: u64,
    pub output_bytes: u64,
    pub output_files: u32,
    pub run_limits: RunLimits,
    pub on_settled: Option<String>,
    /// By model.
    pub prices: BTreeMap<String, Price>,
}

/// What each command of a run may use. `None` is a share of what the machine has.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(default)]
pub struct RunLimits {
    pub processes: u32,
    pub memory_bytes: Option<u64>,
    pub disk_bytes: Option<u64>,
}

impl Default for RunLimits {
    fn default() -> Self {
        Self { processes: 8192, memory_bytes: None, disk_bytes: None }
    }
}

impl Settings {
    pub const OUTPUT_MIB: u32 = 4096;
    pub const OUTPUT_FILES: u32 = 10_000;
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            home: Home::default(),
            max_parallel: 1,
            log_bytes: 64 << 20,
            output_bytes: u64::from(Self::OUTPUT_MIB) << 20,
            output_files: Self::OUTPUT_FILES,
            run_limits: RunLimits::default(),
            on_settled: None,
            prices: BTreeMap::new(),
        }
    }
}
