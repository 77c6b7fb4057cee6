use std::path::PathBuf;

use clap::{Args, Subcommand};

use crate::background::{self, Role};
use crate::base::error::{IoContext, Result};
use crate::{confine, report};

/// The processes that errand starts of itself.
#[derive(Subcommand)]
pub enum Internal {
    Supervise(Subject),
    Recover(Subject),
    Wait(Subject),
    RecoverQueue(Subject),
    OnSettled(Subject),
    Confine { socket: i32 },
    Probe { port: u16, pid: i32 },
    Echo,
}

#[derive(Args)]
pub struct Subject {
    store: PathBuf,
    /// Of a run or a waiter
    id: String,
}

impl Internal {
    pub async fn run(self) -> Result<()> {
        let (role, subject) = match self {
            Self::Supervise(subject) => (Role::Supervise, subject),
            Self::Recover(subject) => (Role::Recover, subject),
            Self::Wait(subject) => (Role::Wait, subject),
            Self::RecoverQueue(subject) => (Role::RecoverQueue, subject),
            Self::OnSettled(subject) => (Role::OnSettled, subject),
            Self::Confine { socket } => return confine::enter(socket),
            Self::Probe { port, pid } => {
                let findings = confine::probe::try_things(port, pid);
                return serde_json::to_writer(std::io::stdout(), &findings)
                    .cannot("write the findings");
            }
            Self::Echo => return report::echo::work(),
        };
        background::run(role, &subject.store, &subject.id).await
    }
}
