//! A reply to a finished task.

use crate::support::*;

fn follow_up(world: &World, script: &str) -> Outcome {
    world.bot(&format!("set -e\n{script}\nerrand report done ok"));
    world.errand("task reply last More --json")
}

/// The files that `task diff last` names, in its order.
fn shown(world: &World) -> String {
    let patch = world.errand("task diff last").ok().stdout;
    let names: Vec<_> = patch.lines().filter_map(|line| line.strip_prefix("+++ b/")).collect();
    names.join(" ")
}

#[test]
fn it_goes_on_with_the_branch_and_its_diff_is_the_whole() {
    for authority in ["branch", "commit"] {
        let world = World::with_user();
        let first =
            world.implement("echo 1 > one", &format!("--authority {authority}")).ok().task();
        let second = follow_up(&world, "grep -q More $ERRAND_BRIEF; echo 2 >> one; echo 2 > two")
            .ok()
            .task();
        assert_eq!(second["branch"], first["branch"]);
        assert_eq!(shown(&world), "one two");
        assert_eq!(follow_up(&world, "true").ok().task()["branch"], first["branch"]);
        assert_eq!(shown(&world), "one two");
        follow_up(&world, "rm two; echo 3 > three").ok();
        assert_eq!(shown(&world), "one three");
        assert_eq!(world.json("task diff last")["base_commit"], first["base_commit"]);
        assert_eq!(world.git(&format!("rev-list --count main..{}", text(&first["branch"]))), "3");
        assert_eq!(world.git("branch --list errand/*").lines().count(), 1);
        world.errand("task apply last --worktree").ok();
        assert_eq!(world.sh("cat one three"), "1\n2\n3");
    }
}

#[test]
fn its_diff_is_the_whole_while_it_runs() {
    let world = World::with_user();
    world.implement("echo 1 > one", "").ok();
    world.bot(&format!("echo 2 > two; errand report note wrote; {HANG}"));
    let task = world.start("task reply last More");
    world.await_event(&task, "run.progress");
    assert_eq!(shown(&world), "one two");
}

#[test]
fn what_the_user_added_to_the_branch_stays_and_is_not_shown_as_the_task_s() {
    let world = World::with_user();
    let branch = text(&world.implement("echo 1 > one", "").ok().task()["branch"]);
    world.user_commits(&format!("git checkout -q {branch}; echo u > users"));
    world.git("checkout -q main");
    let second = follow_up(&world, "cat users > two");
    assert_eq!(second.task()["branch"], branch);
    assert_eq!(world.delivered_paths(second), "one two users");
    assert_eq!(shown(&world), "one two");
}

#[test]
fn a_branch_that_is_checked_out_is_left_alone() {
    let world = World::with_user();
    let first = world.implement("echo 1 > one", "").ok().task();
    world.git(&format!("checkout -q {}", text(&first["branch"])));
    let second = follow_up(&world, "echo 2 > two");
    assert_ne!(second.task()["branch"], first["branch"]);
    assert_eq!(world.git("rev-parse HEAD"), first["result_commit"]);
    assert_eq!(world.delivered_paths(second), "two");
}

#[test]
fn after_its_branch_was_merged_it_starts_from_head() {
    let world = World::with_user();
    let branch = text(&world.implement("echo 1 > one", "").ok().task()["branch"]);
    world.user_commits(&format!("git merge -q {branch}; git branch -qd {branch}; echo u > later"));
    assert_eq!(world.delivered_paths(follow_up(&world, "cat one later > two")), "two");
}

#[test]
fn a_pushed_branch_is_pushed_again() {
    let world = crate::authority::project();
    world.bot("echo 1 > one; errand report done ok").errand("run work --agent bot").ok();
    let second = follow_up(&world, "echo 2 > two").ok().task();
    let pushed = world.git("--git-dir=../remote.git for-each-ref --format=%(objectname)");
    assert_eq!(pushed, second["result_commit"]);
}

