//! Work and output that hold one of the user's credentials.

use crate::support::*;

const TOKEN: &str = "ghp_0123456789abcdefghij";

/// The agent finds the token in a file that git ignores.
fn world() -> World {
    let mut world = World::with_user();
    world.user_commits(&format!("echo local > .gitignore; echo {TOKEN} > local"));
    world.env.push(("GITHUB_TOKEN".into(), TOKEN.into()));
    world
}

#[test]
fn work_with_a_credential_is_neither_delivered_nor_shown_with_it() {
    for (script, authority) in [
        ("cp local b", "edit"),
        ("printf '\\0' | cat - local > b", "branch"),
        ("touch $(cat local)", "commit"),
        (
            "cp local b; git add b; git commit -qm Add; echo clean > b; git commit -qam Clean",
            "commit",
        ),
        ("touch b; git add b; git commit -qF local", "commit"),
    ] {
        let world = world();
        world
            .implement(script, &format!("--authority {authority}"))
            .fails(83, "hold one of your credentials");
        for apply in ["task apply last", "task apply last --worktree"] {
            world.errand(apply).fails(77, "hold one of your credentials");
        }
        assert_lacks(&world.errand("task diff last").ok().stdout, TOKEN);
        assert_eq!(world.sh("git status --porcelain; git branch --list 'errand/*'"), "");
    }
}

#[test]
fn a_reply_can_have_it_taken_out() {
    let world = world();
    world.implement("cp local b", "").exits(83);
    world.errand("task diff last").ok().prints("+[redacted]");
    let outcome = world
        .bot("grep credentials.*Take && echo clean > b; errand report done ok")
        .errand("task reply last Remove --json");
    assert_eq!(world.delivered(outcome, "b"), "clean");
}

#[test]
fn the_diff_of_a_running_task_is_without_it() {
    let world = world();
    world.bot(&format!("cp local b; errand report note copied; {HANG}"));
    let task = world.start("run implement x --agent bot");
    world.await_event(&task, "run.progress");
    world.errand("task diff last").ok().prints("+[redacted]");
}

#[test]
fn what_the_user_has_committed_or_any_project_might_say_is_no_secret() {
    let mut world = world();
    world.env.extend(
        [("DB_PASSWORD", "postgres"), ("SSH_KEY", "/home/user/.ssh/id_ed25519")]
            .map(|(name, value)| (name.into(), value.into())),
    );
    world.user_commits("cp local fixture");
    let script =
        "cp fixture b; echo postgres /home/user/.ssh/id_ed25519 | tee $ERRAND_OUTPUT/o >> b";
    assert_eq!(world.delivered_paths(world.implement(script, "")), "b");
    assert_has(&world.errand("task diff last").stdout, TOKEN);
    world.errand("task artifact export last --output-dir out").ok();
    assert_has(&world.read("out/o"), "postgres");
}

#[test]
fn it_is_taken_out_of_every_output_file() {
    let world = world();
    let script =
        "cd $ERRAND_OUTPUT; (head -c 2097140 /dev/zero; cat $OLDPWD/local) > large; ln large linked
        cp $OLDPWD/local small; touch $(cat small)";
    world.implement(script, "").ok().prints("one of your credentials was taken out");
    world.errand("task artifact export last --output-dir out").ok();
    assert_lacks(&world.sh("ls out"), TOKEN);
    assert_eq!(
        world.sh("cd out; cat large linked small | tr -d '\\0'"),
        "[redacted]\n[redacted]\n[redacted]"
    );
}

#[test]
fn a_recovery_that_does_not_know_the_credential_still_holds_the_work() {
    let mut world = world();
    world.implement("cp local b", "").exits(83);
    world.bot(&format!("errand report note again; {HANG}"));
    let task = world.start("task reply last More");
    world.await_event(&task, "run.progress");
    world.env.clear();
    kill(world.processes_with("supervise")[0], rustix::process::Signal::KILL);
    world.errand("task wait last").exits(80);
    world.errand("task apply last").fails(77, "hold one of your credentials");
    assert_lacks(&world.errand("task diff last").stdout, TOKEN);
}

#[test]
fn it_is_taken_out_of_a_result_and_a_plain_word_is_not() {
    let mut world = world();
    world.env.push(("DB_PASSWORD".into(), "postgres".into()));
    let done = r#"errand report done "postgres $(cat local)" --result "{\"token\": [\"postgres $(cat local)\"]}""#;
    let data = world.ask(done).ok().data();
    assert_eq!([&data["task"]["summary"], &data["result"]["token"][0]], ["postgres [redacted]"; 2]);
}
