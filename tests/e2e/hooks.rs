//! The user's `on_settled` command.

use std::fs;

use serde_json::Value;

use crate::support::*;

#[test]
fn it_gets_the_task() {
    let world = World::new();
    world.config("on_settled = 'cat > $GATES/draft; mv $GATES/draft $GATES/told'");
    let task = world.ask("errand report blocked '$(not run)'").exits(83).task();
    let told = world.outside("gates/told");
    until("the command has run", || told.exists());
    assert_eq!(serde_json::from_slice::<Value>(&fs::read(told).unwrap()).unwrap(), task);
}

#[test]
fn it_is_in_no_process_s_arguments() {
    let world = World::new();
    let token = format!("token-{}", fastrand::u64(..));
    world.config(&format!(
        "max_parallel = 1\non_settled = ': {token}; touch $GATES/told; sleep 600'"
    ));
    world.errand("run ask x --agent echo").ok();
    until("the command runs", || world.outside("gates/told").exists());
    world.detach(HANG);
    world.detach(HANG);
    assert_eq!(world.waiters().len(), 1);
    let is_shown = |process: fs::DirEntry| {
        let arguments = fs::read(process.path().join("cmdline")).unwrap_or_default();
        String::from_utf8_lossy(&arguments).contains(&token)
    };
    assert!(!fs::read_dir("/proc").unwrap().flatten().any(is_shown));
}

#[test]
fn its_failure_is_noted_on_the_task() {
    let world = World::new();
    world.config("on_settled = 'echo no route >&2; exit 3'");
    let run = text(&world.json("run ask x --agent echo")["task"]["runs"][0]["id"]);
    until("it is journalled", || world.event_types("last").contains(&"task.hook_failed".into()));
    world.errand("task get last").ok().prints("on_settled failed with exit status: 3");
    let output = fs::read_to_string(world.stored(&format!("runs/{run}/on_settled.log")));
    assert_eq!(output.unwrap(), "no route\n");
}

#[test]
fn a_skipped_task_s_command_has_its_own_submitter_s_environment() {
    let mut world = World::new();
    world.config("on_settled = 'touch $GATES/told-$WHO'");
    let first = world.detach(&format!("{GATE}; exit 1"));
    for who in ["a", "b"] {
        world.env = vec![("WHO".into(), who.into())];
        world.start(&format!("run ask x --agent echo --after {first}"));
    }
    world.open_gate();
    for who in ["a", "b"] {
        until("each has been told", || world.outside(&format!("gates/told-{who}")).exists());
    }
}
