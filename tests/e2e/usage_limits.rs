//! A provider's usage limit holds an agent's tasks, and nothing else.

use crate::support::model::answer;
use crate::support::peer::Call;
use crate::support::*;

fn limit(call: &mut Call, seconds: i64) {
    let reset = jiff::Timestamp::now().as_second() + seconds;
    let headers = format!(
        "anthropic-ratelimit-unified-status: rejected\r\nanthropic-ratelimit-unified-reset: {reset}\r\n"
    );
    call.respond(429, &headers, "slow down");
}

const ONE_CALL: &str = "call | grep ^200 && errand report done ok";

#[test]
fn the_agent_s_other_tasks_wait_too_and_other_agents_get_its_place() {
    let mut world = World::new();
    world.config("max_parallel = 1");
    let provider = world.claude(ONE_CALL, |call| {
        if call.request.nth == 0 { limit(call, 3600) } else { answer(call) }
    });
    let first = world.start("run ask x");
    world.await_event(&first, "run.settled");
    let second = world.start("run ask x");
    world.ask("errand report done ok").ok();
    for task in [&first, &second] {
        world
            .errand(&format!("task get {task}"))
            .ok()
            .prints("waiting for the usage limit of claude to reset");
        assert!(
            world.task(task)["runs"].as_array().unwrap().last().unwrap()["waits_until"].is_string()
        );
    }
    world.errand("task list").ok().prints("(waits for a usage limit)");
    world
        .errand(&format!("task wait {first} --timeout 1s"))
        .fails(82, "waiting for the usage limit");
    assert_eq!(provider.request_count(), 1);
    // This is how a user who has bought more goes on.
    world.errand(&format!("task cancel {first}")).ok();
    world.errand(&format!("task wait {second}")).ok();
}

#[test]
fn the_wait_does_not_count_against_the_timeout_but_the_work_before_it_does() {
    let mut world = World::new();
    let script = format!("test -e ~/tried && {HANG}; touch ~/tried; call; sleep 3; call; {HANG}");
    let _provider = world
        .claude(&script, |call| if call.request.nth == 1 { limit(call, 7) } else { answer(call) });
    let task = world.errand("run ask x --timeout 6s --json").exits(80).task();
    assert_eq!(column(&task["runs"], "cause"), ["usage_limit", "timed_out"]);
    let spec = "SELECT spec ->> '$.time_used.secs' FROM runs ORDER BY key DESC";
    let used: i64 = world.database().query_row(spec, [], |row| row.get(0)).unwrap();
    assert!((3..6).contains(&used), "{used}");
}

#[test]
fn spent_credit_fails_at_once() {
    let mut world = World::new();
    let refuse = |call: &mut Call| {
        call.respond(400, "", r#"{"error": {"message": "Your credit balance is too low"}}"#)
    };
    let _provider = world.claude(&format!("call; {HANG}"), refuse);
    let task =
        world.errand("run ask x --retries 1 --json").fails(80, "credit balance is too low").task();
    assert_eq!(column(&task["runs"], "cause"), ["usage_limit"]);
}

#[test]
fn a_brief_limit_is_left_to_the_agent() {
    let mut world = World::new();
    let busy_once = |call: &mut Call| {
        if call.request.nth == 0 {
            call.respond(429, "retry-after: 1\r\n", "busy")
        } else {
            answer(call)
        }
    };
    let _provider = world.claude(&format!("call; {ONE_CALL}"), busy_once);
    assert_eq!(column(&world.json("run ask x")["task"]["runs"], "cause"), ["done"]);
}

#[test]
fn a_conversation_that_cannot_be_resumed_is_begun_again_with_the_whole_brief() {
    let mut world = World::new();
    let script =
        format!("case $* in *--resume*) exit 42;; esac; grep -q Unusual && call; {ONE_CALL}");
    let _provider = world
        .claude(&script, |call| if call.request.nth == 1 { limit(call, 1) } else { answer(call) });
    let task = world.json("run ask Unusual")["task"].take();
    assert_eq!(column(&task["runs"], "cause"), ["usage_limit", "no_report", "done"]);
    assert_eq!(task["usage"]["output_tokens"], 600);
}

#[test]
fn so_is_one_with_a_login_that_the_gateway_does_not_carry() {
    let mut world = World::new();
    let script = r#"case $* in *--resume*) exit 42;; esac
        echo '{"type":"result","usage":{"input_tokens":5,"output_tokens":5}}'
        grep -q Answer && errand report done ok || errand report blocked Why"#;
    let _provider = world.claude(script, answer);
    world.env.retain(|(name, _)| name != "ANTHROPIC_API_KEY");
    world.env.push(("ANTHROPIC_PROFILE".into(), "work".into()));
    world.errand("run ask x").exits(83);
    let task = world.json("task reply last Answer")["task"].take();
    assert_eq!(column(&task["runs"], "cause"), ["blocker", "no_report", "done"]);
}

#[test]
fn a_half_written_output_is_there_again_after_the_limit() {
    let mut world = World::new();
    let script = format!(
        "mkdir -p $ERRAND_OUTPUT/a; echo half | tee -a $ERRAND_OUTPUT/a/b >> $ERRAND_OUTPUT/patch; call; {ONE_CALL}"
    );
    let _provider = world
        .claude(&script, |call| if call.request.nth == 1 { limit(call, 1) } else { answer(call) });
    world.errand("run ask x").ok();
    for id in ["a/b", "./patch"] {
        world.errand(&format!("task artifact show last {id}")).ok().prints("half\nhalf");
    }
}
