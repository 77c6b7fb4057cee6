//! What belongs to a run, and what becomes of a task whose processes are slow, stopped or gone.

use std::fs;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::authority::project;
use crate::support::peer::{self, Peer, with_peer};
use crate::support::*;

/// A project whose pushes wait for the gate. The hook's process id is in `pushing` meanwhile.
fn with_slow_push() -> World {
    let world = project();
    let hook = format!("#!/bin/sh\necho $$ > $GATES/hook; mv $GATES/hook $GATES/pushing\n{GATE}\n");
    world.write(".git/hooks/pre-push", hook);
    world.sh("chmod +x .git/hooks/pre-push");
    world.bot("echo x > new; errand report done ok");
    world
}

/// Returns the hook's process id.
fn await_push(world: &World) -> i32 {
    let file = world.outside("gates/pushing");
    until("the push has begun", || file.exists());
    let pid = fs::read_to_string(&file).unwrap().trim().parse().unwrap();
    fs::remove_file(file).unwrap();
    pid
}

fn with_peer_that_ends_as(state: &'static str) -> (World, Peer) {
    with_peer(move |call| {
        if call.is("SendMessage") {
            call.result(peer::snapshot(peer::task(state)));
        }
    })
}

fn remote_branches(world: &World) -> String {
    world.git("--git-dir=../remote.git for-each-ref")
}

#[test]
fn a_rejected_run_s_result_is_not_the_task_s() {
    let world = World::with_user();
    let script = r#"if [ -e answer ]; then echo good > answer; errand report done second; exit; fi
        echo bad > answer; echo log > $ERRAND_OUTPUT/log
        errand report done first --result '{"from":"first"}' --url https://example.com/first"#;
    let data = world.implement(script, "--check 'grep good answer'").ok().data();
    assert_eq!([&data["result"], &data["task"]["url"]], [&Value::Null; 2]);
    assert_eq!(column(&data["artifacts"], "id"), ["log", "patch"]);
    world.errand("task artifact show last result").fails(64, "no artifact");
    world.errand("task artifact show last result --run 1").ok().prints("first");
    world.errand("task artifact show last patch --run 1").ok().prints("+bad");
    world.errand("task artifact list last --run 3").fails(64, "no run 3");

    let script = "errand report done ok --result '{}'";
    let failed = world.implement(script, "--check false").exits(80).data();
    assert_eq!([&failed["result"], &failed["artifacts"]], [&Value::Null, &json!([])]);
}

#[test]
fn work_that_the_agent_took_back_is_neither_shown_nor_applied() {
    let world = World::with_user();
    world.bot("if [ -e new ]; then rm new; else echo x > new; fi; errand report blocked And?");
    world.errand("run implement x --agent bot").exits(83);
    let reverted = world.errand("task reply last Revert --json").exits(83).data();
    assert_eq!(reverted["artifacts"], json!([]));
    world.errand("task diff last").fails(64, "no saved changes");
    world.errand("task apply last").fails(64, "no saved changes");
    assert_eq!(world.git("for-each-ref refs/errand/tasks"), "");
}

#[test]
fn last_is_of_this_project_or_of_none() {
    let (world, _peer) = with_peer_that_ends_as("COMPLETED");
    world.sh("git init -q ../other");
    world.errand("run ask elsewhere --agent echo -C ../other").ok();
    world.errand("task apply last").fails(64, "there is no task yet in");
    world.errand("run ask here --agent echo").ok();
    world.errand("run ask later --agent echo -C ../other --after last").ok();
    assert_eq!(world.task("last")["title"], "here");
    world.errand("send peer remote").ok();
    assert_eq!(world.task("last")["agent"], "peer");
}

#[test]
fn a_clock_that_is_set_back_changes_neither_the_queue_nor_last() {
    let world = World::new();
    world.config("max_parallel = 1");
    let first = world.detach(&format!("{GATE}; errand report done ok"));
    let second = world.start("run ask second --agent echo");
    let a_year_on = "UPDATE runs SET started_at = started_at + 31536000000000;
                     UPDATE tasks SET created_at = created_at + 31536000000000";
    world.database().execute_batch(a_year_on).unwrap();
    let third = world.start("run ask third --agent echo");
    assert_eq!(world.task("last")["id"], third);
    world.open_gate();
    world.errand(&format!("task wait {first} {second} {third}")).ok();
}

#[test]
fn a_retry_can_go_to_another_agent_and_keeps_the_order_of_a_chain() {
    let world = World::with_user();
    let a = world.bot("exit 1").start("run implement A --agent bot --model m");
    let b = world.start(&format!("run implement B --agent bot --after {a}"));
    world.errand(&format!("task wait {b}")).fails(80, "never started");
    let other = "ls > seen-$ERRAND_MODEL$(ls | wc -l); errand report done ok";
    world.run(&["agent", "add", "other", "--", "sh", "-c", other]).ok();

    let tasks = world.json(&format!("task retry {b} {a} --agent other"))["tasks"].take();
    assert_eq!(column(&tasks, "agent"), ["other", "other"]);
    assert_eq!(column(&tasks, "title"), ["B", "A"]);
    let files = world.git(&format!("ls-tree --name-only {}", text(&tasks[0]["branch"])));
    assert_eq!(files.lines().filter(|name| name.starts_with("seen-")).count(), 2, "{files}");
    assert_lacks(&files, "seen-m");
    world.errand("task retry last --agent nobody").fails(64, "no agent named");
}

