//! Many jobs at once: slots, order, retries, batches and tidying up.

use rustix::process::Signal;
use serde_json::json;

use crate::authority::project;
use crate::support::*;

fn with_one_slot() -> World {
    let world = World::new();
    world.config("max_parallel = 1");
    world
}

/// The most runs that the journal ever shows between launch and settlement.
pub fn peak_parallel(world: &World) -> usize {
    let (mut running, mut peak) = (std::collections::HashSet::new(), 0);
    for event in world.json("events list --type run. --limit 0")["events"].as_array().unwrap() {
        match event["type"].as_str().unwrap() {
            "run.launched" => running.insert(text(&event["payload"]["run_id"])),
            "run.settled" => running.remove(&text(&event["payload"]["run_id"])),
            _ => false,
        };
        peak = peak.max(running.len());
    }
    peak
}

#[test]
fn a_queued_task_starts_in_turn_with_its_own_submitter_s_environment() {
    let mut world = with_one_slot();
    let script = format!("{GATE}; errand report done \"$WHO\"");
    let gates = world.outside("gates");
    world
        .run(&[
            "agent",
            "add",
            "who",
            "--env",
            "WHO",
            "--env",
            "GATES",
            "--readable",
            gates.to_str().unwrap(),
            "--",
            "sh",
            "-c",
            &script,
        ])
        .ok();
    for who in ["first-submitter", "second-submitter", "third-submitter"] {
        world.env.push(("WHO".into(), who.into()));
        world.errand("run ask x --agent who --context c --detach").ok();
    }
    assert_eq!(
        column(&world.json("task list")["tasks"], "state"),
        ["submitted", "submitted", "working"]
    );
    assert_eq!(world.task("last")["runs"][0]["queued"], true);
    world.open_gate();
    assert_eq!(
        column(&world.json("task wait --context c")["tasks"], "summary"),
        ["first-submitter", "second-submitter", "third-submitter"]
    );
    assert_eq!(peak_parallel(&world), 1);
}

#[test]
fn a_batch_has_one_waiter_and_its_loss_is_mended_by_a_retry() {
    let world = with_one_slot();
    world.write("each.jsonl", "{\"text\":\"a\"}\n".repeat(4));
    world
        .bot(&format!("{GATE}; errand report done ok"))
        .errand("run ask --each each.jsonl --agent bot --context c --detach")
        .ok();
    let waiters = world.waiters();
    assert_eq!(waiters.len(), 1);
    kill(waiters[0], Signal::KILL);
    assert_eq!(
        column(&world.json("task list")["tasks"], "state"),
        ["failed", "failed", "failed", "working"]
    );
    assert_has(
        &text(&world.task("last")["summary"]),
        "the process that was to start it was killed",
    );
    world.open_gate();
    assert_eq!(column(&world.json("task retry --context c")["tasks"], "state"), ["completed"; 3]);
    assert_eq!(column(&world.json("task wait --context c")["tasks"], "state"), ["completed"; 4]);
    world.errand("task retry --context c").fails(64, "no task of that context has failed");
}

#[test]
fn a_queued_task_is_cancelled_without_starting_and_its_time_does_not_run() {
    let world = with_one_slot();
    let first = world.detach(HANG);
    let (cancelled, patient) =
        (world.start("run ask x --agent echo"), world.start("run ask x --agent echo --timeout 3s"));
    world.errand(&format!("task cancel {cancelled}")).ok();
    assert!(!world.event_types(&cancelled).contains(&"run.launched".into()));
    world.errand(&format!("task wait {patient} --timeout 3100ms")).exits(82);
    world.errand(&format!("task cancel {first}")).ok();
    world.errand(&format!("task wait {patient}")).ok();
}

#[test]
fn after_waits_through_a_question_and_starts_from_the_branch() {
    let world = project();
    world.bot("if [ -e asked ]; then ls > seen-$$; errand report done ok; else touch asked; errand report blocked why; fi");
    let first = world.start("run work --agent bot --authority branch");
    let second = world.start(&format!("run work --agent bot --authority branch --after {first}"));
    world.errand(&format!("task wait {first}")).exits(83);
    assert_eq!(world.task(&second)["state"], "submitted");
    let branch_commit =
        world.json(&format!("task reply {first} go"))["task"]["result_commit"].take();
    assert_eq!(world.json(&format!("task wait {second}"))["task"]["base_commit"], branch_commit);
}

#[test]
fn a_failure_ends_those_that_wait_for_it_and_a_retry_mends_the_chain() {
    let world = World::new();
    world.bot(&format!("{GATE}; false"));
    let first = world.start("run ask x --agent bot --context c");
    let second = world.start(&format!("run ask x --agent echo --context c --after {first}"));
    let third = world.start(&format!("run ask x --agent echo --context c --after {second}"));
    world.open_gate();
    world
        .errand(&format!("task wait {third}"))
        .fails(80, &format!("it waited for task {second}, which ended as failed"));
    world.bot("errand report done ok").errand("task retry --context c").ok();
    assert_eq!(world.task(&text(&world.task(&third)["retried_by"]))["state"], "completed");
}

#[test]
fn retries_follow_failures_but_not_cancellations() {
    let world = World::new();
    world.bot("test -e $HOME/tried && errand report done ok; touch $HOME/tried");
    assert_eq!(
        column(&world.json("run ask x --agent bot --retries 3")["task"]["runs"], "cause"),
        ["no_report", "done"]
    );
    let failed = world.bot("false").errand("run ask x --agent bot --retries 1 --json").exits(80);
    assert_eq!(column(&failed.data()["task"]["runs"], "cause"), ["no_report"; 2]);

    let task = world.bot(HANG).start("run ask x --agent bot --retries 3");
    world.errand("task retry last").fails(64, "still working");
    assert_eq!(column(&world.json("task cancel last")["task"]["runs"], "cause"), ["cancelled"]);
    world.assert_settled_once(&task);
}

