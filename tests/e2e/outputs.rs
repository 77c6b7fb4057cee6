//! The limits on what a run leaves in `$ERRAND_OUTPUT`.

use std::fs;

use crate::support::*;

fn kib_of_bodies(world: &World) -> u64 {
    let shown = world.sh(&format!("du -sk {} | cut -f1", world.stored("bodies").display()));
    shown.parse().unwrap()
}

#[test]
fn a_file_with_many_names_takes_its_room_once() {
    let world = World::new();
    world.config("[limits]\noutput_mib = 2");
    let script = "cd $ERRAND_OUTPUT; head -c 1500000 /dev/urandom > a
        for n in $(seq 30); do ln a l$n; done; errand report done ok";
    assert_eq!(column(&world.ask(script).ok().data()["artifacts"], "id").len(), 31);
    assert!(kib_of_bodies(&world) < 2048);
    world.errand("task artifact export last --output-dir out").ok();
    world.sh("cmp out/a out/l30");
}

#[test]
fn what_is_past_a_limit_is_left_where_it_is() {
    let world = World::new();
    world.config("[limits]\noutput_mib = 1\noutput_files = 2");
    let script = "cd $ERRAND_OUTPUT; truncate -s 100G a; touch b c d e; errand report done ok";
    let data = world.ask(script).ok().data();
    assert_eq!(column(&data["artifacts"], "id"), ["b", "c"]);
    let run = &data["task"]["runs"][0];
    assert_has(&text(&run["warnings"][0]), "from \"d\" on are past limits.output_files (2)");
    assert_has(&text(&run["warnings"][1]), "\"a\" is past limits.output_mib (1)");
    let left = world.stored(&format!("runs/{}/output", text(&run["id"])));
    assert_eq!(tree(&left), ["a", "b", "c", "d", "e"]);
}

#[test]
fn text_is_text_however_much_came_before_it() {
    let world = World::new();
    let script = "cd $ERRAND_OUTPUT; for n in $(seq 100 399); do yes | head -c 60000 > $n; done
        yes | head -c 16000000 > large; echo small > z; errand report done ok";
    let artifacts = world.ask(script).ok().data()["artifacts"].take();
    let artifacts = artifacts.as_array().unwrap();
    assert_eq!(artifacts.len(), 302);
    assert!(artifacts.iter().all(|artifact| artifact["parts"][0]["kind"] == "text"));
    world.errand("task artifact show last z").ok().prints("small");
}

#[test]
fn a_settlement_that_fails_leaves_no_copies_and_loses_no_file() {
    let world = World::new();
    let script = "cd $ERRAND_OUTPUT; head -c 1000000 /dev/urandom > a; ln a b";
    let task = world.detach(&format!("{script}; {GATE}; errand report done ok"));
    let refuse =
        "CREATE TRIGGER refuse BEFORE INSERT ON parts BEGIN SELECT raise(ABORT, 'no'); END";
    world.database().execute(refuse, []).unwrap();
    world.open_gate();
    world.errand(&format!("task wait {task}")).fails(74, "its outcome cannot be written");
    until("the last recovery has ended", || world.processes().is_empty());
    assert_eq!(fs::read_dir(world.stored("bodies")).unwrap().count(), 0);

    world.database().execute("DROP TRIGGER refuse", []).unwrap();
    assert_eq!(column(&world.json(&format!("task wait {task}"))["artifacts"], "id"), ["a", "b"]);
}
