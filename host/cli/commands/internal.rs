use std::path::PathBuf;

use clap::Subcommand;

use crate::error::Result;
use crate::run;

/// The processes that errand starts of itself.
#[derive(Subcommand)]
pub enum Internal {
    Supervise { store: PathBuf, run: String },
    Echo,
}

impl Internal {
    pub async fn run(self) -> Result<()> {
        match self {
            Self::Supervise { store, run } => run::supervisor::supervise(&store, &run).await,
            Self::Echo => run::echo::work(),
        }
    }
}
