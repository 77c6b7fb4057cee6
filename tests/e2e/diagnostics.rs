//! `-v`, `ERRAND_LOG`, the logs of background processes, and the causes of errors.

use std::fs;

use serde_json::json;

use crate::support::*;

fn log_of(world: &World, outcome: &Outcome) -> String {
    let run = text(&outcome.task()["runs"][0]["id"]);
    fs::read_to_string(world.stored(&format!("runs/{run}/errand.log"))).unwrap()
}

#[test]
fn a_command_is_quiet_and_its_supervisor_logs_its_phases() {
    let world = World::new();
    let outcome = world.errand("run ask x --agent echo --json").ok();
    assert_eq!(outcome.stderr, "");
    let log = log_of(&world, &outcome);
    assert_has(&log, "phase=\"settled\"");
    assert_lacks(&log, "DEBUG");
}

#[test]
fn verbose_logs_to_standard_error_and_reaches_the_supervisor() {
    let world = World::new();
    let outcome = world.errand("run ask x --agent echo --json -v").ok();
    assert_has(&outcome.stderr, "DEBUG errand::git");
    assert_has(&log_of(&world, &outcome), "DEBUG errand::git");
}

#[test]
fn the_variable_picks_modules_and_a_misspelt_one_is_refused() {
    let mut world = World::new();
    world.env = vec![("ERRAND_LOG".into(), "errand::store=info".into())];
    let logged = world.errand("run ask x --agent echo").ok().stderr;
    assert_has(&logged, "errand::store");
    assert_lacks(&logged, "errand::git");
    world.env = vec![("ERRAND_LOG".into(), "degub".into())];
    world.errand("task list").fails(78, "ERRAND_LOG cannot be \"degub\"");
}

#[test]
fn a_log_holds_no_credential_and_no_control_code() {
    let mut world = World::new();
    let secret = "dummy-secret-0123456789";
    world.env = vec![("SOME_API_KEY".into(), secret.into())];
    let logged =
        world.run(&["-vv", "run", "review", "--dry-run", "--base", &format!("{secret}\x1b[2J")]);
    let lines: String = logged.stderr.lines().filter(|line| line.contains("DEBUG")).collect();
    assert_has(&lines, "rev-parse");
    assert_lacks(&lines, secret);
    assert_lacks(&lines, "\x1b");
}

#[test]
fn an_error_lists_its_causes() {
    let error =
        World::new().errand("run note --note missing.md --dry-run --json").exits(64).error();
    assert_eq!(
        error["message"],
        "note: cannot read missing.md: No such file or directory (os error 2)"
    );
    assert_eq!(
        error["causes"],
        json!(["cannot read missing.md", "No such file or directory (os error 2)"])
    );
}
