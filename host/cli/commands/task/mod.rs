mod apply;
mod artifact;
mod attach;
mod cancel;
mod diff;
mod get;
mod list;
mod logs;
mod reply;
mod retry;
mod wait;
mod watch;

use clap::Subcommand;

use crate::app::Errand;
use crate::base::error::Result;
use crate::cli::output::Output;

#[derive(Subcommand)]
pub enum Task {
    List(list::List),
    Get(get::Get),
    Wait(wait::Wait),
    Watch(watch::Watch),
    Attach(attach::Attach),
    Reply(reply::Reply),
    Cancel(cancel::Cancel),
    Retry(retry::Retry),
    Logs(logs::Logs),
    Diff(diff::Diff),
    Apply(apply::Apply),
    /// List, show, save and export what a task produced
    #[command(subcommand, after_help = "Example:\n  errand task artifact list last")]
    Artifact(artifact::Artifact),
}

impl Task {
    pub async fn run(self, errand: &mut Errand, output: &Output) -> Result<()> {
        match self {
            Self::List(command) => command.run(errand, output).await,
            Self::Get(command) => command.run(errand, output).await,
            Self::Reply(command) => command.run(errand, output).await,
            Self::Wait(command) => command.run(errand, output).await,
            Self::Watch(command) => command.run(errand, output).await,
            Self::Attach(command) => command.run(errand, output).await,
            Self::Cancel(command) => command.run(errand, output).await,
            Self::Retry(command) => command.run(errand, output).await,
            Self::Logs(command) => command.run(errand, output).await,
            Self::Diff(command) => command.run(errand, output).await,
            Self::Apply(command) => command.run(errand, output).await,
            Self::Artifact(command) => command.run(errand, output).await,
        }
    }
}