#[test]
fn an_edit_goes_on_in_the_working_tree() {
    let world = World::with_user();
    world.edit("echo 1 > one").ok();
    follow_up(&world, "echo 2 >> one").ok();
    assert_eq!(shown(&world), "one");
    world.write("mine", "m\n");
    follow_up(&world, "cat mine > two").ok();
    assert_eq!(shown(&world), "one two");
    assert_eq!(world.sh("cat one two"), "1\n2\nm");
}

#[test]
fn a_failed_task_s_work_is_delivered_with_the_follow_up_s() {
    let world = World::with_user();
    world.implement("echo 1 > one; exit 1", "").exits(80);
    follow_up(&world, "echo 2 > two; exit 1").exits(80);
    assert_eq!(world.delivered_paths(follow_up(&world, "echo 3 > three")), "one three two");
    assert_eq!(shown(&world), "one three two");
}

#[test]
fn after_its_branch_was_squashed_it_starts_from_head() {
    let world = World::with_user();
    let branch = text(&world.implement("echo 1 > one", "").ok().task()["branch"]);
    world.user_commits(&format!("git merge -q --squash {branch}; echo u > later"));
    world.git(&format!("branch -qD {branch}"));
    let second = follow_up(&world, "cat later >> one");
    assert_eq!(second.task()["start_commit"], world.git("rev-parse HEAD"));
    assert_eq!(world.delivered(second, "one"), "1\nu");
}

#[test]
fn it_says_when_its_branch_was_dropped() {
    let world = World::with_user();
    let first = world.implement("echo 1 > one", "").ok().task();
    world.git(&format!("branch -qD {}", text(&first["branch"])));
    let second = follow_up(&world, "test -e one").ok().task();
    assert_has(&second["notes"].to_string(), "starts from the commit that it had");

    world.sh("git reflog expire --expire=now --all; git gc -q --prune=now");
    let id = text(&first["id"]);
    world.errand(&format!("task apply {id} --worktree")).fails(64, "its patch is kept");
    world.bot("errand report done ok");
    let third = world.json(&format!("task reply {id} More"));
    assert_has(&third["task"]["notes"].to_string(), "may lack its changes");
}

#[test]
fn all_that_its_diff_shows_is_applied_and_reviewed() {
    let world = World::with_user();
    let branch = text(&world.implement("echo first-work > one", "").ok().task()["branch"]);
    world.user_commits(&format!("git checkout -q {branch}; echo u > users"));
    world.git("checkout -q main");
    let second = text(&follow_up(&world, "cat users > two").ok().task()["id"]);
    world.errand("run review --from last --agent echo --dry-run").ok().prints("+first-work");
    world.errand(&format!("task apply {second} --worktree")).ok();
    assert_eq!(world.sh("echo *; cat one two"), "README.md a one two\nfirst-work\nu");
}

#[test]
fn a_second_round_is_applied_on_top_of_the_first() {
    let world = World::with_user();
    world.implement("echo 1 > one; echo 1 > gone; echo 1 > discarded; echo 1 > a", "").ok();
    world.errand("task apply last --worktree").ok();
    world.sh("rm discarded; git checkout -q a");
    follow_up(&world, "echo 2 >> one; rm gone").ok();
    world.errand("task apply last --worktree").ok();
    assert_eq!(world.sh("echo *; cat one discarded a"), "README.md a discarded one\n1\n2\n1\n1");
}

#[test]
fn work_that_was_applied_and_then_changed_is_not_said_to_be_there() {
    let world = World::with_user();
    let ask = "errand report blocked Well; exit";
    world.edit(&format!("echo 1 > one; {ask}")).exits(83);
    assert_eq!(world.json("task apply last")["task"]["applied"], true);
    let second = follow_up(&world, &format!("echo 2 >> one; {ask}")).exits(83);
    assert_eq!(second.task()["applied"], serde_json::Value::Null);
    follow_up(&world, "echo 3 >> one").ok();
    assert_eq!(world.read("one"), "1\n2\n3\n");
}