#[test]
fn every_line_is_checked_first_and_a_broken_repository_stops_no_other() {
    let (world, other) = (World::new(), World::new());
    world.write(
        "bad.jsonl",
        "{}\n{\"payload\":{\"base\":5}}\n\n[1]\n{\"agent\":\"nobody\"}\n{\"dri\":\".\"}\n",
    );
    let problems = world.errand("run review --each bad.jsonl --agent echo").exits(64).stderr;
    assert!(
        [":2: ", ":4: ", ":5: ", ":6: unknown field `dri`"]
            .iter()
            .all(|line| problems.contains(line)),
        "{problems}"
    );
    world.assert_nothing_launched();

    world.write(
        "each.jsonl",
        format!(
            "\u{feff}{{}}\r\n\r\n{}\r\n{{\"dir\":\"missing\"}}\r\n",
            json!({"dir": other.project})
        ),
    );
    let outcome = world.errand("run review --each each.jsonl --agent echo --json").exits(80).data();
    assert_eq!(column(&outcome["tasks"], "state"), ["completed", "failed", "failed"]);
    assert_has(&text(&outcome["tasks"][1]["summary"]), "nothing to review");
    other.write("README.md", "now there is\n");
    let retried =
        world.errand(&format!("task retry --context {}", text(&outcome["context_id"]))).exits(80);
    assert_eq!(retried.prints("completed").stdout.matches("failed  ").count(), 1);
}

#[test]
fn a_batch_shows_its_progress() {
    let world = World::new();
    world.write("each.jsonl", "{\"agent\":\"echo\"}\n{}\n");
    let mut screen =
        crate::watching::Screen::start(world.bot(HANG), "run ask x --each each.jsonl --agent bot");
    std::io::Write::write_all(&mut screen.until("1/2 tasks").pty, b"\x03").unwrap();
    assert_eq!(screen.until("cancelled").finish(), Some(81));
}

#[test]
fn fifty_commit_runs_at_once_all_succeed_within_the_limit() {
    let world = project();
    world.bot("echo $ERRAND_RUN > mine; git add mine; git commit -qm Mine; errand report done ok");
    let mut clients: Vec<_> = (0..50).map(|_| world.spawn("run implement x --agent bot")).collect();
    clients.iter_mut().for_each(|client| drop(client.finish().ok()));
    assert_eq!(world.git("branch --list errand/*").lines().count(), 50);
    assert!(peak_parallel(&world) <= 4);
    world.git("fsck --strict");
}

#[test]
fn a_log_keeps_its_start_and_its_end_and_can_be_followed() {
    let world = World::new();
    world.config("[limits]\nlog_mib = 1");
    let task = world.detach(&format!("echo begun; {GATE}; seq 2000000; errand report done ok"));
    let mut follower = world.spawn(&format!("task logs {task} --follow"));
    assert_eq!(follower.line(), "begun\n");
    world.open_gate();
    assert!(follower.finish().ok().stdout.ends_with("\n2000000\n"));
    let log = world.errand("task logs last").ok().prints("output is left out").stdout;
    assert!(
        log.starts_with("begun\n1\n2\n")
            && log.ends_with("\n2000000\n")
            && log.len() < (1 << 20) + 200
    );
}

#[test]
fn close_ends_only_its_own_project_s_tasks() {
    let world = World::new();
    world.config("max_parallel = 2");
    world.ask("errand report blocked why").exits(83);
    let elsewhere = world.bot(HANG).start("run ask x --agent bot -C ../user");
    (0..2).for_each(|_| drop(world.detach(HANG)));
    assert_eq!(column(&world.json("project close")["tasks"], "state"), ["cancelled"; 3]);
    assert_eq!(world.task(&elsewhere)["state"], "working");
    world.errand("project close ../user").ok();
    world.assert_settled_once(&elsewhere);
}

#[test]
fn clean_removes_what_is_finished_and_keeps_what_is_not() {
    let world = project();
    let run = |script: &str| {
        text(
            &world.bot(script).errand("run work --agent bot --authority branch --json").data()["task"]
                ["id"],
        )
    };
    let done = run("echo 1 > a; seq 100000 > $ERRAND_OUTPUT/big; errand report done ok");
    let (failed, blocked) = (run("echo 2 > a"), run("echo 3 > a; errand report blocked why"));
    let (store, refs) = (world.home.join("profiles/default"), world.git("for-each-ref"));
    let before = tree(&store.join("tasks"));
    assert_eq!(world.json("project clean --older-than 0s --dry-run")["tasks"], json!([done]));
    assert_eq!(tree(&store.join("tasks")), before);

    let cleaned = world.json("project clean");
    assert_eq!(
        (cleaned["checkouts"].as_array().unwrap().len(), &cleaned["tasks"]),
        (1, &json!([]))
    );
    assert_eq!(tree(&store.join("checkouts")), [""; 0]);
    assert!(tree(&store.join("tasks")).iter().all(|path| path.starts_with(&blocked)));
    world
        .errand("project clean --older-than 0s")
        .ok()
        .prints("never applied")
        .prints("awaits a reply");
    assert_eq!(column(&world.json("task list")["tasks"], "id"), [blocked.clone(), failed.clone()]);
    assert_eq!((tree(&store.join("bodies")).len(), world.git("for-each-ref")), (0, refs));
    world.errand(&format!("task apply {failed}")).ok();
    world
        .bot("test -e a && errand report done ok")
        .errand(&format!("task reply {blocked} go"))
        .ok();
}
