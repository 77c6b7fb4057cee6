//! Every way that a run can end settles it once and leaves nothing running.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::*;

/// Checks the one settlement, and returns the task's run.
#[track_caller]
fn settled(world: &World, state: &str, outcome: &str, cause: &str) -> Value {
    world.assert_settled_once("last");
    let task = world.task("last");
    let run = task["runs"][0].clone();
    assert_eq!([&task["state"], &run["outcome"], &run["cause"]], [state, outcome, cause], "{task}");
    assert_eq!(run.get("supervisor_pid"), None);
    run
}

fn supervisor_of(world: &World, task: &str) -> i32 {
    world.task(task)["runs"][0]["supervisor_pid"].as_i64().unwrap() as i32
}

#[test]
fn done() {
    let world = World::new();
    let outcome = world
        .ask("errand report done 'All well' --url https://example.com/1; echo last words")
        .ok();
    assert_eq!(outcome.document()["kind"], "run_result");
    let task = &outcome.data()["task"];
    assert_eq!([&task["summary"], &task["url"]], ["All well", "https://example.com/1"]);
    assert_eq!(settled(&world, "completed", "completed", "done")["tail"], "last words\n");
}

#[test]
fn blocked() {
    let world = World::new();
    let outcome = world.ask("errand report blocked 'Which database?'").fails(83, "Which database?");
    assert_eq!(outcome.data()["task"]["summary"], "Which database?");
    assert_eq!(
        settled(&world, "input-required", "blocked", "blocker")["reason"],
        "Which database?"
    );
}

#[test]
fn exit_zero_without_a_report() {
    let world = World::new();
    world.ask("echo I think I am done").fails(80, "exited with code 0 without a report");
    assert_eq!(settled(&world, "failed", "blocked", "no_report")["tail"], "I think I am done\n");
}

#[test]
fn a_crash_shows_its_signal_and_output() {
    let world = World::new();
    let outcome = world.bot("echo oh no >&2; kill -SEGV $$").errand("run ask x --agent bot");
    outcome.fails(80, "killed by signal 11").prints("oh no");
}

#[test]
fn a_command_that_cannot_start() {
    let world = World::new();
    let not_executable = world.write("plain.txt", "text");
    for (program, cause) in [
        ("no-such-program", "No such file"),
        (not_executable.to_str().unwrap(), "Permission denied"),
    ] {
        world.run(&["agent", "add", "bot", "--force", "--", program]).ok();
        assert_has(&world.errand("run ask x --agent bot").fails(80, cause).stderr, program);
        settled(&world, "failed", "blocked", "start_failed");
    }
}

#[test]
fn report_then_hang_even_through_term() {
    let world = World::new();
    world.ask(&format!("trap '' TERM HUP; errand report done finished; {HANG}")).ok();
    assert_eq!(settled(&world, "completed", "completed", "done")["signal"], 9);
}

#[test]
fn a_bad_exit_does_not_undo_a_report() {
    let world = World::new();
    world.ask("errand report done finished; exit 3").ok();
    assert_eq!(settled(&world, "completed", "completed", "done")["exit_code"], 3);
}

#[test]
fn the_first_of_two_reports_wins() {
    let world = World::new();
    let outcome = world
        .ask("errand report done first; errand report blocked second; echo second gave $?")
        .ok();
    assert_eq!(outcome.data()["task"]["summary"], "first");
    let tail = text(&settled(&world, "completed", "completed", "done")["tail"]);
    assert_has(&tail, "already ended");
    assert_has(&tail, "second gave 64");
}

#[test]
fn of_many_reports_at_once_exactly_one_counts() {
    let world = World::new();
    let script = "for n in 1 2 3 4 5 6 7 8; do (errand report done $n 2>/dev/null && echo won $n) & done; wait";
    let summary = text(&world.ask(script).ok().data()["task"]["summary"]);
    assert_eq!(
        settled(&world, "completed", "completed", "done")["tail"],
        format!("won {summary}\n")
    );
}

#[test]
fn cancel() {
    let world = World::new();
    world.bot(&format!("echo partial > $ERRAND_OUTPUT/draft; errand report note busy; {HANG}"));
    let mut client = world.spawn("run ask x --agent bot --ndjson");
    client.until_event("run.progress");
    assert_eq!(world.json("task cancel last")["task"]["state"], "cancelled");
    settled(&world, "cancelled", "cancelled", "cancelled");
    client.finish().fails(81, "task_cancelled");
    world.errand("task artifact show last draft").prints("partial");
    world.errand("task wait last").exits(81);
    world.errand("task cancel last").ok();
}

#[test]
fn a_report_made_while_being_cancelled_is_refused() {
    let world = World::new();
    let task = world.detach(
        "trap 'errand report done late; exit' TERM; errand report note busy; sleep 600 & wait",
    );
    world.await_event(&task, "run.progress");
    world.errand("task cancel last").ok();
    assert_has(
        &text(&settled(&world, "cancelled", "cancelled", "cancelled")["tail"]),
        "already ended",
    );
}

