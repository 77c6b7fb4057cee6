use std::path::PathBuf;

use clap::Args;
use serde_json::json;

use crate::app::Errand;
use crate::base::error::{Code, Result};
use crate::cli::output::Output;
use crate::cli::page::{DIM, GREEN, RED};
use crate::manage::plugins::{CaseResult, Kind, scaffold};

/// Start a new plugin that already works
#[derive(Args)]
#[command(
    after_help = "Examples:\n  errand plugin new explain\n  errand plugin new triage --kind rust"
)]
pub struct New {
    name: String,
    #[arg(long, default_value = "task")]
    kind: Kind,
}

impl New {
    pub fn run(self, output: &Output) -> Result<()> {
        let name = &self.name;
        let files = scaffold(name, self.kind)?;
        let build =
            if self.kind == Kind::Task { String::new() } else { format!("{name}/build.sh\n") };
        let file = match self.kind {
            Kind::Task => format!("{name}.md"),
            _ => format!("{name}/{name}.wasm"),
        };
        output.result("plugin_new", &json!({"files": files}), |page| {
            for file in &files {
                page.line(&format!("Wrote {}", file.display()));
            }
            page.heading("Next").indented(
                2,
                &format!("{build}errand plugin test {file}\nerrand plugin install {file}"),
            );
        })
    }
}

/// Add a manifest to a component, and check both against the interface
#[derive(Args)]
#[command(after_help = "\
Example:
  errand plugin pack target/wasm32-wasip2/release/triage.wasm --output triage.wasm")]
pub struct Pack {
    component: PathBuf,
    /// The manifest to add
    #[arg(long, value_name = "FILE", default_value = "plugin.toml")]
    manifest: PathBuf,
    /// The file to write
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,
}

impl Pack {
    pub async fn run(self, errand: &Errand, output: &Output) -> Result<()> {
        let package = errand.pack_plugin(&self.component, &self.manifest, &self.output).await?;
        let file = self.output.to_string_lossy();
        let digest = &package.digest;
        let data = json!({"file": file, "digest": digest, "manifest": package.manifest});
        output.result("plugin_pack", &data, |page| {
            page.line(&format!("Wrote {file}, sha256 {digest}"));
        })
    }
}

/// Run a plugin's test cases in the real host, without installing it
#[derive(Args)]
#[command(after_help = "Example:\n  errand plugin test explain.md")]
pub struct Test {
    /// A task file or a packed component
    plugin: PathBuf,
    /// The cases [default: the plugin's path, ending in .tests.toml]
    #[arg(long, value_name = "FILE")]
    cases: Option<PathBuf>,
}

impl Test {
    pub async fn run(self, errand: &Errand, output: &Output) -> Result<()> {
        let cases = self.cases.unwrap_or_else(|| self.plugin.with_extension("tests.toml"));
        let results = errand.test_plugin(&self.plugin, &cases).await?;
        output.result("plugin_test", &json!({"cases": results}), |page| {
            for CaseResult { name, problems, log } in &results {
                if problems.is_empty() {
                    page.styled(GREEN, "ok     ");
                } else {
                    page.styled(RED, "FAILED ");
                }
                page.line(name).indented(4, &problems.join("\n"));
                for line in log.lines() {
                    page.styled(DIM, "    log: ").line(line);
                }
            }
        })?;
        match results.iter().filter(|result| !result.problems.is_empty()).count() {
            0 => Ok(()),
            failed => {
                Err(Code::PluginFault.error(format!("{failed} of {} cases failed", results.len())))
            }
        }
    }
}
