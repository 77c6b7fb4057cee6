//! Each released store format has a fixture, which never changes. Every later errand must open it whole.

use serde_json::Value;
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
