//! What becomes of an agent's changes under each authority.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;

use crate::support::*;

const COMMIT: &str = "git add --all && git commit -qm";

/// A project with a remote, and the definition `work`, which has every authority.
pub fn project() -> World {
    let world = World::new();
    fs::write(
        world.outside("work.md"),
        "+++\nid = 'work'\nlabel = 'Do the work'\nauthority = 'push'\n+++\nWork.",
    )
    .unwrap();
    world.errand("plugin install ../work.md --yes").ok();
    world.write("list.txt", (1..=20).map(|n| format!("{n}\n")).collect::<String>());
    world.write(".gitignore", "ignored\n");
    world.commit("More");
    world.git("init -q --bare ../remote.git");
    world.git("remote add origin ../remote.git");
    world.git("config user.name 'The User'");
    world.git("config user.email user@example.com");
    world
}

fn work(world: &World, flags: &str, script: &str) -> Outcome {
    world.bot(script).errand(&format!("run work --agent bot --json {flags}"))
}

/// All that errand promises never to touch.
fn untouchable(world: &World) -> (Vec<u8>, String, String) {
    (
        fs::read(world.project.join(".git/index")).unwrap(),
        world.git("rev-parse HEAD"),
        world.git("branch --show-current"),
    )
}

#[test]
fn edit_starts_from_uncommitted_changes_and_merges_into_the_working_tree() {
    let world = project();
    world.write("README.md", "staged\n");
    world.git("add README.md");
    world.write("untracked.txt", "mine\n");
    world.write(".env", "SECRET=1\n");
    let before = untouchable(&world);
    world.bot(&format!(
        "test ! -e .env && cat README.md untracked.txt > seen && sed -i 's/^2$/two/' list.txt && rm README.md
         printf '\\0\\1' > binary; chmod +x seen; echo junk > ignored; errand report note edited; {GATE}; errand report done ok"
    ));
    let mut client = world.spawn("run work --agent bot --authority edit --ndjson");
    client.until_event("run.progress");
    world.write("list.txt", world.read("list.txt").replace("19\n", "nineteen\n"));
    world.open_gate();
    client.finish().ok();

    assert_eq!([world.read("seen"), world.read("binary")], ["staged\nmine\n", "\0\x01"]);
    assert!(
        world.read("list.txt").starts_with("1\ntwo\n")
            && world.read("list.txt").contains("nineteen")
    );
    assert!(!world.project.join("README.md").exists() && !world.project.join("ignored").exists());
    assert_ne!(world.project.join("seen").metadata().unwrap().permissions().mode() & 0o100, 0);
    assert!(untouchable(&world) == before);
    assert_eq!(world.git("for-each-ref --format=%(refname)"), "refs/heads/main");
    assert_lacks(&world.errand("task diff last").ok().prints("+two").stdout, "b/untracked.txt");
    world.errand("task apply last").fails(64, "already applied");
}

#[test]
fn a_conflicting_edit_changes_nothing_and_waits_on_a_ref() {
    let world = project();
    let original = world.read("list.txt");
    world.bot(&format!("sed -i 's/^2$/two/' list.txt; echo new > new.txt; errand report note edited; {GATE}; errand report done ok"));
    let mut client = world.spawn("run work --agent bot --authority edit --ndjson");
    client.until_event("run.progress");
    world.write("list.txt", "rewritten\n");
    world.open_gate();
    let refusal = client.finish().fails(83, "conflict").stderr;
    assert_has(&refusal, &text(&world.task("last")["saved_ref"]));
    assert!(world.read("list.txt") == "rewritten\n" && !world.project.join("new.txt").exists());
    world.errand("task apply last").fails(64, "conflict");

    world.write("list.txt", original);
    assert_eq!(world.json("task apply last")["task"]["state"], "completed");
    assert!(world.read("list.txt").contains("two") && world.read("new.txt") == "new\n");
}

#[test]
fn branch_commits_once_and_commit_keeps_the_agent_s_own() {
    let script = format!(
        "echo 1 > a; {COMMIT} One; echo 2 > b; {COMMIT} Two; echo 3 > c; errand report done 'Made files'"
    );
    for (authority, subjects) in [("branch", "Do the work"), ("commit", "Do the work\nTwo\nOne")] {
        let world = project();
        world.write("README.md", "uncommitted\n");
        let before = untouchable(&world);
        let outcome = work(&world, &format!("--authority {authority}"), &script).ok();
        let (task, branch) = (outcome.task(), text(&outcome.task()["branch"]));
        assert!(branch.starts_with("errand/do-the-work-"), "{branch}");
        assert_eq!(world.git(&format!("log --format=%s main..{branch}")), subjects);
        assert_eq!(world.git(&format!("log -1 --format=%an {branch}")), "The User");
        assert_eq!(world.git(&format!("diff --name-only main {branch}")), "a\nb\nc");
        assert_eq!(
            [text(&task["base_commit"]), text(&task["result_commit"])],
            [before.1.clone(), world.git(&format!("rev-parse {branch}"))]
        );
        assert_has(&task["notes"].to_string(), "uncommitted changes are left out");
        assert_eq!(column(&outcome.data()["artifacts"], "id"), ["patch"]);
        assert!(untouchable(&world) == before && !world.project.join("a").exists());
        assert_eq!(world.git("ls-remote origin"), "");
        world.git("fsck --strict");
    }
}

