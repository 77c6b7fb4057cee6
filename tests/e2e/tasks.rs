//! Finding, listing and waiting for tasks.

use rustix::process::Signal;

use crate::support::*;

#[test]
fn lists_are_newest_first_and_filtered() {
    let world = World::new();
    world.errand("run ask one --agent echo --context c1").ok();
    world.bot("true").errand("run ask two --agent bot --context c1").exits(80);
    world.errand("run ask three --agent echo -C ../user").ok();
    let titles = |flags: &str| column(&world.json(&format!("task list {flags}"))["tasks"], "title");
    assert_eq!(titles(""), ["three", "two", "one"]);
    assert_eq!(titles("--agent echo"), ["three", "one"]);
    assert_eq!(titles("--context c1 --state COMPLETED"), ["one"]);
    assert_eq!(titles("--here"), ["two", "one"]);
    assert_eq!(titles("--limit 1"), ["three"]);
    assert_eq!(world.json("task list --limit 2")["more"], true);
    assert_eq!(world.json("task list --limit 3")["more"], false);

    let count = |flags: &str| {
        world.json(&format!("events list {flags}"))["events"].as_array().unwrap().len()
    };
    assert_eq!(count("--type run.settled"), 3);
    assert_eq!(count("--type run.s --context c1"), 2);
    assert_eq!(count("--type run.l --agent bot"), 1);
    assert_eq!(count("--type nothing"), 0);
    assert_eq!(
        column(&world.json("events list --limit 2")["events"], "type"),
        ["run.ending", "run.settled"]
    );
}

#[test]
fn a_task_is_named_by_id_prefix_or_last() {
    let world = World::new();
    for text in ["one", "two"] {
        world.errand(&format!("run ask {text} --agent echo")).ok();
    }
    world.database().execute("UPDATE tasks SET id = 'ab-' || title", []).unwrap();
    assert_eq!(world.task("ab-o")["title"], "one");
    assert_eq!(world.task("last")["id"], "ab-two");
    world.errand("task get ab").fails(64, "ab-one of echo, ab-two of echo");
    world.errand("task get ab-one --agent other").fails(64, "no task has the id");
    world.errand("task get ''").exits(64);
}

#[test]
fn a_task_records_what_it_ran_with() {
    let world = World::new();
    world.write("README.md", "changed\n");
    world.errand("run review --agent echo").ok();
    let launch = &world.json("task get last")["launch"];
    assert_eq!(launch["files_read"][0], "README.md");
    assert_eq!(text(&launch["plugin"]["digest"]).len(), 64);
    assert_has(&text(&launch["brief"]), "+changed");
}

#[test]
fn waiting_for_several_gives_the_first_bad_code_in_order() {
    let world = World::new();
    let [done, failed, blocked] = ["errand report done x", "true", "errand report blocked x"]
        .map(|script| world.detach(script));
    let outcome = world.errand(&format!("task wait {done} {blocked} {failed} --json")).exits(83);
    assert_eq!(
        column(&outcome.data()["tasks"], "state"),
        ["completed", "input-required", "failed"]
    );
    world.errand(&format!("task wait {failed} {blocked}")).exits(80);

    let hanging = world.detach(HANG);
    world.errand(&format!("task wait {hanging} {done} --any")).ok();
    world.errand(&format!("task wait {done} {hanging} --timeout 10ms")).exits(82);
}

#[test]
fn a_context_is_waited_for_and_cancelled_as_one() {
    let world = World::new();
    world.errand("run ask x --agent echo --context batch").ok();
    world.bot(HANG).errand("run ask x --agent bot --context batch --detach").ok();
    assert_eq!(
        column(&world.json("task cancel --context batch")["tasks"], "state"),
        ["completed", "cancelled"]
    );
    world.errand("task wait --context batch").exits(81);
    world.errand("task wait --context other").fails(64, "no task has the context");
}

#[test]
fn ctrl_c_on_a_watch_only_stops_following() {
    let world = World::new();
    let task = world.detach(HANG);
    let mut watcher = world.spawn(&format!("task watch {task} --ndjson"));
    watcher.until_event("run.launched");
    watcher.signal(Signal::INT);
    watcher.finish().fails(130, &format!("errand task cancel {task}"));
    assert_eq!(world.task(&task)["state"], "working");
}

#[test]
fn ndjson_gives_each_event_and_then_the_result() {
    let world = World::new();
    let mut lines = world.errand("run ask x --agent echo --ndjson").ok().lines();
    let result = lines.pop().unwrap();
    assert_eq!(result["kind"], "stream_result");
    assert_eq!(result["data"]["event_count"], lines.len());
    assert!(lines.iter().all(|line| line["kind"] == "stream_event"
        && line["data"]["task_id"] == result["data"]["task"]["id"]));
    assert_eq!(
        lines.iter().map(|line| text(&line["data"]["event_type"])).collect::<Vec<_>>(),
        world.event_types("last")
    );
}

#[test]
fn all_of_a_flood_is_logged_and_its_end_is_kept() {
    let world = World::new();
    let tail = text(&world.ask("seq 400000").exits(80).data()["task"]["runs"][0]["tail"]);
    assert!(tail.ends_with("399999\n400000\n") && tail.starts_with("39") && tail.len() < 9000);
    let expected: String = (1..=400_000).map(|n| format!("{n}\n")).collect();
    assert!(world.errand("task logs last").ok().stdout == expected);
    assert!(world.json("task logs last")["text"] == expected);
}
