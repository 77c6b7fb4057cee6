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
