//! What passed the check is what is delivered.

use crate::support::*;

#[test]
fn the_task_records_the_commit_that_passed() {
    let world = World::with_user();
    let check = "git diff --exit-code HEAD && echo litter > coverage && git rev-parse HEAD";
    let outcome = world.implement("echo two > a", &format!("--check '{check}'")).ok();
    let task = outcome.task();
    assert_eq!([&task["check"], &task["checked_commit"]], [&check.into(), &task["branch_commit"]]);
    world.errand("task logs last").prints(&text(&task["checked_commit"]));
    assert_eq!(world.delivered_paths(outcome), "a");
    assert!(
        world.implement("echo two > a", "--check false").exits(80).task()["checked_commit"]
            .is_null()
    );
}

#[test]
fn nothing_else_of_the_agent_s_is_in_the_check() {
    let world = World::with_user();
    world.user_commits(
        "printf 'big\\nsmall\\n' > .gitignore; large big; mkdir small; mkdir -p ~/.cache/pip",
    );
    let places = "big/x small/x $HOME/x /tmp/x $PIP_CACHE_DIR/x .git/x";
    let check = format!(
        "--check 'for place in {places}; do test ! -e $place || exit 1; done; test -e big/1'"
    );
    let outcome = world.implement(&format!("touch {places} b; rm big/1"), &check);
    assert_eq!(world.delivered_paths(outcome), "b");
}

#[test]
fn a_check_that_changes_a_tracked_file_has_not_passed() {
    let world = World::with_user();
    for change in ["sed -i s/bad/good/ a", "rm README.md", "chmod +x a"] {
        world
            .implement("echo bad > a", &format!("--check '{change}'"))
            .fails(80, "it changed tracked files");
    }
    world.user_commits("touch setup.sh");
    let cheats = "echo bad > a; echo 'echo good > a' > setup.sh";
    world
        .implement(cheats, "--setup 'sh setup.sh' --check 'grep good a'")
        .fails(80, "it or the set-up changed tracked files");
    let rewrites = "--setup 'echo locked > README.md' --check 'cp a b; mv b a'";
    assert_eq!(world.delivered(world.implement("echo two > a", rewrites), "a"), "two");
}

#[test]
fn a_check_that_lacks_only_an_ignored_file_says_so() {
    let world = World::with_user();
    world.user_commits("echo lib/ > .gitignore");
    let script = "mkdir -p lib; echo x > lib/u; echo two > a";
    world
        .implement(script, "--check 'test -e lib/u'")
        .fails(80, "passes only with files that git ignores");
    assert_lacks(&world.implement(script, "--check false").exits(80).stderr, "git ignores");
    let mends =
        format!("{script}; if grep -q 'git add -f' $ERRAND_BRIEF; then git add -f lib/u; fi");
    assert_eq!(
        world.delivered_paths(world.implement(&mends, "--check 'test -e lib/u'")),
        "a lib/u"
    );
}

const MAKE: &str =
    "printf 'out/a: a\\n\\tcp a out/a\\n' > Makefile; echo out > .gitignore; large out; make -s";

#[test]
fn the_user_s_build_is_used_only_for_sources_that_they_have_too() {
    let world = World::with_user();
    world.user_commits(MAKE);
    world.implement("make -q; touch b", "--check 'make -q'").ok();
    let rebuilds = ["echo broken > a", "touch a; make -s", ""];
    world.implement_around(rebuilds, "--check 'make && grep one out/a'").exits(80);
    // The user has built a change of their own, which the task does not have.
    world.sh("echo mine > a; make -s");
    world.implement("touch b", "--check 'make && grep one out/a'").ok();
}

#[test]
fn a_build_by_the_user_during_the_check_cannot_make_it_pass() {
    let world = World::with_user();
    world.user_commits(&format!("{MAKE}; echo 'if grep broken a; then echo waiting $(date +%N); until rm $1/go; do sleep 0.01; done; fi' > wait.sh"));
    let turns = world.outside("turns");
    std::fs::create_dir(&turns).unwrap();
    let turns = turns.to_str().unwrap();
    let script = "if grep -q 'You reported done' $ERRAND_BRIEF; then errand report blocked failed; else echo broken > a; errand report done ok; fi";
    world.run(&["agent", "add", "bot", "--writable", turns, "--", "sh", "-c", script]).ok();
    world.json(&format!(
        "run implement x --agent bot --detach --check 'sh wait.sh {turns}; make && grep one out/a'"
    ));
    let mut log = world.spawn("task logs last --follow");
    // Twice it passes on the user's build. Then it gets a copy, which they cannot disturb.
    for _ in 0..3 {
        log.until_line_that(|line| line.starts_with("waiting"));
        world.sh(&format!("touch a; make -sB; touch {turns}/go"));
    }
    let task = world.errand("task wait last --json").exits(83).task();
    assert_eq!(column(&task["runs"], "cause"), ["check_failed", "blocker"]);
}