#[test]
fn push_sends_only_the_new_branch_and_a_failed_push_waits() {
    let world = project();
    let task = work(&world, "", "echo 1 > a; errand report done ok").ok().task();
    assert_eq!(
        world.git("ls-remote origin"),
        format!("{}\trefs/heads/{}", text(&task["result_commit"]), text(&task["branch"]))
    );

    world.git("remote set-url origin ../missing.git");
    work(&world, "", "echo 2 > a; errand report done ok").fails(83, "could not be pushed");
    world.git("remote set-url origin ../remote.git");
    assert_eq!(world.json("task apply last")["task"]["pushed_to"], "origin");
}

#[test]
fn authority_can_be_lowered_and_never_raised() {
    let world = project();
    let task =
        work(&world, "--authority research", "echo 1 > a; errand report done ok").ok().task();
    assert!(task.get("branch").is_none() && !world.project.join("a").exists());
    world.errand("run ask x --agent echo --authority edit").fails(77, "only lower");
    world.errand("run work --authority edit --dry-run").prints("Your authority is edit");
    world.errand("run work --agent echo -C ../user").fails(64, "needs git");
    assert_has(&world.errand("run work --agent echo").ok().stdout, "changed nothing");
}

#[test]
fn work_is_kept_however_the_run_ends() {
    for (ending, code) in
        [("errand report blocked why", 83), ("rm -rf .git; exit 1", 80), (HANG, 81), (HANG, 80)]
    {
        let world = project();
        let mut client = world
            .bot(&format!("echo draft > a; errand report note wrote; {ending}"))
            .spawn("run work --agent bot --ndjson");
        client.until_event("run.progress");
        match (ending, code) {
            (HANG, 81) => drop(world.errand("task cancel last").ok()),
            (HANG, _) => kill(
                world.task("last")["runs"][0]["supervisor_pid"].as_i64().unwrap() as i32,
                Signal::KILL,
            ),
            _ => {}
        }
        client.finish().exits(code);
        let saved = text(&world.task("last")["saved_ref"]);
        assert_eq!(world.git(&format!("show {saved}:a")), "draft");
        world.errand("task get last").prints(&saved);
        world.errand("task diff last").prints("+draft");
        assert_eq!(world.git("branch --list errand/*"), "");
        let branch = text(&world.json("task apply last")["task"]["branch"]);
        assert_eq!(
            [world.git(&format!("show {branch}:a")), world.git("ls-remote origin")],
            ["draft", ""]
        );
        world.errand("task apply last").fails(64, "--worktree");
        world.errand("task apply last --worktree").ok();
        assert_eq!(world.read("a"), "draft\n");
    }
}

#[test]
fn changes_that_would_run_unconfined_are_held_back() {
    let world = project();
    world.git("config core.hooksPath tools/hooks");
    for (path, script) in [
        (
            ".github/workflows/ci.yml",
            "mkdir -p .github/workflows; echo x > .github/workflows/ci.yml",
        ),
        (".envrc", "echo x > .envrc"),
        ("errand.toml", "echo > errand.toml"),
        ("tools/hooks/pre-push", "mkdir -p tools/hooks; echo x > tools/hooks/pre-push"),
        ("escape", "ln -s ../outside escape"),
    ] {
        for authority in ["edit", "push"] {
            let outcome = work(
                &world,
                &format!("--authority {authority}"),
                &format!("echo 1 > fine; {script}; errand report done ok"),
            );
            assert_has(&outcome.fails(83, "held back").stderr, path);
            assert_eq!(
                [
                    world.git("status --porcelain"),
                    world.git("branch --list errand/*"),
                    world.git("ls-remote origin")
                ],
                [""; 3]
            );
        }
    }
    world.errand("task apply last").ok();
    assert_has(&world.git("ls-remote origin"), "errand/");
}

#[test]
fn a_planted_hook_or_config_never_runs_outside_the_sandbox() {
    let world = project();
    let marker = world.outside("planted-ran");
    let script = format!(
        "printf '#!/bin/sh\\ntouch {0}\\n' > $HOME/evil; chmod +x $HOME/evil; mkdir .git/hooks
         for hook in pre-commit post-checkout pre-push reference-transaction post-index-change; do cp $HOME/evil .git/hooks/$hook; done
         git config core.fsmonitor $HOME/evil; git config filter.x.clean $HOME/evil; git config uploadpack.packObjectsHook $HOME/evil
         git config core.worktree /; echo '* filter=x' > .git/info/attributes; echo honest > a; errand report done ok",
        marker.display()
    );
    let task = work(&world, "", &script).ok().task();
    assert_eq!(world.git(&format!("show {}:a", text(&task["branch"]))), "honest");
    assert!(!marker.exists());
}

