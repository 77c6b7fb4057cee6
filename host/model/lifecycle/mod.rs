//! The state machine of a task and its latest run. `docs/architecture.md` draws it.
//!
//! [`decide`] is the only way from one phase to another. The store calls it inside the transaction
//! that keeps its answer, so two commands that race are decided one after the other.

#[cfg(test)]
mod tests;

use jiff::Timestamp;

use super::{
    Cause, Ending, EventType, Message, Pause, RunPhase, RunSpec, Settled, State, TaskPhase, new_id,
};

/// Where a task stands.
#[derive(Clone, Debug)]
pub struct Phases {
    pub task: TaskPhase,
    /// The id and phase of its latest run. A remote task has none.
    pub run: Option<(String, RunPhase)>,
    /// A `task apply` holds the task's lock.
    pub is_being_applied: bool,
}

/// Something that asks to move a task on.
#[derive(Debug)]
pub enum Trigger {
    /// Gives a task that has just been stored its first run.
    Submit(NewRun),
    Reply(NewRun),
    Cancel,
    /// Asks whether the task's changes may be applied now.
    BeginApply,
    /// Some or all of a delivery by `task apply`. `completed` is the summary, if it was all.
    Applied {
        completed: Option<String>,
    },
    /// Comes from the process that has this run in hand.
    Run(String, RunTrigger),
    /// A remote agent's word.
    RemoteStatus {
        state: State,
        summary: Option<String>,
    },
    /// Stops waiting for a remote task without telling its agent.
    GiveUp,
}

#[derive(Debug)]
pub enum RunTrigger {
    /// Passes a run that has not started to another waiter.
    HandOver {
        waiter: String,
    },
    EndBackOff,
    /// Gives it a slot.
    Admit,
    /// Settles a run that never had a supervisor.
    Abandon(Ending),
    Launch {
        supervisor_pid: u32,
    },
    /// Asks whether the agent may still report.
    Report,
    End(Ending),
    Deliver,
    /// `summary` is for the task, unless `next` is queued.
    Settle {
        settled: Settled,
        summary: String,
        next: Option<NewRun>,
    },
}

/// A run to be queued.
#[derive(Debug)]
pub struct NewRun {
    pub id: String,
    pub waiter: String,
    pub pause: Option<Pause>,
    pub spec: Box<RunSpec>,
    /// What it answers, for the task's history.
    pub message: Option<Box<Message>>,
}

impl NewRun {
    pub fn new(waiter: &str, spec: RunSpec) -> Self {
        Self { id: new_id(), waiter: waiter.into(), pause: None, spec: spec.into(), message: None }
    }

    pub fn phase(&self) -> RunPhase {
        let waiter = self.waiter.clone();
        match self.pause {
            Some(pause) => RunPhase::BackingOff { waiter, pause },
            None => RunPhase::Queued { waiter },
        }
    }
}

/// What is to be stored. A part that is `None` stays as it is.
#[derive(Debug, Default)]
pub struct Transition {
    pub task: Option<TaskPhase>,
    /// The new phase of the latest run.
    pub run: Option<RunPhase>,
    pub next_run: Option<NewRun>,
    pub event: Option<EventType>,
}

/// Why a trigger changes nothing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Refusal {
    /// The task or its run is in a phase where it has no meaning, most often because it came too late.
    WrongPhase,
    BeingApplied,
}

type Decision = Result<Transition, Refusal>;

pub fn decide(phases: &Phases, trigger: Trigger, now: Timestamp) -> Decision {
    use TaskPhase::{Blocked, GivenUp, Held, Remote, Submitted, Working};
    let task = &phases.task;
    match (trigger, task, &phases.run) {
        (Trigger::Submit(run), Submitted, None) => {
            Ok(Transition { next_run: Some(run), ..event(EventType::TaskSubmitted) })
        }
        (Trigger::Run(id, trigger), Submitted | Working, Some((latest, run))) if id == *latest => {
            decide_for_run(run, trigger, now)
        }
        (Trigger::Cancel, Submitted | Working, Some((_, run))) => cancel_run(run, now),

        (Trigger::Reply(_) | Trigger::Cancel, Blocked { .. } | Held { .. }, _)
            if phases.is_being_applied =>
        {
            Err(Refusal::BeingApplied)
        }
        (Trigger::Reply(run), Blocked { .. } | Held { .. }, _) => Ok(Transition {
            task: Some(Working),
            next_run: Some(run),
            ..event(EventType::TaskReplied)
        }),
        (Trigger::Cancel, Blocked { .. } | Held { .. }, _) => {
            Ok(Transition { task: Some(cancelled()), ..event(EventType::TaskCancelled) })
        }

        (Trigger::BeginApply, _, Some((_, RunPhase::Settled(_)))) => Ok(Transition::default()),
        (Trigger::Applied { completed: Some(summary) }, Held { .. }, _) => Ok(Transition {
            task: Some(TaskPhase::Completed { summary }),
            ..event(EventType::TaskApplied)
        }),
        (Trigger::Applied { .. }, _, Some((_, RunPhase::Settled(_)))) => {
            Ok(event(EventType::TaskApplied))
        }

        (Trigger::RemoteStatus { .. } | Trigger::GiveUp, Remote { state, .. }, _)
            if state.is_terminal() =>
        {
            Err(Refusal::WrongPhase)
        }
        (Trigger::RemoteStatus { state, summary }, Remote { .. } | GivenUp, _) => {
            Ok(Transition { task: Some(Remote { state, summary }), ..Transition::default() })
        }
        (Trigger::GiveUp, Remote { .. }, _) => {
            Ok(Transition { task: Some(GivenUp), ..event(EventType::TaskCancelled) })
        }
        _ => Err(Refusal::WrongPhase),
    }
}

