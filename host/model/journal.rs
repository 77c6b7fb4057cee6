//! The payload of a local task's event, worked out from what changed.

use serde_json::{Value, json};

use super::lifecycle::Transition;
use super::{Change, Entries, EventType, RunPhase, TaskPhase, WorkChange};

impl Entries {
    /// The entry for `changes`, and for the `transition` that they came with, if any.
    pub fn describing(
        event: EventType,
        run: Option<&str>,
        transition: &Transition,
        changes: &[Change],
    ) -> Self {
        let mut payload = json!({});
        let mut add = |fields: Value| {
            for (name, value) in fields.as_object().into_iter().flatten() {
                payload[name] = value.clone();
            }
        };
        if let Some(run) = run {
            add(json!({"run_id": run}));
        }
        if let Some(phase) = &transition.run {
            add(of_run(phase));
        }
        match &transition.task {
            Some(TaskPhase::GivenUp) => add(json!({"local": true})),
            // Its launch says as much.
            Some(_) if event == EventType::RunLaunched => {}
            Some(phase) => add(json!({"state": phase.state()})),
            None => {}
        }
        for change in changes {
            add(of_change(change));
        }
        Self::one(event, payload.to_string())
    }
}

fn of_run(phase: &RunPhase) -> Value {
    match phase {
        RunPhase::Running { supervisor_pid } => json!({"supervisor_pid": supervisor_pid}),
        RunPhase::Finishing { ending, .. } => json!({"cause": ending.cause()}),
        RunPhase::Settled(settled) => {
            let mut fields = json!(settled);
            fields["outcome"] = json!(settled.cause.outcome());
            fields
        }
        _ => Value::Null,
    }
}

fn of_change(change: &Change) -> Value {
    match change {
        Change::Launch(launch) => json!({
            "definition": launch.definition,
            "authority": launch.authority,
            "plugin": launch.plugin,
        }),
        Change::Name(naming) => json!(naming),
        Change::Progress(progress) => json!(progress),
        Change::Activity { command, .. } => json!({"note": command}),
        Change::Confinement { is_enforced, network } => {
            json!({"confined": is_enforced, "network": network})
        }

        Change::Notes(notes) => json!({"note": notes.join("; ")}),
        Change::RefusedHost(host) => json!({"host": host}),
        Change::Usage(usage, _) => json!({"usage": usage}),
        Change::RetriedBy(task) => json!({"retried_by": task}),
        Change::Work(change) => of_work(change),
        _ => Value::Null,
    }
}

fn of_work(change: &WorkChange) -> Value {
    match change {
        WorkChange::CheckedOut { start, .. } => json!({"commit": start}),
        WorkChange::Saved { result, kept_refs, .. } => {
            json!({"commit": result, "kept_refs": kept_refs})
        }
        WorkChange::Checked { commit, .. } => json!({"commit": commit}),
        WorkChange::Applied(_) => json!({"applied": true}),
        WorkChange::Branched { name, commit } => json!({"branch": name, "branch_commit": commit}),
        WorkChange::Pushed { remote } => json!({"pushed_to": remote}),
        WorkChange::SaveFailed | WorkChange::Delivered => Value::Null,
    }
}
