//! Stores how a run came out. It is the last step, for a supervisor and for a recovery alike.

use std::path::PathBuf;

use jiff::Timestamp;

use super::context::RunContext;
use super::{after_settlement, next_run, outputs};
use crate::agent::transcript::Tally;
use crate::base::error::Result;
use crate::base::logging::OrLog;
use crate::disk::private;
use crate::model::{
    Artifact, Change, Ending, Exit, FinalReport, Message, Part, RunTrigger, Settled, Trigger,
    WorkChange,
};
use crate::queue;
use crate::store::{NewBodies, Survives};
use crate::terminal::log::LogReader;
use crate::terminal::plain;

/// What the host found and did after the run's ending.
#[derive(Default)]
pub struct Settlement {
    /// Stands in place of the agent's own "done".
    pub ruling: Option<Ending>,
    pub exit: Exit,
    pub warnings: Vec<String>,
    pub work: Vec<WorkChange>,
    /// A file with the task's changes.
    pub patch: Option<PathBuf>,
    /// Only the run's own supervisor has the environment that another run would need.
    pub may_go_on: bool,
}

/// Stores a run's outcome, artifacts and last output in one transaction, with the task's next run
/// if it gets one. The run's processes are gone.
pub fn settle(run: &RunContext, settlement: Settlement) -> Result<()> {
    let Settlement { ruling, exit, mut warnings, work, patch, may_go_on } = settlement;
    let Some(reported) = run.phase()?.ending() else {
        tracing::warn!("the run has settled already");
        return Ok(());
    };
    let ending = ruling.as_ref().unwrap_or(&reported);
    let mut settled = Settled { exit, ..Settled::new(ending, Timestamp::now()) };
    let mut summary = ending.summary();
    let mut changes: Vec<_> = work.into_iter().map(Change::Work).collect();
    changes.extend(read_transcript(run)?);
    if let Some(report) = reported.report() {
        changes.extend(changes_for(report));
        if ruling.is_some() {
            summary += &format!(".\n\nThe agent said: {}", report.summary);
        }
        if settled.cause.accepts_the_report() {
            settled.url.clone_from(&report.url);
        }
    }

    let mut bodies = NewBodies::new(run.store, &run.id);
    match patch.map(|path| outputs::patch_artifact(&mut bodies, &path)) {
        Some(Ok(artifact)) => changes.push(Change::Artifact(artifact)),
        Some(Err(error)) => warnings.push(error.to_string()),
        None => {}
    }
    let outputs = outputs::collect(&mut bodies, &run.folder.output(), &run.spec.settings);
    warnings.extend(outputs.warnings);
    changes.extend(outputs.artifacts.into_iter().map(Change::Artifact));
    changes.push(Change::Tail(plain::tail(run.folder.path(), &run.spec.recipe.lines)));
    settled.warnings = warnings;

    let advanced =
        queue::enqueue(run.store, &run.spec.settings, Survives::PowerLoss, |writer, waiter| {
            let retries = run.launch.options.retries;
            let next = may_go_on.then(|| next_run::after(ending, &run.spec, retries, waiter));
            let trigger = RunTrigger::Settle { settled, summary, next: next.flatten() };
            writer.advance(run.task_key, Trigger::Run(run.id.clone(), trigger), &changes)
        })?;
    if let Ok(phase) = advanced {
        bodies.keep();
        if outputs.are_all_taken {
            private::remove_tree(&run.folder.output()).or_log("remove the output folder");
        }
        after_settlement(run.store, &run.id, &phase, None);
    }
    Ok(())
}

/// A result is stored with its run even if it is overruled. The task then does not show it.
fn changes_for(report: &FinalReport) -> Vec<Change> {
    let mut changes = vec![Change::Message(Message::local("agent", &report.summary))];
    if let Some(result) = &report.result {
        let part = Part { media_type: Some("application/json".into()), ..Part::data(result) };
        changes.push(Change::Artifact(Artifact::single(Artifact::RESULT, part)));
    }
    changes
}

/// The conversation's id and the task's cost so far, from an agent whose output tells them.
fn read_transcript(run: &RunContext) -> Result<Vec<Change>> {
    let rules = &run.spec.recipe.lines;
    if rules.is_empty() {
        return Ok(Vec::new());
    }
    let details = run.task()?.details;
    let of_earlier_tasks = run.launch.conversation.as_ref().map(|earlier| earlier.usage);
    let of_earlier_tasks = of_earlier_tasks.unwrap_or_default();
    let usage = of_earlier_tasks.plus(details.usage.unwrap_or_default());
    let mut tally = Tally { session: None, usage };
    let mut log = LogReader::from_start(run.folder.path());
    plain::each_piece(&mut log, |lines| tally.add(rules, lines)).or_log("read the terminal's log");
    Ok(vec![
        Change::Session(tally.session.or(details.session)),
        Change::Usage(tally.usage.minus(of_earlier_tasks)),
    ])
}
