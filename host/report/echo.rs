//! The built-in agent `echo`. It has no model, and uses only what any agent is given.

use std::io::Read;
use std::path::PathBuf;

use super::channel::Reporter;
use super::contract::{Report, Status};
use crate::base::error::{IoContext, Result};
use crate::model::{Naming, Progress};

const SUMMARY: &str =
    "echo has no model and did no work: it returned its brief as the artifact \"brief\".";

pub fn work() -> Result<()> {
    let reporter = Reporter::from_environment()?;
    let mut brief = Vec::new();
    std::io::stdin().read_to_end(&mut brief).cannot("read the brief")?;
    println!("echo: read a brief of {} bytes", brief.len());

    let contract = reporter.contract()?;
    let title = contract.title;
    reporter.send(Report::NameTask(Naming { title, ..Naming::default() }))?;
    let steps: Vec<_> = contract.steps.into_iter().map(|step| Some(step.id)).collect();
    for step in if steps.is_empty() { vec![None] } else { steps } {
        reporter.send(Report::Progress(Progress { step, note: Some("echoing".into()) }))?;
    }

    let path = PathBuf::from(std::env::var_os("ERRAND_OUTPUT").unwrap_or_default()).join("brief");
    std::fs::write(&path, brief).cannot_at("write", &path)?;
    reporter.send(Report::JobDone {
        status: Status::Done,
        summary: SUMMARY.into(),
        url: None,
        result: None,
    })
}
