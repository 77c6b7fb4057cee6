use std::path::PathBuf;

use clap::{Args, CommandFactory};

use crate::base::error::{IoContext, Result};
use crate::cli::Cli;
use crate::cli::output::Output;

#[derive(Args)]
#[command(after_help = "Example:\n  errand man ~/.local/share/man/man1")]
pub struct Man {
    /// The folder for the pages; it is made if need be
    dir: PathBuf,
}

impl Man {
    pub fn run(self, output: &Output) -> Result<()> {
        std::fs::create_dir_all(&self.dir)
            .and_then(|()| clap_mangen::generate_to(Cli::command(), &self.dir))
            .cannot_at("write in", &self.dir)?;
        output.result("man", &serde_json::json!({"dir": self.dir}), |page| {
            page.text(&format!("Wrote the manual to {}.\n", self.dir.display()));
        })
    }
}
