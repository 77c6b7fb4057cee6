//! The envelope, exit codes, config and profiles.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::json;

use crate::support::*;

#[test]
fn answers_and_errors_have_the_envelope() {
    let world = World::new();
    let answer = world.errand("task list --json").ok().document();
    assert_eq!(
        answer,
        json!({"schema": 1, "ok": true, "kind": "task_list", "data": {"tasks": [], "more": false}})
    );

    for (words, code, exit) in
        [("task get nope", "not_found", 64), ("task lsit", "usage", 2), ("task", "usage", 2)]
    {
        let outcome = world.errand(&format!("{words} --json")).exits(exit);
        assert_eq!(outcome.stdout, "");
        assert!(
            outcome.stderr.starts_with(r#"{"schema":1,"ok":false,"kind":"error","data":{"code""#)
        );
        assert_eq!(
            [&outcome.error()["code"], &outcome.error()["exit_code"]],
            [&json!(code), &json!(exit)]
        );
    }
    world.errand("task wait last --timeout soon").fails(2, "not a duration");
    world.errand("task list --state done").fails(2, "input-required");
    world.errand("--version").ok().prints("errand 0.");
    world.errand("completion bash").ok().prints("artifact");
}

#[test]
fn a_closed_pipe_is_no_error() {
    let world = World::new();
    world.ask("seq 100000; errand report done ok").ok();
    for args in [["task", "logs", "last"], ["task", "get", "last"]] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        assert_eq!(Running::writing_to(&mut world.command(&args), writer).finish().ok().stderr, "");
    }
}

#[test]
fn a_bad_config_names_its_line_and_quotes_no_value() {
    for (config, cause) in [
        ("\n\ndefault_agnet = 'sk-secret'", "config.toml:3: unknown field `default_agnet`"),
        ("[agents.a]\ncommand = []", "no command"),
        ("[limits]\nbrief_time = 'soon'", "not a duration"),
        ("not toml", "config.toml:1"),
    ] {
        let world = World::new();
        world.config(config);
        assert_lacks(&world.errand("task list").fails(78, cause).stderr, "sk-secret");
    }
}

#[test]
fn a_config_saved_on_windows_works() {
    let source = "\u{feff}\r\ndefault_agent = \"echo\"\r\n\r\n";
    for bytes in
        [source.as_bytes().to_vec(), source.encode_utf16().flat_map(u16::to_le_bytes).collect()]
    {
        let world = World::new();
        fs::write(world.home.join("config.toml"), bytes).unwrap();
        assert_eq!(world.bot("true").json("run ask x")["task"]["agent"], "echo");
    }
}

#[test]
fn profiles_have_separate_stores() {
    let mut world = World::new();
    world.errand("run ask x --agent echo --profile work").ok();
    world.errand("task get last").fails(64, "no task yet");
    world.errand("task list --profile ../x").fails(2, "profile name");
    world.env.push(("ERRAND_PROFILE".into(), "work".into()));
    world.errand("task get last").ok();
}

#[test]
fn state_is_private_and_in_the_usual_place() {
    let world = World::new();
    let mut command = world.command(&["run", "ask", "x", "--agent", "echo"]);
    Outcome::of(command.env_remove("ERRAND_HOME")).ok();
    for root in
        [".local/share/errand", ".cache/errand"].map(|root| world.outside("user").join(root))
    {
        for path in tree(&root).iter().map(|path| root.join(path)) {
            // In a checkout's private folder, the project's files keep their own modes.
            let checkouts = root.join("profiles/default/checkouts");
            let is_in_a_checkout = |path: &&Path| {
                path.strip_prefix(&checkouts).is_ok_and(|below| below.iter().count() > 1)
            };
            let own = path.ancestors().skip_while(is_in_a_checkout);
            for path in own.take_while(|path| path.starts_with(&root)) {
                let mode = path.metadata().unwrap().permissions().mode() & 0o777;
                assert_eq!(mode, if path.is_dir() { 0o700 } else { 0o600 }, "{path:?}");
            }
        }
    }
}

#[test]
fn state_inside_the_project_is_refused() {
    let mut world = World::new();
    std::os::unix::fs::symlink(&world.project, world.outside("link")).unwrap();
    world.env.push(("ERRAND_HOME".into(), world.outside("link/state").to_str().unwrap().into()));
    world.errand("run ask x --agent echo").fails(78, "inside the project");
}

#[test]
fn a_newer_store_is_refused_untouched() {
    let world = World::new();
    world.errand("run ask x --agent echo").ok();
    world.database().pragma_update(None, "user_version", 99).unwrap();
    let bytes = || fs::read(world.home.join("profiles/default/errand.db")).unwrap();
    let before = bytes();
    world.errand("task list").fails(74, "upgrade errand");
    assert!(bytes() == before);
}

#[test]
fn many_first_runs_at_once_share_one_store() {
    let world = World::new();
    let mut clients: Vec<_> = (0..12).map(|_| world.spawn("run ask x --agent echo")).collect();
    clients.iter_mut().for_each(|client| drop(client.finish().ok()));
    assert_eq!(column(&world.json("task list")["tasks"], "state"), ["completed"; 12]);
}

#[test]
fn the_manual_has_a_page_for_each_command() {
    let world = World::new();
    world.errand("man pages").ok();
    assert_has(&world.read("pages/errand.1"), ".TH errand 1");
    assert_has(&world.read("pages/errand-task-artifact-export.1"), "output\\-dir");
    assert_lacks(&tree(&world.project).join(" "), "internal");
}

#[test]
fn the_demos_pass() {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/run-smoke.sh");
    let world = World::new();
    let outcome = Outcome::of(world.program(script).env("ERRAND", ERRAND)).ok();
    assert_eq!(outcome.stdout.matches("passed: demo-").count(), 3);
}
