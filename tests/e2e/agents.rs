//! Adding, choosing and equipping agents.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::support::*;

/// A world whose `PATH` has git and a shell, and so no agent of the machine's.
fn bare_world() -> World {
    let mut world = World::new();
    let bin = world.outside("bin");
    fs::create_dir(&bin).unwrap();
    for tool in ["git", "sh"] {
        let found = Outcome::of(world.program("sh").args(["-c", &format!("command -v {tool}")]));
        symlink(found.stdout.trim(), bin.join(tool)).unwrap();
    }
    world.env.push(("PATH".into(), bin.to_str().unwrap().into()));
    world
}

#[test]
fn echo_is_never_chosen_silently() {
    let world = bare_world();
    world.errand("run ask x").fails(78, "npm install");
    world.assert_nothing_launched();
    world.errand("run ask x --dry-run").ok();
    world.errand("run ask x --agent echo").ok().prints("has no model");
    world.errand("run ask x --agent echo --model big").fails(2, "no model");
    world.errand("run ask x --agent claude").fails(80, "npm install");
    world.errand("run ask x --agent nobody").fails(64, "no agent named");
}

#[test]
fn the_default_is_the_config_s_and_then_the_first_installed() {
    let world = bare_world();
    world.run(&["agent", "add", "claude", "--", "sh", "-c", "errand report done mine"]).ok();
    let task = &world.json("run ask x")["task"];
    assert_eq!([&task["agent"], &task["summary"]], ["claude", "mine"]);

    let config = fs::read_to_string(world.home.join("config.toml")).unwrap();
    fs::write(world.home.join("config.toml"), format!("default_agent = 'echo'\n{config}")).unwrap();
    assert_eq!(world.json("run ask x")["task"]["agent"], "echo");
}

#[test]
fn adding_and_removing_keep_the_user_s_comments() {
    let world = World::new();
    world.config("# mine\n[limits] # also mine\nexport_files = 5");
    let before = fs::read_to_string(world.home.join("config.toml")).unwrap();
    world.errand("agent add one -- sh -c 'echo {{x}}'").ok();
    world.errand("agent add one -- true").fails(64, "--force");
    world.errand("agent add ../bad -- true").fails(64, "not a valid agent name");
    world.errand("agent add two --env KEY=value -- true").fails(64, "names of variables");
    assert!(column(&world.json("agent list")["agents"], "name").contains(&"one".into()));
    world.errand("run ask x --agent one").exits(80).prints("{{x}}");
    world.errand("agent remove one").ok();
    world.errand("agent remove one").fails(64, "no agent named");
    assert_eq!(fs::read_to_string(world.home.join("config.toml")).unwrap(), before);
}

#[test]
fn a_relative_program_means_the_one_that_was_added() {
    let world = World::new();
    let script = world.write("tools/bot", "#!/bin/sh\nerrand report done \"$ERRAND_MODEL\"\n");
    fs::set_permissions(&script, fs::Permissions::from_mode(0o755)).unwrap();
    Outcome::of(
        world
            .command(&["agent", "add", "bot", "--", "./bot"])
            .current_dir(script.parent().unwrap()),
    )
    .ok();
    assert_eq!(world.json("run ask x --agent bot --model small")["task"]["summary"], "small");
}

#[test]
fn only_named_secrets_reach_the_agent_and_none_is_stored() {
    let mut world = World::new();
    world.env.push(("MYBOT_KEY".into(), "sk-granted-123456".into()));
    world.env.push(("AWS_SECRET_ACCESS_KEY".into(), "not-for-agents".into()));
    let script = "env; errand report note \"using $MYBOT_KEY\"; \
                  errand report done \"${#MYBOT_KEY} $MYBOT_KEY\"";
    world.run(&["agent", "add", "bot", "--env", "MYBOT_KEY", "--", "sh", "-c", script]).ok();
    assert_eq!(world.json("run ask x --agent bot")["task"]["summary"], "17 [redacted]");
    let logs = world.errand("task logs last --raw").stdout;
    assert_has(&logs, "MYBOT_KEY=[redacted]");
    assert_lacks(&logs, "AWS_SECRET");
    for file in tree(&world.home.join("profiles")).iter().filter(|path| !path.ends_with('/')) {
        let bytes = fs::read(world.home.join("profiles").join(file)).unwrap();
        assert_lacks(&String::from_utf8_lossy(&bytes), "sk-granted");
    }
}
