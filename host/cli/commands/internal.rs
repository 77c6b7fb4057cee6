use std::path::PathBuf;

use clap::Subcommand;

use crate::base::error::{IoContext, Result};
use crate::{background, confine, run};

/// The processes that errand starts of itself.
#[derive(Subcommand)]
pub enum Internal {
    Supervise { store: PathBuf, run: String },
    StandIn { store: PathBuf, run: String },
    Wait { waiter: String, settings: String },
    Confine { socket: i32 },
    Echo,
}

impl Internal {
    pub async fn run(self) -> Result<()> {
        match self {
            Self::Supervise { store, run } => run::supervisor::supervise(&store, &run).await,
            Self::StandIn { store, run } => run::supervisor::stand_in(&store, &run).await,
            Self::Wait { waiter, settings } => {
                background::waiter::wait_for_turns(
                    &waiter,
                    &serde_json::from_str(&settings).cannot("read the settings")?,
                )
                .await
            }
            Self::Confine { socket } => confine::enter(socket),
            Self::Echo => crate::report::echo::work(),
        }
    }
}
