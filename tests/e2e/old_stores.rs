//! Each released store format has a fixture, which never changes. Every later errand must open it whole.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::*;

/// A later errand may add fields, but may not change or drop one.
fn assert_keeps(old: &Value, new: &Value, path: &str) {
    match old {
        Value::Object(fields) => fields
            .iter()
            .for_each(|(name, old)| assert_keeps(old, &new[name], &format!("{path}.{name}"))),
        Value::Array(items) => {
            assert_eq!(Some(items.len()), new.as_array().map(Vec::len), "{path}");
            items
                .iter()
                .enumerate()
                .for_each(|(n, old)| assert_keeps(old, &new[n], &format!("{path}[{n}]")));
        }
        _ => assert_eq!(old, new, "{path}"),
    }
}

#[test]
fn a_store_of_format_1_opens_whole_and_its_plugins_run() {
    let (world, old) = (World::new(), fixture("store-1"));
    Outcome::of(world.program("cp").arg("-r").arg(old.join("home/.")).arg(&world.home)).ok();
    let expected: Value =
        serde_json::from_slice(&std::fs::read(old.join("expected.json")).unwrap()).unwrap();

    for (command, answer) in expected["answers"].as_object().unwrap() {
        assert_keeps(answer, &world.json(command), command);
    }
    for (artifact, digest) in expected["sha256"].as_object().unwrap() {
        world.errand(&format!("task artifact save {artifact} --output saved --force")).ok();
        let saved = std::fs::read(world.project.join("saved")).unwrap();
        assert_eq!(hex::encode(Sha256::digest(saved)), text(digest), "{artifact}");
    }
    let task = text(&world.json("task list --agent bot")["tasks"][0]["id"]);
    world.errand(&format!("task logs {task}")).ok().prints("working");

    world.write("src/a.py", "# TODO: round\n");
    assert_has(&world.json("run todos --agent echo")["artifacts"].to_string(), "src/a.py:1");
    world.errand("run release-notes --since HEAD --agent echo").ok();
}

/// A world with the project and the store that `store-1-waiting.sh` made.
fn with_unfinished_tasks() -> World {
    let world = World::new();
    std::fs::remove_dir_all(&world.project).unwrap();
    let root = world.project.parent().unwrap().to_str().unwrap();
    let script = r#"tar -xzf "$0" --no-same-owner
        find errand -name alternates -exec sed -i "s|/tmp/errand-fixture|$PWD|" {} +"#;
    let mut unpack = world.program("sh");
    unpack.args(["-ec", script]).arg(fixture("store-1-waiting.tar.gz")).current_dir(root);
    Outcome::of(&mut unpack).ok();
    for (table, column) in [("tasks", "project"), ("launches", "launch"), ("runs", "spec")] {
        let sql =
            format!("UPDATE {table} SET {column} = replace({column}, '/tmp/errand-fixture', ?)");
        world.database().execute(&sql, [root]).unwrap();
    }
    world
}

fn task_of(world: &World, context: &str) -> String {
    text(&world.json(&format!("task list --context {context}"))["tasks"][0]["id"])
}

#[test]
fn a_task_that_waited_in_format_1_takes_a_reply() {
    let world = with_unfinished_tasks();
    let blocked = task_of(&world, "blocked");
    world.errand(&format!("task diff {blocked}")).ok().prints("+draft");
    world.bot("echo final >> draft; errand report done ok");
    let outcome = world.errand(&format!("task reply {blocked} This --json")).ok();
    assert_eq!(column(&outcome.data()["artifacts"], "id"), ["notes", "patch"]);
    assert_eq!(world.delivered(outcome, "draft"), "draft\nfinal");

    let held = task_of(&world, "held");
    world.bot("rm -r .husky .envrc.sh; echo y > other; errand report done ok");
    let outcome = world.errand(&format!("task reply {held} 'No hooks' --json")).ok();
    assert_eq!(outcome.data()["result"], Value::Null);
    assert_eq!(world.delivered_paths(outcome), "other");
}

