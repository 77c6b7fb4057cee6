use std::path::PathBuf;

use clap::{Args, Subcommand};
use serde_json::json;

use crate::app::Errand;
use crate::base::error::{Code, Result};
use crate::cli::args::{TaskArg, key_value};
use crate::cli::interrupts::{Interrupts, Raced};
use crate::cli::output::Output;
use crate::cli::render;
use crate::tasks::ExportOptions;

#[derive(Subcommand)]
pub enum Artifact {
    /// List a task's artifacts
    #[command(after_help = "Example:\n  errand task artifact list last")]
    List {
        #[command(flatten)]
        task: TaskArg,
        #[command(flatten)]
        run: RunArg,
    },
    /// Print an artifact
    #[command(after_help = "Example:\n  errand task artifact show last result")]
    Show {
        #[command(flatten)]
        task: TaskArg,
        artifact: String,
        #[command(flatten)]
        run: RunArg,
    },
    /// Write an artifact to one file
    #[command(
        after_help = "Example:\n  errand task artifact save last result --output findings.json"
    )]
    Save {
        #[command(flatten)]
        task: TaskArg,
        artifact: String,
        #[command(flatten)]
        run: RunArg,
        /// The file to write
        #[arg(long, short, value_name = "FILE")]
        output: PathBuf,
        /// Replace the file if it exists
        #[arg(long)]
        force: bool,
    },
    Export(Export),
}

#[derive(Args)]
pub struct RunArg {
    /// Take those of the task's Nth run, even if its result was rejected or replaced
    #[arg(long = "run", value_name = "N")]
    number: Option<usize>,
}

/// Write a task's artifacts to a folder, through an exporter plugin
#[derive(Args)]
#[command(after_help = "Example:\n  errand task artifact export last --output-dir out")]
pub struct Export {
    #[command(flatten)]
    task: TaskArg,
    /// The folder to write in; it is made if it is missing
    #[arg(long, value_name = "DIR")]
    output_dir: PathBuf,
    /// The exporter to use
    #[arg(long, default_value = "files")]
    format: String,
    /// Set one of the exporter's options
    #[arg(long, value_name = "NAME=VALUE", value_parser = key_value)]
    option: Vec<(String, String)>,
    /// Replace files that exist
    #[arg(long)]
    force: bool,
}

impl Artifact {
    pub async fn run(self, errand: &Errand, output: &Output) -> Result<()> {
        match self {
            Self::List { task, run } => {
                let artifacts = errand.artifacts(task.key(errand)?, run.number)?;
                output.result("task_artifact_list", &json!({"artifacts": artifacts}), |page| {
                    match &artifacts[..] {
                        [] => _ = page.line("No artifacts."),
                        artifacts => render::task::artifact_table(page, artifacts),
                    }
                })
            }
            Self::Show { task, artifact, run } => {
                let shown = errand.show_artifact(task.key(errand)?, run.number, &artifact)?;
                output.result("task_artifact_show", &json!({"artifact": shown}), |page| {
                    render::task::parts(page, &shown.parts)
                })
            }
            Self::Save { task, artifact, run, output: file, force } => {
                let size =
                    errand.save_artifact(task.key(errand)?, run.number, &artifact, &file, force)?;
                let path = file.to_string_lossy();
                let data = json!({"artifact_id": artifact, "files": [path], "size": size});
                output.result("task_artifact_save", &data, |page| _ = page.line(&path))
            }
            Self::Export(export) => export.run(errand, output).await,
        }
    }
}

impl Export {
    async fn run(self, errand: &Errand, output: &Output) -> Result<()> {
        let task = self.task.key(errand)?;
        let format = self.format.clone();
        let options = ExportOptions {
            format,
            options: self.option,
            output_dir: self.output_dir,
            replace: self.force,
        };
        // Caught, so that the staged files are cleared away.
        let Raced::Done(files) =
            Interrupts::catch()?.race(None, errand.export(task, options)).await?
        else {
            return Err(Code::Interrupted.error("interrupted, so nothing was exported"));
        };
        let files: Vec<_> = files.iter().map(|file| file.to_string_lossy()).collect();
        output.result(
            "task_artifact_export",
            &json!({"format": self.format, "files": files}),
            |page| {
                page.line(&if files.is_empty() {
                    "The task has nothing to export.".into()
                } else {
                    files.join("\n")
                });
            },
        )
    }
}
