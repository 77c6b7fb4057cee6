//! Every trigger meets every phase. What the table does not list must be refused.

use std::collections::BTreeSet;

use strum::IntoEnumIterator;

use super::*;
use crate::model::{Exit, FinalReport};

/// `phase + trigger = phase [event]`. A phase is `task/run`, where `active` is `submitted` or `working`.
/// A finishing run has its ending's cause, and `!` marks a run that is cancelled.
const TABLE: &str = "
active/none + submit = active/queued task.submitted

active/backing_off + hand-over = active/backing_off
active/backing_off + end-back-off = active/queued
active/backing_off + abandon = failed/settled run.settled
active/backing_off + cancel = cancelled/settled run.settled
active/queued + hand-over = active/queued
active/queued + admit = active/starting
active/queued + abandon = failed/settled run.settled
active/queued + cancel = cancelled/settled run.settled
active/starting + launch = active/running run.launched
active/starting + end-failed = active/finishing:no_report run.ending
active/starting + cancel = active/finishing:cancelled! run.ending
active/running + report = active/running
active/running + end-done = active/finishing:done run.ending
active/running + end-blocker = active/finishing:blocker run.ending
active/running + end-failed = active/finishing:no_report run.ending
active/running + cancel = active/finishing:cancelled! run.ending

active/finishing:done + deliver = active/delivering run.delivering
active/finishing:done! + deliver = active/delivering! run.delivering
active/finishing:done + cancel = active/finishing:done! run.cancel_requested
active/finishing:blocker + cancel = active/finishing:blocker! run.cancel_requested
active/finishing:no_report + cancel = active/finishing:no_report! run.cancel_requested
active/delivering + cancel = active/delivering! run.cancel_requested

active/finishing:done + settle-done = completed/settled run.settled
active/finishing:done! + settle-done = completed/settled run.settled
active/delivering + settle-done = completed/settled run.settled
active/delivering! + settle-done = completed/settled run.settled
active/finishing:done + settle-held = held/settled run.settled
active/finishing:done! + settle-held = cancelled/settled run.settled
active/delivering + settle-held = held/settled run.settled
active/delivering! + settle-held = cancelled/settled run.settled
active/finishing:blocker + settle-blocker = blocked/settled run.settled
active/finishing:blocker! + settle-blocker = cancelled/settled run.settled

ENDING + settle-cancelled = cancelled/settled run.settled
ENDING! + settle-cancelled = cancelled/settled run.settled
ENDING + settle-failed = failed/settled run.settled
ENDING! + settle-failed = failed/settled run.settled
ENDING + settle-and-retry = active/backing_off run.settled
ENDING! + settle-and-retry = cancelled/settled run.settled
active/finishing:cancelled! + settle-cancelled = cancelled/settled run.settled
active/finishing:cancelled! + settle-failed = failed/settled run.settled
active/finishing:cancelled! + settle-and-retry = cancelled/settled run.settled

blocked/settled + reply = active/queued task.replied
blocked/settled + cancel = cancelled/settled task.cancelled
blocked/settled + begin-apply = blocked/settled
blocked/settled + applied = blocked/settled task.applied
blocked/settled + applied-in-part = blocked/settled task.applied
held/settled + reply = active/queued task.replied
held/settled + cancel = cancelled/settled task.cancelled
held/settled + begin-apply = held/settled
held/settled + applied = completed/settled task.applied
held/settled + applied-in-part = held/settled task.applied
completed/settled + begin-apply = completed/settled
completed/settled + applied = completed/settled task.applied
completed/settled + applied-in-part = completed/settled task.applied
failed/settled + begin-apply = failed/settled
failed/settled + applied = failed/settled task.applied
failed/settled + applied-in-part = failed/settled task.applied
cancelled/settled + begin-apply = cancelled/settled
cancelled/settled + applied = cancelled/settled task.applied
cancelled/settled + applied-in-part = cancelled/settled task.applied

remote/none + remote-status = remote/none
remote/none + give-up = given_up/none task.cancelled
given_up/none + remote-status = remote/none
";

/// `ENDING` in the table stands for each of these.
const ENDINGS: [&str; 4] = [
    "active/finishing:done",
    "active/finishing:blocker",
    "active/finishing:no_report",
    "active/delivering",
];
const RUN: &str = "run";
const NOW: Timestamp = Timestamp::UNIX_EPOCH;

fn new_run() -> NewRun {
    NewRun::new("waiter", RunSpec::default())
}

fn settle(cause: Cause, next: Option<NewRun>) -> RunTrigger {
    let settled = Settled { cause, ..Settled::new(&Ending::Cancelled, NOW) };
    RunTrigger::Settle { settled, summary: "summary".into(), next }
}