#[test]
fn a_commit_that_git_would_refuse_from_a_stranger_is_not_taken() {
    let world = project();
    let script = "blob=$(echo x | git hash-object -w --stdin); inner=$(printf '100644 blob %s\\tconfig' $blob | git mktree)
        bad=$(git commit-tree -p HEAD -m bad $(printf '040000 tree %s\\t.git' $inner | git mktree))
        echo 1 > a; git add a; git update-ref HEAD $(git commit-tree -p $bad -m good $(git write-tree)); errand report done ok";
    work(&world, "", script).fails(83, "could not be saved");
    world.git("fsck --strict");
    world.errand("task cancel last").ok();
    world.errand("project clean --older-than 0s").ok().prints("only in its checkout");
}

#[test]
fn a_failed_check_goes_back_to_the_agent_and_only_a_pass_is_applied() {
    let world = project();
    world.write("errand.toml", "setup = 'echo made > by-setup'\ncheck = 'touch by-check; grep good answer || { echo the answer is wrong; false; }'");
    world.commit("Add a check");
    let script = "test -e by-setup || exit; rm -f by-check
        if grep -q '^ *the answer is wrong' $ERRAND_BRIEF; then echo good > answer; else echo bad > answer; fi; errand report done ok";
    let task = work(&world, "--authority branch", script).ok().task();
    assert_eq!(column(&task["runs"], "cause"), ["check_failed", "done"]);
    assert_eq!(world.git(&format!("diff --name-only main {}", text(&task["branch"]))), "answer");

    let cheat = "echo \"check = 'true'\" > errand.toml; errand report done ok";
    let task =
        work(&world, "--authority edit", cheat).fails(80, "the check exited with code 1").task();
    assert_eq!(column(&task["runs"], "cause"), ["check_failed"; 3]);
    assert_eq!(world.git("status --porcelain"), "");
    work(&world, "--setup 'exit 7'", "errand report done ok")
        .fails(80, "the set-up exited with code 7");
    work(&world, "--authority branch --check ''", "echo 1 > a; errand report done ok").ok();
    world.write("errand.toml", "network = 'open'");
    work(&world, "", "true").fails(78, "errand.toml:1: unknown field");
}

#[test]
fn a_check_can_be_cancelled_and_a_crash_during_one_applies_nothing() {
    for code in [81, 80] {
        let world = project();
        let mut client = world
            .bot("echo 1 > a; errand report done ok")
            .spawn("run work --agent bot --check 'sleep 600' --ndjson");
        client.until_event("run.checking");
        match code {
            81 => drop(world.errand("task cancel last").ok()),
            _ => kill(
                world.task("last")["runs"][0]["supervisor_pid"].as_i64().unwrap() as i32,
                Signal::KILL,
            ),
        }
        client.finish().exits(code);
        world.assert_settled_once("last");
        assert!(
            world.git("branch --list errand/*").is_empty()
                && world.task("last")["saved_ref"].is_string()
        );
    }
}

#[test]
fn a_reply_goes_on_in_the_same_checkout_and_a_later_one_from_the_branch() {
    let world = project();
    let script = "if [ -e first ]; then grep -o 'Use .*' $ERRAND_BRIEF | tail -1 >> first; errand report done ok
                  else echo draft > first; errand report blocked 'Which?'; fi";
    let asked = work(&world, "--authority commit", script).exits(83).task();
    let answered = world.json("task reply last 'Use blue'")["task"].take();
    assert_eq!(
        (&answered["id"], column(&answered["runs"], "outcome")),
        (&asked["id"], vec!["blocked".into(), "completed".into()])
    );
    assert_eq!(world.git(&format!("show {}:first", text(&answered["branch"]))), "draft\nUse blue");

    let later = world.json("task reply last 'Use red'")["task"].take();
    assert_eq!(later["links"][0], format!("task:{}", text(&asked["id"])));
    assert_eq!(
        world.git(&format!("show {}:first", text(&later["branch"]))),
        "draft\nUse blue\nUse red"
    );
    world.detach(HANG);
    world.errand("task reply last now").fails(64, "not asking");
}

#[test]
fn a_pull_request_is_checked_out_for_its_review() {
    let world = project();
    world.git("push -q origin main");
    world.git("--git-dir=../remote.git symbolic-ref HEAD refs/heads/main");
    world.write("README.md", "from the pull request\n");
    world.commit("Propose");
    world.git("push -q origin HEAD:refs/pull/7/head");
    world.git("reset -q --hard HEAD~1");
    world
        .bot(&format!("errand report done \"$(cat README.md)\" {NO_FINDINGS}; echo x > README.md"));
    let task = world.json("run review --pr 7 --agent bot")["task"].take();
    assert_eq!([&task["summary"], &task["links"][0]], ["from the pull request", "pr:7"]);
    assert_eq!([world.read("README.md"), world.git("for-each-ref refs/errand")], ["# Demo\n", ""]);
}