fn decide_for_run(run: &RunPhase, trigger: RunTrigger, now: Timestamp) -> Decision {
    use RunPhase::{BackingOff, Delivering, Finishing, Queued, Running, Starting};
    let silently = |phase| Transition { run: Some(phase), ..Transition::default() };
    Ok(match (trigger, run) {
        (RunTrigger::HandOver { waiter }, Queued { .. }) => silently(Queued { waiter }),
        (RunTrigger::HandOver { waiter }, BackingOff { pause, .. }) => {
            silently(BackingOff { waiter, pause: *pause })
        }
        (RunTrigger::EndBackOff, BackingOff { waiter, .. }) => {
            silently(Queued { waiter: waiter.clone() })
        }
        (RunTrigger::Admit, Queued { .. }) => silently(Starting),
        (RunTrigger::Abandon(ending), BackingOff { .. } | Queued { .. }) => {
            settle(Settled::new(&ending, now), ending.summary(), None, false)
        }
        (RunTrigger::Launch { supervisor_pid }, Starting) => Transition {
            task: Some(TaskPhase::Working),
            run: Some(Running { supervisor_pid }),
            ..event(EventType::RunLaunched)
        },
        (RunTrigger::Report, Running { .. }) => Transition::default(),
        // Only an agent that was launched can have reported.
        (RunTrigger::End(ending), Starting) if ending.report().is_some() => {
            return Err(Refusal::WrongPhase);
        }
        (RunTrigger::End(ending), Starting | Running { .. }) => {
            let is_cancelled = ending == Ending::Cancelled;
            let phase = Finishing { ending, supervisor_pid: run.supervisor_pid(), is_cancelled };
            Transition { run: Some(phase), ..event(EventType::RunEnding) }
        }
        (
            RunTrigger::Deliver,
            &Finishing { ending: Ending::Done(ref report), supervisor_pid, is_cancelled },
        ) => {
            let phase = Delivering { report: report.clone(), supervisor_pid, is_cancelled };
            Transition { run: Some(phase), ..event(EventType::RunDelivering) }
        }
        (RunTrigger::Settle { settled, summary, next }, Finishing { .. } | Delivering { .. })
            if can_settle_as(run, settled.cause) =>
        {
            settle(settled, summary, next, run.is_cancelled())
        }
        _ => return Err(Refusal::WrongPhase),
    })
}

/// The host can overrule an agent's report, but never make one up.
fn can_settle_as(run: &RunPhase, cause: Cause) -> bool {
    let reported = match run {
        RunPhase::Finishing { ending, .. } => ending.cause(),
        _ => Cause::Done,
    };
    match cause {
        Cause::Done | Cause::Held => reported == Cause::Done,
        Cause::Blocker => reported == Cause::Blocker,
        _ => true,
    }
}

/// A run that has an ending keeps it. Its supervisor stops what is still to come: a check or a push.
fn cancel_run(run: &RunPhase, now: Timestamp) -> Decision {
    let mut marked = run.clone();
    match &mut marked {
        RunPhase::BackingOff { .. } | RunPhase::Queued { .. } => {
            decide_for_run(run, RunTrigger::Abandon(Ending::Cancelled), now)
        }
        RunPhase::Starting | RunPhase::Running { .. } => {
            decide_for_run(run, RunTrigger::End(Ending::Cancelled), now)
        }
        RunPhase::Finishing { is_cancelled: is_cancelled @ false, .. }
        | RunPhase::Delivering { is_cancelled: is_cancelled @ false, .. } => {
            *is_cancelled = true;
            Ok(Transition { run: Some(marked), ..event(EventType::RunCancelRequested) })
        }
        _ => Err(Refusal::WrongPhase),
    }
}

/// A cancelled task neither gets another run nor waits for the user.
fn settle(
    settled: Settled,
    summary: String,
    next: Option<NewRun>,
    is_cancelled: bool,
) -> Transition {
    let task = match settled.cause {
        Cause::Done => TaskPhase::Completed { summary },
        Cause::Cancelled => TaskPhase::Cancelled { summary },
        Cause::Blocker | Cause::Held if is_cancelled => cancelled(),
        Cause::Blocker => TaskPhase::Blocked { question: summary },
        Cause::Held => TaskPhase::Held { reason: summary },
        _ if next.is_none() => TaskPhase::Failed { reason: summary },
        _ if is_cancelled => cancelled(),
        _ => TaskPhase::Working,
    };
    Transition {
        next_run: if task == TaskPhase::Working { next } else { None },
        task: Some(task),
        run: Some(RunPhase::Settled(settled)),
        event: Some(EventType::RunSettled),
    }
}

fn cancelled() -> TaskPhase {
    TaskPhase::Cancelled { summary: Ending::Cancelled.summary() }
}

fn event(event: EventType) -> Transition {
    Transition { event: Some(event), ..Transition::default() }
}