#[test]
fn what_a_task_used_in_format_1_is_counted_once() {
    let world = with_unfinished_tasks();
    let used = json!({"input_tokens": 900, "output_tokens": 40, "cost_usd": 0.5});
    let sql = "UPDATE tasks SET details = json_set(details, '$.usage', json(?))
               WHERE context_id = 'blocked'";
    world.database().execute(sql, [used.to_string()]).unwrap();
    let blocked = task_of(&world, "blocked");
    assert_keeps(&used, &world.json(&format!("task get {blocked}"))["task"]["usage"], "task");

    world.bot("errand report done ok").errand(&format!("task reply {blocked} This")).ok();
    let total = &world.json("usage --since 36500d")["total"];
    assert_eq!([&total["input_tokens"], &total["output_tokens"]], [900, 40]);
}

#[test]
fn a_task_that_waited_in_format_1_can_be_applied() {
    let world = with_unfinished_tasks();
    let held = task_of(&world, "held");
    let applied = world.errand(&format!("task apply {held} --json"));
    assert_eq!(world.delivered(applied, ".husky/pre-commit"), "x");
    let got = world.json(&format!("task get {held}"));
    assert_eq!([&got["task"]["state"], &got["task"]["summary"]], ["completed", "Hooked"]);
    assert_eq!(got["result"]["n"], 1);

    let applied = world.errand(&format!("task apply {} --json", task_of(&world, "blocked")));
    assert_eq!(applied.task()["state"], "input-required");
    assert_eq!(world.delivered(applied, "draft"), "draft");
}

#[test]
fn runs_that_were_lost_in_format_1_keep_their_work_and_can_be_retried() {
    let world = with_unfinished_tasks();
    let running = task_of(&world, "running");
    world.errand(&format!("task wait {running}")).fails(80, "was lost");
    world.errand(&format!("task diff {running}")).ok().prints("+half");
    world.errand("task wait --context queued").fails(80, "was lost");
    world.errand("task retry --context queued").ok();
}

#[test]
fn a_task_that_waited_for_another_in_format_1_is_retried_on_that_one_s_work() {
    let world = with_unfinished_tasks();
    let sql = "INSERT INTO dependencies (task, awaited)
               SELECT waiting.key, awaited.key FROM tasks AS waiting, tasks AS awaited
               WHERE waiting.context_id = 'running' AND awaited.context_id = 'blocked';
               UPDATE tasks SET details = json_remove(details, '$.start_commit')
               WHERE context_id = 'running'";
    world.database().execute_batch(sql).unwrap();
    world.bot("errand report done ok");
    world.errand(&format!("task reply {} This", task_of(&world, "blocked"))).ok();
    world.errand("task wait --context running").exits(80);
    world.bot("cp draft copy; errand report done ok").errand("task retry --context running").ok();
    assert_eq!(world.delivered_paths(world.errand("task get last --json")), "copy draft");
}

#[test]
fn a_run_that_an_older_waiter_starts_is_read_and_run() {
    let world = with_unfinished_tasks();
    let database = world.database();
    let sql = "UPDATE runs SET waiter = NULL WHERE waiter IS NOT NULL RETURNING id";
    let run: String = database.query_row(sql, [], |row| row.get(0)).unwrap();
    drop(database);
    world.run(&["internal", "supervise", world.stored("").to_str().unwrap(), &run]).ok();
    world.errand("task wait --context queued").ok();
}

#[test]
fn a_store_is_not_migrated_under_an_older_errand_s_running_agent() {
    let world = with_unfinished_tasks();
    let sql = "SELECT id FROM runs WHERE supervisor_pid IS NOT NULL";
    let run: String = world.database().query_row(sql, [], |row| row.get(0)).unwrap();
    let lock = std::fs::File::open(world.stored(&format!("runs/{run}/supervisor.log"))).unwrap();
    lock.lock().unwrap();
    world.errand("task list").fails(75, "an older errand is still running tasks");
    lock.unlock().unwrap();
    world.errand("task list").ok();
}

#[test]
fn a_run_that_was_stuck_in_format_1_gives_its_place_back() {
    let world = with_unfinished_tasks();
    let sql = "UPDATE tasks SET state = 'cancelled' WHERE context_id = 'queued'";
    world.database().execute(sql, []).unwrap();
    let task = world.task(&task_of(&world, "queued"));
    assert_eq!([&task["state"], &task["runs"][0]["outcome"]], ["cancelled", "cancelled"]);
}