#[test]
fn a_retry_can_go_between_a_local_and_a_remote_agent() {
    let (world, peer) = with_peer_that_ends_as("FAILED");
    world.ask("exit 1").exits(80);
    world.errand("task retry last --agent peer").exits(80);
    assert_lacks(&peer.requests("SendMessage")[0].body.to_string(), "errand report");
    let local = world.json("task retry last --agent echo");
    assert_has(&local["artifacts"].to_string(), "errand report");
}

#[test]
fn a_batch_gives_a_remote_agent_only_its_time() {
    let (world, peer) = with_peer(|call| {
        if call.is("CancelTask") {
            call.result(peer::task("CANCELED"));
        } else if call.is("SendMessage") && call.params().to_string().contains("mute") {
            call.hold();
        } else if call.is("SendMessage") {
            call.result(peer::snapshot(peer::task("WORKING")));
        } else if call.is("GetTask") {
            call.result(peer::task("WORKING"));
        }
    });
    fs::write(world.outside("jobs"), "{\"text\":\"slow\"}\n{\"text\":\"mute\"}\n").unwrap();
    let outcome = world.errand("run ask --each ../jobs --agent peer --timeout 2s --json");
    let tasks = outcome.fails(80, "timed out after 2s").data()["tasks"].take();
    assert_eq!(column(&tasks, "state"), ["cancelled", "failed"]);
    assert_has(&text(&tasks[1]["summary"]), "named no task within 2s");
    assert_eq!(peer.requests("CancelTask").len(), 1);
}

#[test]
fn a_remote_review_without_a_result_says_so() {
    let (world, _peer) = with_peer_that_ends_as("COMPLETED");
    world.write("README.md", "changed\n");
    world.errand("run review --agent peer").ok().prints("gave no result");
}

#[test]
fn a_run_that_could_not_be_equipped_is_retried() {
    let world = World::new();
    fs::create_dir_all(world.stored("")).unwrap();
    // A file stands where the task's folder must be made.
    fs::write(world.stored("tasks"), "").unwrap();
    let task = world.start("run ask x --agent echo --retries 5");
    assert_eq!(world.await_event(&task, "run.settled")["payload"]["cause"], "start_failed");
    fs::remove_file(world.stored("tasks")).unwrap();
    world.errand(&format!("task wait {task}")).ok();
}

#[test]
fn cancel_wakes_a_supervisor_that_was_stopped() {
    let world = World::new();
    let task = world.detach(&format!("errand report note up; {HANG}"));
    world.await_event(&task, "run.progress");
    for pid in world.processes() {
        kill(pid, Signal::STOP);
    }
    assert_eq!(world.json(&format!("task cancel {task}"))["task"]["state"], "cancelled");
    world.assert_settled_once(&task);
}

#[test]
fn cancel_stops_a_slow_push_and_keeps_the_work() {
    let world = with_slow_push();
    let task = world.start("run work --agent bot");
    let hook = await_push(&world);
    let cancelled = world.errand(&format!("task cancel {task} --json"));
    assert_eq!(cancelled.task()["state"], "cancelled");
    assert_eq!(world.delivered(cancelled, "new"), "x");
    assert!(!is_alive(hook));
    assert_eq!(remote_branches(&world), "");
}

#[test]
fn cancel_does_not_wait_for_a_slow_filter() {
    let world = World::with_user();
    world.user_commits("echo 'slow filter=slow' > .gitattributes; echo x > slow");
    world.sh("rm slow; git config filter.slow.smudge 'touch $GATES/smudging; sleep 600'");
    let task = text(&world.implement("true", "--detach").ok().task()["id"]);
    until("the filter has begun", || world.outside("gates/smudging").exists());
    assert_eq!(world.json(&format!("task cancel {task}"))["task"]["state"], "cancelled");
    world.assert_settled_once(&task);
}

#[test]
fn cancel_gives_up_on_a_save_that_a_filter_holds_up_and_loses_nothing() {
    let world = World::with_user();
    world.user_commits("echo 'slow filter=slow' > .gitattributes");
    world.sh("git config filter.slow.clean 'touch $GATES/cleaning; sleep 600'");
    let task = text(&world.implement("echo x > slow", "--detach").ok().task()["id"]);
    until("the filter has begun", || world.outside("gates/cleaning").exists());
    assert_eq!(world.json(&format!("task cancel {task}"))["task"]["state"], "cancelled");
    world.sh("git config filter.slow.clean cat");
    assert_eq!(world.delivered(world.errand("task apply last --json"), "slow"), "x");
}

