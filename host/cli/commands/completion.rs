use clap::{Args, CommandFactory};
use clap_complete::Shell;

use crate::base::error::Result;
use crate::cli::Cli;
use crate::cli::output::Output;

#[derive(Args)]
#[command(after_help = "Example:\n  source <(errand completion bash)")]
pub struct Completion {
    shell: Shell,
}

impl Completion {
    pub fn run(self, output: &Output) -> Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "errand", &mut script);
        let script = String::from_utf8_lossy(&script);
        output.result("completion", &serde_json::json!({"script": script}), |page| {
            page.text(&script);
        })
    }
}
