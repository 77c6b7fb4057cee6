//! Every trigger meets every phase. What the table does not list must be refused.

use strum::IntoEnumIterator;

use super::*;
use crate::model::{Exit, FinalReport};

/// `phase + trigger = phase [event]`. A phase is `task/run`, and `!` marks a cancelled run.
const TABLE: &str = "
submitted/none + submit = submitted/queued task.submitted

submitted/queued + hand-over = submitted/queued
submitted/queued + admit = submitted/starting
submitted/queued + abandon = failed/settled run.settled
submitted/queued + cancel = cancelled/settled run.settled
submitted/starting + launch = working/running run.launched
submitted/starting + end = submitted/finishing run.ending
submitted/starting + cancel = submitted/finishing! run.ending

working/backing_off + hand-over = working/backing_off
working/backing_off + end-back-off = working/queued
working/backing_off + abandon = failed/settled run.settled
working/backing_off + cancel = cancelled/settled run.settled
working/running + report = working/running
working/running + end = working/finishing run.ending
working/running + cancel = working/finishing! run.ending

working/finishing + deliver = working/delivering run.delivering
working/finishing + cancel = working/finishing! run.cancel_requested
working/finishing + settle-done = completed/settled run.settled
working/finishing + settle-blocker = blocked/settled run.settled
working/finishing + settle-held = held/settled run.settled
working/finishing + settle-cancelled = cancelled/settled run.settled
working/finishing + settle-failed = failed/settled run.settled
working/finishing + settle-and-retry = working/backing_off run.settled

working/finishing! + deliver = working/delivering! run.delivering
working/finishing! + settle-done = completed/settled run.settled
working/finishing! + settle-blocker = cancelled/settled run.settled
working/finishing! + settle-held = cancelled/settled run.settled
working/finishing! + settle-cancelled = cancelled/settled run.settled
working/finishing! + settle-failed = failed/settled run.settled
working/finishing! + settle-and-retry = cancelled/settled run.settled

working/delivering + cancel = working/delivering! run.cancel_requested
working/delivering + settle-done = completed/settled run.settled
working/delivering + settle-blocker = blocked/settled run.settled
working/delivering + settle-held = held/settled run.settled
working/delivering + settle-cancelled = cancelled/settled run.settled
working/delivering + settle-failed = failed/settled run.settled
working/delivering + settle-and-retry = working/backing_off run.settled

blocked/settled + reply = working/queued task.replied
blocked/settled + cancel = cancelled/settled task.cancelled
blocked/settled + begin-apply = blocked/settled
blocked/settled + applied = blocked/settled task.applied
blocked/settled + applied-in-part = blocked/settled task.applied
held/settled + reply = working/queued task.replied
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
    let retry = NewRun { delay: Some(Duration::from_secs(1)), ..new_run() };
    let of_run = [
        ("hand-over", RunTrigger::HandOver { waiter: "other".into() }),
        ("end-back-off", RunTrigger::EndBackOff),
        ("admit", RunTrigger::Admit),
        ("abandon", RunTrigger::Abandon(Ending::Lost("its waiter died".into()))),
        ("launch", RunTrigger::Launch { supervisor_pid: 1 }),
        ("report", RunTrigger::Report),
        ("end", RunTrigger::End(Ending::Done(FinalReport::default()))),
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
    format!("{}/{}{mark}", <&str>::from(&phases.task), run.map_or("none", Into::into))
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

fn reachable_named(wanted: &str) -> Phases {
    let found = reachable().into_iter().rfind(|phases| {
        let is_done =
            |run: &RunPhase| run.ending().is_none_or(|ending| ending.cause() == Cause::Done);
        name(phases) == wanted && phases.run.as_ref().is_none_or(|(_, run)| is_done(run))
    });
    found.unwrap_or_else(|| panic!("{wanted} cannot be reached"))
}

#[test]
fn each_trigger_does_what_the_table_says() {
    let rows: Vec<_> = TABLE.lines().filter(|row| !row.is_empty()).collect();
    let mut starts: Vec<_> = rows.iter().filter_map(|row| row.split(' ').next()).collect();
    starts.dedup();
    let mut decided = Vec::new();
    for start in starts {
        let phases = reachable_named(start);
        for (trigger_name, trigger) in triggers(RUN) {
            let Ok(transition) = decide(&phases, trigger, NOW) else { continue };
            let next = name(&follow(&phases, &transition));
            let event = transition.event.map(|event| format!(" {event}")).unwrap_or_default();
            decided.push(format!("{start} + {trigger_name} = {next}{event}"));
        }
    }
    let missing: Vec<_> = rows.iter().filter(|row| !decided.iter().any(|d| d == *row)).collect();
    let unlisted: Vec<_> = decided.iter().filter(|row| !rows.contains(&row.as_str())).collect();
    assert_eq!((missing, unlisted), (vec![], vec![]));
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
    for start in ["blocked/settled", "held/settled"] {
        let phases = Phases { is_being_applied: true, ..reachable_named(start) };
        for trigger in [Trigger::Reply(new_run()), Trigger::Cancel] {
            assert_eq!(decide(&phases, trigger, NOW).unwrap_err(), Refusal::BeingApplied);
        }
    }
}

#[test]
fn only_a_run_that_is_done_delivers() {
    let ending = Ending::NoReport(Exit::default());
    let run = RunPhase::Finishing { ending, supervisor_pid: None, is_cancelled: false };
    let phases = Phases { run: Some((RUN.into(), run)), ..without_run(TaskPhase::Working) };
    assert!(decide(&phases, Trigger::Run(RUN.into(), RunTrigger::Deliver), NOW).is_err());
}
