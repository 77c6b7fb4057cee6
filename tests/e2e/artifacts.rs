//! From an agent's output folder to the user's.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::json;

use crate::support::*;

fn with_outputs(script: &str) -> World {
    let world = World::new();
    world
        .ask(&format!("cd $ERRAND_OUTPUT; {script}; errand report done ok --result '{{\"n\":1}}'"))
        .ok();
    world
}

#[test]
fn regular_files_become_artifacts_and_nothing_else_does() {
    let world = with_outputs(
        "mkdir -p a/b; echo text > a/b/c.md; printf '\\0\\377' > blob; : > empty; echo mine > result
         echo odd > $(printf 'x\\377'); ln -s /etc/passwd link; ln -s /etc folder; mkfifo pipe",
    );
    let artifacts = &world.json("task artifact list last")["artifacts"];
    assert_eq!(
        column(artifacts, "id"),
        ["result", "a/b/c.md", "blob", "empty", "./result", "./x\\xff"]
    );
    let part = |id: &str| {
        world.json(&format!("task artifact show last {id}"))["artifact"]["parts"][0].take()
    };
    assert_eq!(
        [&part("a/b/c.md")["text"], &part("a/b/c.md")["media_type"]],
        ["text\n", "text/markdown"]
    );
    assert_eq!(part("blob")["raw"], "AP8=");
    assert_eq!(part("result")["data"], json!({"n": 1}));
    world.errand("task get last").prints("\"pipe\" is not a regular file");
    world.errand("task artifact show last link").fails(64, "no artifact");
}

#[test]
fn export_writes_every_artifact_with_no_hidden_or_executable_file() {
    let world = with_outputs("mkdir d; echo one > d/run.sh; chmod +x d/run.sh; echo two > .bashrc");
    let files = &world.json("task artifact export last --output-dir out/new")["files"];
    assert_eq!(files, &json!(["out/new/result.json", "out/new/_bashrc", "out/new/d/run.sh"]));
    assert_eq!(tree(&world.project.join("out/new")), ["_bashrc", "d/run.sh", "result.json"]);
    assert_eq!(
        [world.read("out/new/d/run.sh"), world.read("out/new/result.json")],
        ["one\n", "{\n  \"n\": 1\n}\n"]
    );
    assert_eq!(
        world.project.join("out/new/d/run.sh").metadata().unwrap().permissions().mode() & 0o111,
        0
    );
    world.errand("task artifact export last --output-dir out --format nope").fails(64, "files");
    world
        .errand("task artifact export last --output-dir out --option a=b")
        .fails(64, "not one of its fields");
}

#[test]
fn nothing_is_replaced_without_force() {
    let world = with_outputs("mkdir d; echo new > d/a; echo new > z");
    world.write("out/z", "old");
    world.errand("task artifact export last --output-dir out").fails(64, "--force");
    world.errand("task artifact save last z --output out/z").fails(64, "--force");
    assert_eq!(
        (tree(&world.project.join("out")), world.read("out/z")),
        (vec!["z".into()], "old".into())
    );
    world.errand("task artifact export last --output-dir out --force").ok();
    assert_eq!(world.read("out/z"), "new\n");
    world.errand("task artifact save last result --output out/z --force").ok();
    assert_has(&world.read("out/z"), "\"n\": 1");
}

#[test]
fn a_forced_export_follows_no_link_and_is_undone_if_it_fails() {
    let world = with_outputs("mkdir d; echo new > a; echo new > d/b");
    world.write("out/a", "old");
    let elsewhere = world.outside("elsewhere");
    fs::create_dir(&elsewhere).unwrap();
    symlink(&elsewhere, world.project.join("out/d")).unwrap();
    world.errand("task artifact export last --output-dir out --force").fails(64, "behind a link");
    assert_eq!(
        (tree(&world.project.join("out")), world.read("out/a")),
        (vec!["a".into(), "d".into()], "old".into())
    );

    fs::remove_file(world.project.join("out/d")).unwrap();
    symlink(elsewhere.join("target"), world.project.join("out/result.json")).unwrap();
    world.errand("task artifact export last --output-dir out --force").ok();
    assert_eq!(tree(&elsewhere), [""; 0]);
}

#[test]
fn large_files_come_back_whole() {
    let world = with_outputs("seq 100000 > medium; seq 4000000 > large; ln large twin");
    world.errand("task artifact export last --output-dir out").ok();
    world.errand("task artifact save last large --output out/saved").ok();
    let numbers = |count: u32| (1..=count).map(|n| format!("{n}\n")).collect::<String>();
    assert!(world.read("out/medium") == numbers(100_000));
    let large = numbers(4_000_000);
    assert!(
        ["large", "twin", "saved"].iter().all(|name| world.read(&format!("out/{name}")) == large)
    );
    assert_eq!(
        world.json("task artifact show last large")["artifact"]["parts"][0].get("raw"),
        None
    );
}
