//! Payloads, and their fields as flags.

use serde_json::json;

use crate::support::*;

#[test]
fn fields_are_typed_flags_with_defaults() {
    let world = World::with_unruly();
    let payload =
        |flags: &str| world.json(&format!("run typed --dry-run {flags}"))["payload"].take();
    let given = payload("--count 3 --loud words --tags a --tags 7 --set timeout=9 --timeout 5s");
    let expected = json!({
        "count": 3,
        "loud": true,
        "tags": ["a", "7"],
        "timeout": "9",
        "mode": "fast",
        "act": "payload",
        "notes": "",
    });
    assert_eq!(given, expected);

    world.write("payload.json", "\u{feff}{\r\n\"count\": 1, \"mode\": \"slow\"}\r\n");
    let merged = payload("--payload @payload.json --count=2 --loud=false");
    assert_eq!(
        [&merged["count"], &merged["mode"], &merged["loud"]],
        [&json!(2), &json!("slow"), &json!(false)]
    );
    world.errand("run --agent echo typed --count 1").ok();
}

#[test]
fn a_bad_payload_starts_nothing() {
    let world = World::with_unruly();
    for (flags, code, cause) in [
        ("", 64, "\"count\" is a required property"),
        ("--count many", 64, "count: \"many\" is not of type \"integer\""),
        ("--count -1", 64, "minimum"),
        ("--count 1 --mode other", 64, "mode:"),
        ("--count 1 --set colour=red", 64, "\"colour\" is not one of its fields"),
        ("--cuont 1", 2, "--count"),
        ("--payload [1]", 64, "JSON object"),
        ("--payload {", 64, "not JSON"),
        ("--payload @missing", 64, "missing"),
        ("--count 1 --notes missing", 64, "missing"),
    ] {
        world.errand(&format!("run typed --agent echo {flags}")).fails(code, cause);
    }
    world.errand("run nothing --agent echo --flag x").fails(64, "no definition");
    world.errand("run ask --agent echo").fails(64, "no text");
    world.assert_nothing_launched();
}

#[test]
fn help_comes_from_the_manifest() {
    let world = World::with_unruly();
    world
        .errand("run typed --help")
        .ok()
        .prints("How many [required]")
        .prints("--set timeout=VALUE");
    world
        .errand("run review -h")
        .ok()
        .prints("--base <GIT-REF>")
        .prints("Authority: research")
        .prints("Done when");
    world.errand("run --help").ok().prints("[DEFINITION]");
    assert!(column(&world.json("run")["definitions"], "id").contains(&"typed".into()));
}

#[test]
fn a_file_that_the_user_names_reaches_the_builder() {
    let world = World::with_unruly();
    std::fs::write(world.outside("notes.txt"), "from outside").unwrap();
    world.write(".env", "SECRET=1");
    world
        .errand("run typed --count 1 --act file --notes ../notes.txt --dry-run")
        .ok()
        .prints("from outside");
    world.errand("run typed --count 1 --act file --notes .env --dry-run").fails(77, "secrets");
    world.errand("run typed --count 1 --act file --dry-run").fails(64, "named no file");
}