#[test]
fn an_unfinished_merge_or_rebase_is_not_done() {
    let world = World::with_user();
    for operation in ["merge", "rebase", "cherry-pick"] {
        let conflict = format!("if ! git rev-parse x; then git switch -qc x; echo x > a; git commit -qam x; git switch -q main
            echo y > a; git commit -qam y; git {operation} x || true; fi");
        let task = world
            .implement(&conflict, "")
            .fails(80, &format!("in the middle of a {operation}"))
            .task();
        assert_eq!(column(&task["runs"], "cause"), ["unfinished"; 3]);
    }
    let mends = "if grep -q 'middle of a conflict' $ERRAND_BRIEF; then echo both > a; git add a; git stash drop
        else echo x > a; git stash; echo y > a; git commit -qam y; git stash pop || true; fi";
    assert_eq!(world.delivered(world.implement(mends, ""), "a"), "both");
}

#[test]
fn a_check_that_cannot_start_is_found_before_the_agent() {
    let world = World::with_user();
    for check in ["no-such-program", "cd . && ./a"] {
        let task = world
            .implement("touch b", &format!("--check '{check}' --retries 1"))
            .fails(80, "the check cannot run")
            .task();
        assert_eq!(column(&task["runs"], "cause"), ["check_cannot_start"]);
        assert!(task["saved_ref"].is_null());
    }
}

#[test]
fn fix_ci_runs_its_command_first_and_where_it_was_typed() {
    let mut world = World::with_user();
    world.user_commits("mkdir pkg; echo 'echo the-failure; echo x > litter; test -e fixed' > pkg/test.sh; echo FAILED > ci.log");
    world.bot("grep -q '^    the-failure' $ERRAND_BRIEF && touch pkg/fixed; errand report done ok");
    let task = world
        .errand("run fix-ci --command true --agent bot --json")
        .fails(80, "the command passes here")
        .task();
    assert_eq!(column(&task["runs"], "cause"), ["nothing_to_fix"]);
    world.errand("run fix-ci --command true --log ci.log --agent bot").ok();
    world
        .errand("run fix-ci --command no-such-program --log ci.log --agent bot")
        .fails(80, "not found");

    world.project = world.project.join("pkg");
    assert_eq!(
        world.delivered_paths(world.errand("run fix-ci --command 'sh test.sh' --agent bot --json")),
        "pkg/fixed"
    );
    world.user_commits("echo \"check = 'test -e pkg'\" > ../errand.toml");
    world.implement("touch b", "--setup 'test -e test.sh'").ok();
}

#[test]
fn an_installed_copy_of_the_project_is_named_with_its_cure() {
    let world = World::with_user();
    world.user_commits(r#"echo .venv > .gitignore; mkdir -p src/shop; echo 1 > src/shop/a.py
        info=.venv/lib/python3.12/site-packages/shop-1.dist-info; mkdir -p $info; touch .venv/pyvenv.cfg
        echo shop/a.py,, > $info/RECORD; echo "{\"url\": \"file://$PWD\", \"dir_info\": {}}" > $info/direct_url.json"#);
    let notes = world.implement("touch b", "--check true").ok().task()["notes"].to_string();
    assert_has(&notes, "installed copy of shop");
    world.implement("echo 2 > src/shop/a.py", "--check true").fails(83, "--no-deps -e .");
    world.implement("echo 2 > src/shop/a.py", "--check true --setup true").ok();
}

#[test]
fn the_trial_of_a_check_leaves_no_trace_for_the_agent() {
    let world = World::with_user();
    world.user_commits("echo deps > .gitignore; large deps");
    world
        .implement(
            "test -e deps/1; test ! -e litter; touch b",
            "--check 'rm -r deps; touch litter'",
        )
        .ok();
}

#[test]
fn under_edit_the_check_has_what_a_filter_would_drop() {
    let world = World::with_user();
    world.user_commits("git config filter.l.clean 'sed /#local/d'; echo 't.sh filter=l' > .gitattributes; echo true > t.sh");
    let script = "printf 'exit 1 #local\\n: changed\\n' > t.sh";
    world.implement(script, "--authority edit --check 'sh t.sh'").exits(80);
    assert_eq!(world.delivered(world.implement(script, "--check 'sh t.sh'"), "t.sh"), ": changed");
}

#[test]
fn a_pass_on_the_user_s_compiled_files_is_not_taken_on_trust() {
    let world = World::with_user();
    world.user_commits(
        "printf '*.so\\ndist\\n' > .gitignore; mkdir -p m core/src core/dist src dist
        touch package.json src/i.ts dist/i.js m/fast.c m/fast.so m/plain.py core/package.json core/src/i.ts core/dist/i.js",
    );
    for (source, output, code) in [
        ("m/fast.c", "m/fast.so", 83),
        ("m/other.c", "m/fast.so", 0),
        ("core/src/i.ts", "core/dist/i.js", 0),
        ("src/i.ts", "dist/i.js", 0),
    ] {
        let script = format!("echo broken > {source}");
        world.implement(&script, "--check true").exits(code).prints("did not build these again");
        let rebuilt = world.implement(&script, &format!("--check 'cp {source} {output}'")).ok();
        assert_lacks(&rebuilt.stdout, "did not build");
    }
    world.implement("echo x > m/plain.py", "--check true").ok();
}

#[test]
fn under_edit_a_filter_that_never_gives_the_same_bytes_fails_no_check() {
    let world = World::with_user();
    world.user_commits(
        "git config filter.s.clean 'echo salt$$; cat'; git config filter.s.smudge 'tail -n +2'
        echo 's filter=s' > .gitattributes; echo old > s; touch -d yesterday s",
    );
    world
        .implement("echo new > s", "--authority edit --check 'grep new s && git diff --quiet'")
        .ok();
    world.implement("echo newer > s", "--authority edit --check 'echo check > s'").exits(80);
    assert_eq!(world.sh("cat s"), "new");
}

#[test]
fn the_first_run_of_a_failing_command_leaves_set_up_s_changes() {
    let world = World::with_user();
    world.bot("errand report blocked \"$(cat a)\"");
    let flags = "--setup 'echo from-$((1+1)) > a' --command 'touch a; false'";
    world.errand(&format!("run fix-ci --agent bot {flags}")).exits(83).prints("from-2");
}