fn triggers(run: &str) -> Vec<(&'static str, Trigger)> {
    let retry = NewRun { pause: Some(Pause::For(std::time::Duration::from_secs(1))), ..new_run() };
    let of_run = [
        ("hand-over", RunTrigger::HandOver { waiter: "other".into() }),
        ("end-back-off", RunTrigger::EndBackOff),
        ("admit", RunTrigger::Admit),
        ("abandon", RunTrigger::Abandon(Ending::Lost("its waiter died".into()))),
        ("launch", RunTrigger::Launch { supervisor_pid: 1 }),
        ("report", RunTrigger::Report),
        ("end-done", RunTrigger::End(Ending::Done(FinalReport::default()))),
        ("end-blocker", RunTrigger::End(Ending::Blocker(FinalReport::default()))),
        ("end-failed", RunTrigger::End(Ending::NoReport(Exit::default()))),
        ("deliver", RunTrigger::Deliver),
        ("settle-done", settle(Cause::Done, None)),
        ("settle-blocker", settle(Cause::Blocker, None)),
        ("settle-held", settle(Cause::Held, None)),
        ("settle-cancelled", settle(Cause::Cancelled, None)),
        ("settle-failed", settle(Cause::NoReport, None)),
        ("settle-and-retry", settle(Cause::NoReport, Some(retry))),
    ];
    let mut all = vec![
        ("submit", Trigger::Submit(new_run())),
        ("reply", Trigger::Reply(new_run())),
        ("cancel", Trigger::Cancel),
        ("begin-apply", Trigger::BeginApply),
        ("applied", Trigger::Applied { completed: Some("summary".into()) }),
        ("applied-in-part", Trigger::Applied { completed: None }),
        ("remote-status", Trigger::RemoteStatus { state: State::Working, summary: None }),
        ("give-up", Trigger::GiveUp),
    ];
    all.extend(of_run.map(|(name, trigger)| (name, Trigger::Run(run.into(), trigger))));
    all
}

fn name(phases: &Phases) -> String {
    let run = phases.run.as_ref().map(|(_, run)| run);
    let mark = if run.is_some_and(RunPhase::is_cancelled) { "!" } else { "" };
    let task = match &phases.task {
        TaskPhase::Submitted | TaskPhase::Working => "active",
        other => other.into(),
    };
    let cause = match run {
        Some(RunPhase::Finishing { ending, .. }) => {
            format!(":{}", serde_json::json!(ending.cause()).as_str().unwrap())
        }
        _ => String::new(),
    };
    format!("{task}/{}{cause}{mark}", run.map_or("none", Into::into))
}

fn follow(phases: &Phases, transition: &Transition) -> Phases {
    let run = transition.next_run.as_ref().map(NewRun::phase).or(transition.run.clone());
    Phases {
        task: transition.task.clone().unwrap_or(phases.task.clone()),
        run: run.map(|phase| (RUN.into(), phase)).or(phases.run.clone()),
        is_being_applied: false,
    }
}

fn without_run(task: TaskPhase) -> Phases {
    Phases { task, run: None, is_being_applied: false }
}

/// All that a new task, local or remote, can come to.
fn reachable() -> Vec<Phases> {
    let remote = TaskPhase::Remote { state: State::Submitted, summary: None };
    let mut found = vec![without_run(TaskPhase::Submitted), without_run(remote)];
    let mut visited = 0;
    while let Some(phases) = found.get(visited).cloned() {
        visited += 1;
        for (_, trigger) in triggers(RUN) {
            let Ok(transition) = decide(&phases, trigger, NOW) else { continue };
            let next = follow(&phases, &transition);
            if !found.iter().any(|known| known.task == next.task && known.run == next.run) {
                found.push(next);
            }
        }
    }
    found
}

#[test]
fn each_trigger_does_what_the_table_says() {
    let rows = TABLE.lines().filter(|row| !row.is_empty());
    let listed: BTreeSet<_> =
        rows.flat_map(|row| ENDINGS.map(|phase| row.replace("ENDING", phase))).collect();
    let mut decided = BTreeSet::new();
    for phases in reachable() {
        for (trigger_name, trigger) in triggers(RUN) {
            let Ok(transition) = decide(&phases, trigger, NOW) else { continue };
            let next = name(&follow(&phases, &transition));
            let event = transition.event.map(|event| format!(" {event}")).unwrap_or_default();
            decided.insert(format!("{} + {trigger_name} = {next}{event}", name(&phases)));
        }
    }
    assert_eq!(listed.symmetric_difference(&decided).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn a_task_whose_run_was_launched_is_working() {
    for phases in reachable().iter().filter(|phases| name(phases) == "active/running") {
        assert_eq!(phases.task, TaskPhase::Working);
    }
}

#[test]
fn a_task_is_at_rest_exactly_when_its_run_has_settled() {
    for phases in reachable() {
        if let Some((_, run)) = &phases.run {
            assert_eq!(phases.task.state().is_at_rest(), run.settled().is_some(), "{phases:?}");
        }
    }
}

#[test]
fn a_finished_task_never_changes() {
    let finished = State::iter().filter(|state| state.is_terminal());
    let remote = finished.map(|state| without_run(TaskPhase::Remote { state, summary: None }));
    let local = reachable().into_iter().filter(|phases| phases.run.is_some());
    for phases in local.chain(remote).filter(|phases| phases.task.state().is_terminal()) {
        for (trigger_name, trigger) in triggers(RUN) {
            let transition = decide(&phases, trigger, NOW).unwrap_or_default();
            let next = follow(&phases, &transition);
            assert!(next.task == phases.task && next.run == phases.run, "{trigger_name}");
        }
    }
}

#[test]
fn an_earlier_run_has_no_say() {
    for phases in reachable() {
        for (trigger_name, trigger) in triggers("earlier") {
            if matches!(trigger, Trigger::Run(..)) {
                assert!(decide(&phases, trigger, NOW).is_err(), "{trigger_name} in {phases:?}");
            }
        }
    }
}

#[test]
fn a_task_that_is_being_applied_takes_no_reply_or_cancel() {
    for waiting in reachable().into_iter().filter(|phases| phases.task.state().needs_input()) {
        let phases = Phases { is_being_applied: true, ..waiting };
        for trigger in [Trigger::Reply(new_run()), Trigger::Cancel] {
            assert_eq!(decide(&phases, trigger, NOW).unwrap_err(), Refusal::BeingApplied);
        }
    }
}
