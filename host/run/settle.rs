//! Stores how a run came out. It is the last step, for a supervisor and for a recovery alike.

use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;

use super::context::RunContext;
use super::next_run::{Conversation, EndedRun};
use super::{after_settlement, outputs};
use crate::agent::transcript::Tally;
use crate::base::error::Result;
use crate::base::logging::OrLog;
use crate::base::secrets::Secrets;
use crate::disk::private;
use crate::model::{
    Artifact, Change, Ending, Exit, FinalReport, Message, Part, RunTrigger, Settled, Trigger,
    Usage, WorkChange,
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
    /// What to take out of the agent's output files, if more is known than the environment's.
    pub secrets: Option<Secrets>,
    /// From the launch to the agent's end.
    pub time_used: Duration,
    /// Only the run's own supervisor has the environment that another run would need.
    pub may_go_on: bool,
}

/// Stores a run's outcome, artifacts and last output in one transaction, with the task's next run
/// if it gets one. The run's processes are gone.
pub fn settle(run: &RunContext, settlement: Settlement) -> Result<()> {
    let Settlement { ruling, exit, mut warnings, work, patch, secrets, time_used, may_go_on } =
        settlement;
    let Some(reported) = run.phase()?.ending() else {
        tracing::warn!("the run has settled already");
        return Ok(());
    };
    let ending = ruling.as_ref().unwrap_or(&reported);
    let mut settled = Settled { exit, ..Settled::new(ending, Timestamp::now()) };
    let mut summary = ending.summary();
    let mut changes: Vec<_> = work.into_iter().map(Change::Work).collect();
    let conversation = read_transcript(run, ending, &mut changes, &mut warnings)?;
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
    let outputs = outputs::collect(
        &mut bodies,
        &run.folder.output(),
        &run.spec.settings,
        &secrets.unwrap_or_else(Secrets::from_environment),
    );
    warnings.extend(outputs.warnings);
    changes.extend(outputs.artifacts.into_iter().map(Change::Artifact));
    changes.push(Change::Tail(plain::tail(run.folder.path(), &run.spec.recipe.lines)));
    settled.warnings = warnings;

    let advanced =
        queue::enqueue(run.store, &run.spec.settings, Survives::PowerLoss, |writer, waiter| {
            let retries = run.launch.options.retries;
            let ended =
                EndedRun { id: &run.id, ending, spec: &run.spec, retries, time_used, conversation };
            let next = may_go_on.then(|| ended.next(waiter));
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

/// Adds the conversation's id, and what the gateway could not count, from an agent whose output tells them.
fn read_transcript(
    run: &RunContext,
    ending: &Ending,
    changes: &mut Vec<Change>,
    warnings: &mut Vec<String>,
) -> Result<Conversation> {
    let recipe = &run.spec.recipe;
    let used = |usage| Change::Usage(usage, run.launch.budget_id.clone());
    if recipe.lines.is_empty() {
        // What a command of the user's own has used is not known, which is not the same as nothing.
        changes.extend(
            (recipe.has_model && run.folder.brief().exists()).then(|| used(Usage::default())),
        );
        return Ok(Conversation::Unanswered);
    }
    let details = run.task()?.details;
    let mut tally = Tally::default();
    let mut log = LogReader::from_start(run.folder.path());
    plain::each_piece(&mut log, |lines| tally.add(&recipe.lines, lines))
        .or_log("read the terminal's log");
    warnings.append(&mut tally.warnings);
    let is_resumed = tally.session.is_some() && tally.session == details.session;
    let before = if is_resumed { details.conversation_usage } else { Usage::default() };
    let said = tally.usage(before);
    let stored = run.store.usage_of_run(&run.id)?;
    // A direct login's row has no figures, and says nothing of whether the model answered.
    let is_direct = stored.is_some_and(|usage| usage.input_tokens.is_none());
    let usage = match stored.filter(|_| !is_direct) {
        Some(counted) => Usage { cost_usd: counted.cost_usd.or(said.cost_usd), ..counted },
        None if is_direct && said.tokens() > 0 => said,
        None if run.resumes(&details) && matches!(ending, Ending::NoReport(_)) => {
            changes.push(Change::Session(None));
            return Ok(Conversation::Lost);
        }
        // Gemini CLI cannot resume a conversation in which the model never answered.
        None => return Ok(Conversation::Unanswered),
    };
    changes.push(used(usage));
    if tally.session.is_none() {
        return Ok(Conversation::Unanswered);
    }
    let conversation =
        if tally.conversation == Usage::default() { before } else { tally.conversation };
    changes.extend([Change::Session(tally.session), Change::ConversationUsage(conversation)]);
    Ok(Conversation::Resumable)
}
