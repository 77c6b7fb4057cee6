//! The one way that a run finishes, whoever finishes it.

use std::io::{Seek, Write};
use std::process::Stdio;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::context::RunContext;
use super::{TaskFolder, brief, outputs, queue};
use crate::agent::transcript::Tally;
use crate::base::error::Result;
use crate::base::text::one_line;
use crate::disk::private;
use crate::model::{
    self, Artifact, Change, Ending, EventType, Exit, Message, Outcome, Part, RunSpec, Settled,
    State, TaskKey, Update,
};
use crate::report::contract::ending_update;
use crate::store::{Store, Survives};
use crate::terminal::log::LogReader;
use crate::terminal::plain;
use crate::workspace::{Pool, snapshot};

/// How many times a failed check goes back to the agent.
const MAX_CHECK_FEEDBACK: u32 = 2;
const LONGEST_BACK_OFF: Duration = Duration::from_secs(60);

/// What the host found and did after the run's ending.
#[derive(Default)]
pub struct Settlement {
    /// Stands in place of the agent's own "done".
    pub ruling: Option<Ending>,
    pub exit: Exit,
    pub warnings: Vec<String>,
    /// For the task's details.
    pub facts: Value,
    pub patch: Option<Artifact>,
    /// Only the run's own supervisor has the environment that another run would need.
    pub may_go_on: bool,
}

/// Stores why a run ends, unless it already has an ending.
pub fn end(store: &Store, task: TaskKey, run: &str, ending: Ending) -> Result<()> {
    store.apply(task, &ending_update(run, ending), Survives::Kill).map(drop)
}

/// Stores a run's outcome, artifacts and last output in one transaction, with the task's next run
/// if it gets one. The run's processes are gone.
pub fn settle(run: &RunContext, settlement: Settlement) -> Result<()> {
    let Settlement { ruling, exit, mut warnings, facts, patch, may_go_on } = settlement;
    let Some(reported) = run.store.live_run(&run.id)?.and_then(|live| live.ending) else {
        return Ok(());
    };
    let ending = ruling.as_ref().unwrap_or(&reported);
    let next = next_run(run, ending).filter(|_| may_go_on);
    let (outcome, state) = ending.outcome();
    let state = if next.is_some() { State::Working } else { state };

    let outputs = outputs::collect(run.store, &run.folder.output());
    warnings.extend(outputs.warnings);
    let mut summary = ending.summary();
    let mut changes = vec![Change::Facts(facts), Change::Facts(tally(run)?)];
    if let Ending::Done { summary: said, url, result }
    | Ending::Blocker { summary: said, url, result } = &reported
    {
        summary.extend(ruling.as_ref().map(|_| format!(".\n\nThe agent said: {said}")));
        changes.push(Change::Message(Message::local("agent", said)));
        changes.extend(url.as_ref().map(|url| Change::Facts(json!({"url": url}))));
        let is_expected = run.launch.result_schema.is_some() && run.spec.recipe.has_model;
        if is_expected && result.is_none() && outcome == Outcome::Completed {
            warnings.push(
                "the agent gave only a summary, not the result that this task asks for".into(),
            );
        }
        let part =
            |result| Part { media_type: Some("application/json".into()), ..Part::data(result) };
        changes.extend(
            result
                .as_ref()
                .map(|result| Change::Artifact(Artifact::single(Artifact::RESULT, part(result)))),
        );
    }
    changes.extend(patch.into_iter().chain(outputs.artifacts).map(Change::Artifact));
    changes.push(Change::Status { state, summary: Some(summary) });

    let reason = (outcome != Outcome::Completed).then(|| one_line(&ending.summary(), 1000));
    let mut settled = Settled {
        outcome,
        cause: <&str>::from(ending).into(),
        reason,
        ended_at: Timestamp::now(),
        exit,
        warnings,
        tail: None,
    };
    let mut payload = json!(settled);
    (payload["run_id"], payload["state"]) = (json!(run.id), json!(state));
    settled.tail = Some(plain::tail(run.folder.path(), &run.spec.recipe.lines));
    changes.push(Change::RunSettled { run: run.id.clone(), settled });
    let is_ours = match next {
        None => run.store.apply(
            run.task,
            &Update::new(EventType::RunSettled, &payload, changes),
            Survives::PowerLoss,
        )?,
        Some((spec, delay)) => {
            queue::submit(run.store, &run.spec.settings, Survives::PowerLoss, |writer, waiter| {
                changes.extend(
                    spec.message
                        .as_ref()
                        .map(|message| Change::Message(Message::local("user", message))),
                );
                changes.push(Change::RunQueued {
                    run: model::new_id(),
                    spec: spec.into(),
                    waiter: waiter.into(),
                    delay,
                });
                writer.apply(run.task, &Update::new(EventType::RunSettled, &payload, changes))
            })?
        }
    };
    if is_ours {
        tidy(run, state, outputs.all_taken);
        run.spec
            .settings
            .on_settled
            .iter()
            .filter(|_| state.is_at_rest())
            .for_each(|command| announce(run, command));
    }
    Ok(())
}