#[test]
fn applied_work_that_the_agent_takes_back_is_undone() {
    for authority in ["edit", "commit"] {
        let world = World::with_user();
        let script = "echo 1 > one; errand report blocked Well; exit";
        world.implement(script, &format!("--authority {authority}")).exits(83);
        world.errand("task apply last").ok();
        let task = follow_up(&world, "rm one").ok().task();
        assert_eq!(task["applied"], serde_json::Value::Null);
        assert_eq!(world.git("status --porcelain"), "");
        assert_eq!(world.git("log --branches --format=%s -- one"), "", "{authority}");
    }
}

#[test]
fn nothing_is_built_on_a_merge_that_was_left_in_conflict() {
    let world = World::with_user();
    world.user_commits("git checkout -qb other; echo theirs > a");
    world.user_commits("git checkout -q main; echo ours > a");
    world.implement("git merge other || exit 1", "").exits(80);
    follow_up(&world, "true").fails(64, "may have conflict markers");
    world.implement("true", "--from last").fails(64, "may have conflict markers");
}

#[test]
fn one_that_changed_nothing_still_stands_for_the_work_before_it() {
    for authority in ["edit", "commit"] {
        let world = World::with_user();
        world.implement("echo 1 > one", &format!("--authority {authority}")).ok();
        follow_up(&world, "true").ok();
        assert_eq!(world.delivered(world.implement("cp one two", "--after last"), "two"), "1");
    }
}

#[test]
fn uncommitted_changes_are_not_pushed_by_way_of_a_follow_up() {
    let world = crate::authority::project();
    world.write("private", "mine\n");
    world.edit("echo 1 > one").ok();
    world.implement("echo 2 > two", "--after last").ok();
    follow_up(&world, "echo 3 > three").ok();
    world.errand("run work --agent bot --after last").fails(77, "would be pushed too");
}

#[test]
fn applying_it_leaves_alone_what_the_user_did_in_between() {
    let world = World::with_user();
    let branch = text(&world.implement("echo 1 > one", "").ok().task()["branch"]);
    world.errand("task apply last --worktree").ok();
    world.user_commits(&format!("git branch -qD {branch}"));
    world.user_commits("echo later > a; echo later > new");
    follow_up(&world, "echo 2 > two").ok();
    world.sh("git show HEAD~:a > a; rm new");
    world.errand("task apply last --worktree").ok();
    assert_eq!(world.git("status --porcelain").trim(), "M a\n D new\n?? two");
}

#[test]
fn a_branch_that_the_user_moved_takes_nothing_from_the_working_tree() {
    let world = World::with_user();
    world.user_commits("git checkout -qb feature; echo f > feature");
    let branch = text(&world.implement("echo 1 > one", "").ok().task()["branch"]);
    world.sh(&format!("git rebase -q --onto main feature {branch}; git checkout -q feature"));
    follow_up(&world, "echo 2 > two").ok();
    world.errand("task apply last --worktree").ok();
    assert_eq!(world.git("status --porcelain"), "?? one\n?? two");
}

#[test]
fn apply_undoes_what_an_agent_that_still_asks_took_back() {
    let world = World::with_user();
    world.edit("echo 1 > one; errand report blocked Well; exit").exits(83);
    world.errand("task apply last").ok();
    follow_up(&world, "rm one; errand report blocked Well; exit").exits(83);
    world.errand("task apply last").ok();
    assert_eq!(world.git("status --porcelain"), "");
}

#[test]
fn nothing_is_built_on_work_that_undoes_its_start() {
    let world = World::with_user();
    world.user_commits("echo mine > mine");
    world.implement("git reset -q --hard HEAD~; echo 1 > one", "").exits(83);
    world.errand("task cancel last").ok();
    follow_up(&world, "true").fails(64, "undid part of the commit");
}

#[test]
fn the_first_branch_with_uncommitted_changes_says_so() {
    let world = World::with_user();
    world.write("mine", "m\n");
    world.ask("errand report done ok").ok();
    world.implement("echo 1 > one; exit 1", "--from last").exits(80);
    assert_has(&follow_up(&world, "true").ok().task()["notes"].to_string(), "not committed");
}