#[test]
fn cancel_does_not_undo_a_report() {
    let world = World::new();
    let task = world.detach(&format!("errand report done finished; {HANG}"));
    world.await_event(&task, "run.ending");
    world.errand("task cancel last").fails(64, "already ended as completed");
    settled(&world, "completed", "completed", "done");
}

#[test]
fn a_blocked_task_can_be_cancelled() {
    let world = World::new();
    world.ask("errand report blocked why").exits(83);
    assert_eq!(world.json("task cancel last")["task"]["state"], "cancelled");
    settled(&world, "cancelled", "blocked", "blocker");
}

#[test]
fn ctrl_c_cancels_a_run() {
    let world = World::new();
    let mut client = world.bot(HANG).spawn("run ask x --agent bot --ndjson");
    client.until_event("run.launched");
    client.signal(Signal::INT);
    client.finish().exits(81);
    settled(&world, "cancelled", "cancelled", "cancelled");
}

#[test]
fn a_run_timeout() {
    let world = World::new();
    world
        .bot(HANG)
        .errand("run ask x --agent bot --timeout 100ms")
        .fails(80, "timed out after 100ms");
    settled(&world, "failed", "blocked", "timed_out");
}

#[test]
fn a_wait_timeout_leaves_the_task_running() {
    let world = World::new();
    let task = world.detach(&format!("{GATE}; errand report done late"));
    let outcome = world.errand(&format!("task wait {task} --timeout 50ms --json")).exits(82);
    assert_eq!(outcome.data()["task"]["state"], "working");
    assert_eq!(outcome.error()["code"], "wait_timeout");
    world.open_gate();
    world.errand(&format!("task wait {task}")).ok();
}

#[test]
fn a_setsid_child_is_ended_too() {
    let world = World::new();
    let child = "trap \"\" TERM; echo $$ > $0/pid; exec sleep 600";
    let script = format!(
        "(setsid env -i sh -c '{child}' $ERRAND_OUTPUT </dev/null >/dev/null 2>&1 &)
         until [ -s $ERRAND_OUTPUT/pid ]; do sleep 0.01; done; errand report done ok"
    );
    world.ask(&script).ok();
    let pid = world.errand("task artifact show last pid").ok().stdout.trim().parse().unwrap();
    assert!(!is_alive(pid));
    settled(&world, "completed", "completed", "done");
}

#[test]
fn a_run_outlives_its_client() {
    // Under `nohup`, the client would inherit an ignored SIGHUP.
    // SAFETY: the default action runs no code of this process.
    unsafe { libc::signal(libc::SIGHUP, libc::SIG_DFL) };
    for signal in [Signal::KILL, Signal::HUP] {
        let world = World::new();
        let mut client = world
            .bot(&format!("{GATE}; errand report done alone"))
            .spawn("run ask x --agent bot --ndjson");
        client.until_event("run.launched");
        client.signal(signal);
        assert_eq!(client.finish().code, None);
        assert!(is_alive(supervisor_of(&world, "last")));
        world.open_gate();
        world.errand("task wait last").ok().prints("alone");
    }
}

#[test]
fn a_killed_supervisor_is_found_by_a_wait_in_progress() {
    let world = World::new();
    let task =
        world.detach(&format!("setsid sleep 600 & echo so far; errand report note busy; {HANG}"));
    let mut watcher = world.spawn(&format!("task watch {task} --ndjson"));
    watcher.until_event("run.progress");
    kill(supervisor_of(&world, &task), Signal::KILL);
    watcher.finish().fails(80, "lost");
    settled(&world, "failed", "blocked", "lost");
}

#[test]
fn an_acknowledged_report_survives_its_supervisor() {
    let world = World::new();
    let task = world.detach(&format!(
        "{GATE}; echo x > $ERRAND_OUTPUT/a; errand report done kept --result 7; {HANG}"
    ));
    let supervisor = supervisor_of(&world, &task);
    world.open_gate();
    world.await_event(&task, "run.ending");
    kill(supervisor, Signal::KILL);
    let got = world.json("task wait last");
    assert_eq!([&got["task"]["summary"], &got["result"]], [&json!("kept"), &json!(7)]);
    assert_eq!(column(&got["artifacts"], "id"), ["result", "a"]);
    settled(&world, "completed", "completed", "done");
}

#[test]
fn a_supervisor_that_is_told_to_stop_cleans_up() {
    let world = World::new();
    let task = world.detach(HANG);
    kill(supervisor_of(&world, &task), Signal::TERM);
    world.errand("task wait last").fails(80, "told to stop");
    settled(&world, "failed", "blocked", "lost");
}
