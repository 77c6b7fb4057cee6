mod author;
mod install;
mod show;

use std::path::Path;

use clap::Subcommand;
use serde_json::json;

use crate::app::Errand;
use crate::base::error::Result;
use crate::cli::output::Output;
use crate::git;

#[derive(Subcommand)]
pub enum Plugin {
    Install(install::Install),
    /// List the plugins
    #[command(after_help = "Example:\n  errand plugin list")]
    List,
    /// Show where a plugin came from and what it may do
    #[command(after_help = "Example:\n  errand plugin show review")]
    Show {
        name: String,
    },
    Update(install::Update),
    /// Remove an installed plugin; its tasks stay
    #[command(after_help = "Example:\n  errand plugin remove release-notes")]
    Remove {
        name: String,
    },
    /// Pin installed plugins in the project's errand.lock, for your team
    #[command(after_help = "Example:\n  errand plugin lock release-notes")]
    Lock {
        /// [default: those already pinned, or else all]
        names: Vec<String>,
    },
    New(author::New),
    Pack(author::Pack),
    Test(author::Test),
}

impl Plugin {
    pub async fn run(self, errand: &Errand, output: &Output) -> Result<()> {
        match self {
            Self::Install(command) => command.run(errand, output).await,
            Self::List => show::list(errand, output),
            Self::Show { name } => show::one(errand, &name, output),
            Self::Update(command) => command.run(errand, output).await,
            Self::Remove { name } => {
                errand.catalog.remove(&name)?;
                output.result("plugin_remove", &json!({"name": name}), |page| {
                    page.line(&format!("Removed {name}."));
                })
            }
            Self::Lock { names } => {
                let (path, names) =
                    errand.lock_plugins(&git::project_root(Path::new("."))?, &names)?;
                let path = path.to_string_lossy();
                let pinned = names.join(", ");
                output.result("plugin_lock", &json!({"file": path, "plugins": names}), |page| {
                    page.line(&format!("Pinned {pinned} in {path}."));
                })
            }
            Self::New(command) => command.run(output),
            Self::Pack(command) => command.run(errand, output).await,
            Self::Test(command) => command.run(errand, output).await,
        }
    }
}