/// The run that follows this ending, and how long it waits.
fn next_run(run: &RunContext, ending: &Ending) -> Option<(RunSpec, Duration)> {
    let spec = run.spec.clone();
    let feedback = match ending {
        Ending::CheckFailed { output, .. } => {
            Some(brief::check_feedback(&ending.summary(), output))
        }
        Ending::Unfinished(operation) => Some(brief::unfinished_feedback(operation)),
        _ => None,
    };
    match ending {
        _ if feedback.is_some() && spec.checks_failed < MAX_CHECK_FEEDBACK => Some((
            RunSpec { message: feedback, checks_failed: spec.checks_failed + 1, ..spec },
            Duration::ZERO,
        )),
        Ending::Lost(_) | Ending::NothingToFix | Ending::CheckCannotStart { .. } => None,
        _ if ending.outcome().1 == State::Failed
            && spec.retries_used < run.launch.options.retries =>
        {
            let delay = Duration::from_secs(1 << spec.retries_used.min(6)).min(LONGEST_BACK_OFF);
            Some((
                RunSpec {
                    message: None,
                    checks_failed: 0,
                    retries_used: spec.retries_used + 1,
                    ..spec
                },
                delay,
            ))
        }
        _ => None,
    }
}

/// The conversation's id and its cost so far, from an agent whose output tells them.
fn tally(run: &RunContext) -> Result<Value> {
    let rules = &run.spec.recipe.lines;
    if rules.is_empty() {
        return Ok(Value::Null);
    }
    let earlier = run.details()?;
    let mut tally = Tally { session: None, usage: earlier.usage.unwrap_or_default() };
    let _ = plain::each_piece(&mut LogReader::from_start(run.folder.path()), |lines| {
        tally.add(rules, lines)
    });
    Ok(json!({"session": tally.session.or(earlier.session), "usage": tally.usage}))
}

/// What is left over here is harmless, and the run has settled either way.
fn tidy(run: &RunContext, state: State, output_is_taken: bool) {
    let _ = std::fs::remove_file(run.folder.control());
    let _ = private::remove_tree(&run.folder.channel());
    if output_is_taken {
        let _ = private::remove_tree(&run.folder.output());
    }
    if state.is_terminal() {
        let _ = tidy_task(run.store, run.task);
    }
    let is_busy = run.store.admitted_runs().is_ok_and(|runs| !runs.is_empty())
        || run.store.waiters().is_ok_and(|waiters| !waiters.is_empty());
    Pool::in_store(run.store.dir()).trim(if is_busy {
        run.spec.settings.max_parallel as usize
    } else {
        0
    });
}

/// Removes what a task that has ended no longer needs. Work that is not saved stays, with its start.
pub fn tidy_task(store: &Store, key: TaskKey) -> Result<()> {
    let task = store.task(key)?;
    let Some(launch) = store.launch(key)?.filter(|_| !task.details.work.unsaved) else {
        return Ok(());
    };
    let folder = TaskFolder::of(store, &task.id);
    let snapshot = folder.workspace().snapshot().or(launch.snapshot);
    std::thread::scope(|threads| {
        if let Some(snapshot) = &snapshot {
            threads.spawn(|| snapshot::release(&launch.project, snapshot, &task.id));
        }
        folder.clear()
    })
}

/// Starts the user's `on_settled` command with the task on its standard input, and leaves it to run.
fn announce(run: &RunContext, command: &str) {
    let start = || {
        let mut input = tempfile::tempfile()?;
        writeln!(input, "{}", json!(run.store.task(run.task).map_err(std::io::Error::other)?))?;
        input.rewind()?;
        let mut shell = tokio::process::Command::new("sh");
        shell
            .args(["-c", command])
            .current_dir("/")
            .stdin(input)
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        // SAFETY: the hook makes two system calls and allocates nothing.
        unsafe { shell.pre_exec(crate::sys::process::detach) }.spawn()
    };
    let _ = start();
}