#[test]
fn a_second_retry_stands_in_for_the_first() {
    let world = World::new();
    let first =
        text(&world.bot("false").errand("run ask x --agent bot --context c --json").task()["id"]);
    world.errand(&format!("task retry {first}")).exits(80);
    world.bot("errand report done ok").errand(&format!("task retry {first}")).ok();
    world.errand("task wait --context c").ok();
}

#[test]
fn a_recovery_holds_up_no_command_and_ends_the_dead_supervisor_s_push() {
    let world = with_slow_push();
    let task = world.start("run work --agent bot");
    let first_hook = await_push(&world);
    kill(world.processes_with("supervise")[0], Signal::KILL);
    // It answers while the recovery's own push still waits at the gate.
    assert_eq!(world.task(&task)["runs"][0]["phase"], "delivering");
    await_push(&world);
    assert!(!is_alive(first_hook));
    world.open_gate();
    assert_eq!(world.json(&format!("task wait {task}"))["task"]["pushed_to"], "origin");
    assert_eq!(remote_branches(&world).lines().count(), 1);
    world.assert_settled_once(&task);
}

#[test]
fn a_task_that_is_being_applied_takes_no_other_command() {
    let world = with_slow_push();
    world.bot("mkdir .husky; echo x > .husky/pre-commit; errand report done ok");
    world.errand("run work --agent bot").exits(83);
    let mut apply = world.spawn("task apply last");
    await_push(&world);
    for command in ["task reply last more", "task cancel last", "task apply last"] {
        world.errand(command).fails(64, "another command is applying");
    }
    world.open_gate();
    apply.finish().ok();
    assert_eq!(world.task("last")["state"], "completed");
}

#[test]
fn a_wait_ends_if_its_task_is_cleaned_away() {
    for words in ["task wait last --ndjson", "task watch last --ndjson"] {
        let world = World::new();
        world.detach(&format!("{GATE}; errand report done ok"));
        let mut wait = world.spawn(words);
        // Only a command that waits has a FIFO there.
        let is_listening =
            || tree(&world.stored("listeners")).iter().any(|name| !name.starts_with('.'));
        until("it waits", || world.stored("listeners").exists() && is_listening());
        wait.signal(Signal::STOP);
        world.open_gate();
        world.errand("task wait last").ok();
        world.errand("project clean --older-than 0s").ok();
        wait.signal(Signal::CONT);
        wait.finish().fails(64, "no longer in the store");
    }
}

#[test]
fn commands_share_a_waiter_unless_their_children_would_differ() {
    let mut world = World::new();
    world.config("max_parallel = 1");
    world.detach(&format!("{GATE}; errand report done ok"));
    let report = "errand report done \"$WHO $(umask)\"";
    world.run(&["agent", "add", "who", "--env", "WHO", "--", "sh", "-c", report]).ok();
    let submit = format!("{ERRAND} run ask x --agent who --context all --detach");
    for (who, umask, waiters) in [("a", "022", 1), ("b", "022", 1), ("", "022", 1), ("c", "077", 2)]
    {
        world.env = Vec::from_iter((!who.is_empty()).then(|| ("WHO".into(), who.into())));
        world.sh(&format!("umask {umask}; {submit}"));
        assert_eq!(world.waiters().len(), waiters);
    }
    world.open_gate();
    let tasks = world.json("task wait --context all")["tasks"].take();
    assert_eq!(column(&tasks, "summary"), ["a 0022", "b 0022", " 0022", "c 0077"]);
    until("the waiters have left", || world.waiters().is_empty());
    assert_eq!(tree(&world.stored("waiters")), [""; 0]);
}

#[test]
fn a_queued_run_is_run_by_the_errand_that_queued_it() {
    let world = World::new();
    world.config("max_parallel = 1");
    world.detach(&format!("{GATE}; errand report done ok"));
    world.sh(&format!(
        "cp {ERRAND} ../installed; ../installed run ask x --agent bot --unconfined --detach --context queued
         printf '#!/bin/sh\\ntest $1 != internal && exec {ERRAND} \"$@\"' > ../newer
         chmod +x ../newer; mv ../newer ../installed"
    ));
    world.open_gate();
    world.errand("task wait --context queued").ok();
}

#[test]
fn a_run_whose_stored_form_is_damaged_gives_its_place_back() {
    let world = World::new();
    world.config("max_parallel = 1");
    world.detach(&format!("{GATE}; errand report done ok"));
    let damaged = world.start("run ask x --agent echo");
    world.database().execute("UPDATE launches SET launch = '7' WHERE task = 2", []).unwrap();
    world.open_gate();
    world.errand("run ask next --agent echo").ok();
    assert_eq!(world.json("task list")["tasks"][1]["id"], damaged);
    assert_eq!(world.json("task list")["tasks"][1]["state"], "failed");
}
