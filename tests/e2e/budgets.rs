//! What tasks use, and the budgets that stop them.

use serde_json::{Value, json};

use crate::support::model::answer;
use crate::support::*;

const SPEND: &str = "echo draft > work; while call; do :; done";

fn usage(task: &Value) -> String {
    let usage = &task["usage"];
    let cost = usage["cost_usd"].as_f64().map(|cost| format!("{cost:.3}"));
    format!(
        "{} {} {}",
        usage["input_tokens"],
        usage["output_tokens"],
        cost.unwrap_or("unknown".into())
    )
}

#[test]
fn a_task_stops_at_its_budget_with_its_work_kept_and_a_reply_has_a_new_one() {
    for flags in ["--budget 0.005", "--max-tokens 3600"] {
        let mut world = World::with_user();
        let provider = world.claude(SPEND, answer);
        let task =
            world.errand(&format!("run implement x --json --retries 2 {flags}")).exits(80).task();
        assert_eq!(column(&task["runs"], "cause"), ["over_budget"]);
        assert_eq!(usage(&task), "3000 600 0.006");
        world.errand("task diff last").ok().prints("+draft");
        world.errand("task reply last More").exits(80);
        assert_eq!(provider.request_count(), 6);
    }
}

#[test]
fn a_batch_shares_its_budget_and_its_retries_share_another() {
    let mut world = World::new();
    world.config("max_parallel = 1");
    let provider = world.claude("call; call; errand report done ok", answer);
    world
        .with_stdin("run ask x --each - --context c --max-tokens 3000", "{}\n".repeat(4))
        .exits(80);
    let states = || {
        column(&world.json("task list --context c")["tasks"], "state")
            .into_iter()
            .filter(|state| state == "completed")
            .count()
    };
    assert_eq!((provider.request_count(), states()), (3, 1));
    world.errand("task retry --context c").exits(80);
    assert_eq!((provider.request_count(), states()), (6, 2));
}

#[test]
fn a_model_without_a_price_is_not_called_under_a_budget_in_dollars() {
    let mut world = World::new();
    let provider =
        world.claude(r#"call /v1/messages '{"model": "own"}'; errand report done ok"#, answer);
    world.errand("run ask x --budget 5").fails(80, "the price of own is not known");
    assert_eq!(provider.request_count(), 0);
    assert_eq!(usage(&world.json("run ask x --max-tokens 5")["task"]), "1000 200 unknown");
    world.config("[prices.own]\ninput = 10\noutput = 50");
    assert_eq!(usage(&world.json("run ask x --budget 5")["task"]), "1000 200 0.020");
}

#[test]
fn a_budget_that_cannot_be_kept_is_refused() {
    let world = World::new();
    world.bot("true").errand("run ask x --agent bot --budget 1").fails(2, "cannot count");
    for flags in ["--budget 0", "--budget NaN", "--budget=-1", "--max-tokens 0"] {
        world.errand(&format!("run ask x {flags}")).fails(2, "invalid value");
    }
    world.assert_nothing_launched();
}

#[test]
fn usage_adds_up_over_retries_and_outlasts_a_killed_supervisor() {
    let mut world = World::new();
    let script = format!(
        "call; test -e ~/tried || {{ touch ~/tried; exit 1; }}; call; errand report note spent; {HANG}"
    );
    let _provider = world.claude(&script, answer);
    let task = world.start("run ask x --retries 1");
    world.await_event(&task, "run.progress");
    let mut events = world.spawn(&format!("task watch {task} --ndjson"));
    while events.until_event("run.usage")["payload"]["usage"]["output_tokens"] != 400 {}
    kill(world.processes_with("supervise")[0], rustix::process::Signal::KILL);
    assert_eq!(usage(&world.errand("task wait last --json").exits(80).task()), "3000 600 0.006");
}

#[test]
fn an_answer_that_does_not_say_what_it_used_still_counts() {
    let mut world = World::new();
    let _provider =
        world.claude(SPEND, |call| _ = call.events([json!({"delta": {"text": "x".repeat(400)}})]));
    let task = world.errand("run ask x --max-tokens 150 --json").exits(80).task();
    assert_eq!(
        [&task["usage"]["output_tokens"], &task["usage"]["estimated"]],
        [&json!(200), &json!(true)]
    );
}

#[test]
fn the_totals_keep_an_unknown_cost_apart_and_outlast_their_tasks() {
    let mut world = World::new();
    world.errand("usage").ok().prints("No model has been used");
    let _provider = world.claude("call; errand report done ok", answer);
    world.errand("run ask x").ok();
    world.errand("run ask x --agent echo").ok();
    world.ask("errand report done ok").ok();
    world.errand("project clean --older-than 0s").ok();

    let report = world.json("usage --by agent");
    assert_eq!(column(&report["rows"], "key"), ["bot", "claude"]);
    assert_eq!(usage(&json!({"usage": report["rows"][1]})), "1000 200 0.002");
    assert_eq!(usage(&json!({"usage": report["total"]})), "1000 200 unknown");
    world.errand("usage --by definition").ok().prints("over $0.0020; unknown for 1 of the runs");
    assert_eq!(
        column(&world.json("usage --by project")["rows"], "key"),
        [world.project.to_str().unwrap()]
    );
    assert_eq!(world.json("usage --since 0s")["rows"], json!([]));

    // 2027-01-01T23:00Z.
    world.database().execute("UPDATE usage SET started_at = 1798844400000000", []).unwrap();
    world.env.push(("TZ".into(), "JST-9".into()));
    assert_eq!(column(&world.json("usage")["rows"], "key"), ["2027-01-02"]);
}
