//! Tasks that start where others stood: `--from`, `--after` and `--head`.

use std::fs;

use crate::authority::project;
use crate::support::*;

fn completed(outcome: Outcome) -> String {
    text(&outcome.ok().task()["id"])
}

/// Reviews with an agent that finds nothing, and says what files it sees.
fn review(world: &World, flags: &str) -> Outcome {
    world.bot(&format!("errand report done \"$(echo *)\" {NO_FINDINGS}"));
    world.errand(&format!("run review --agent bot --json {flags}"))
}

fn brief_of(world: &World, task: &str) -> String {
    text(&world.json(&format!("task get {task}"))["launch"]["brief"])
}

#[test]
fn the_work_of_several_tasks_is_merged() {
    let world = World::with_user();
    let [x, y] = ["x", "y"].map(|name| completed(world.implement(&format!("echo 1 > {name}"), "")));
    for flags in [
        format!("--after {x} --after {y}"),
        format!("--from {x} --after {y}"),
        format!("--from {x} --from {y}"),
    ] {
        let outcome = world.implement("cat x y > z", &flags);
        world.errand("task diff last").ok().prints("b/z");
        assert_eq!(world.delivered_paths(outcome), "x y z", "{flags}");
    }
}

#[test]
fn work_that_conflicts_starts_no_agent() {
    let world = World::with_user();
    let [x, y] = ["x", "y"].map(|name| completed(world.implement(&format!("echo {name} > a"), "")));
    world.implement("true", &format!("--after {x} --after {y}")).fails(64, "they conflict in a");
}

#[test]
fn from_starts_where_that_task_stood_whatever_the_user_has_done_since() {
    let world = World::with_user();
    world.user_commits("git checkout -qb feature; echo f > feature");
    let reviewed = completed(review(&world, "--base main"));
    world.user_commits("git checkout -q main; echo m > later");
    let fix = world.implement("echo x > fix", &format!("--from {reviewed}"));
    assert_eq!(world.delivered_paths(fix), "feature fix later");
}

#[test]
fn after_a_task_that_only_read_the_user_s_newer_commits_count() {
    let world = World::with_user();
    let asked = completed(world.ask("errand report done ok"));
    world.user_commits("echo m > later");
    let outcome = world.implement("cat later > copy", &format!("--after {asked}"));
    assert_eq!(world.delivered_paths(outcome), "copy");
}

#[test]
fn uncommitted_changes_that_were_reviewed_come_along_but_are_never_pushed() {
    let world = project();
    world.sh("echo s > staged; git add staged; echo u > untracked");
    let reviewed = completed(review(&world, ""));
    let fix = world.implement("echo x >> untracked", &format!("--from {reviewed}"));
    assert_has(&fix.task()["notes"].to_string(), "changes that you had not committed");
    let branch = text(&fix.task()["branch"]);
    assert_eq!(world.git(&format!("log --format=%s main..{branch}")), "Work\nUncommitted changes");

    let applied = completed(world.edit("echo e > edited"));
    world
        .errand(&format!("run work --agent bot --after {applied}"))
        .fails(77, "would be pushed too");
    world.commit("Mine");
    let pushed = world.json(&format!("run work --agent bot --after {applied}"));
    assert_eq!(pushed["task"]["start_commit"], world.git("rev-parse HEAD"));
}

#[test]
fn an_edit_after_a_branch_brings_both_to_the_working_tree() {
    let world = World::with_user();
    let first = completed(world.implement("echo 1 > first", ""));
    world.write("mine", "m\n");
    world.implement("cat first mine > second", &format!("--authority edit --after {first}")).ok();
    assert_eq!(world.sh("cat first second mine"), "1\n1\nm\nm");
    let read = world
        .bot("errand report done $(cat second | wc -l)")
        .json("run ask x --agent bot --after last");
    assert_eq!(read["task"]["summary"], "2");
}

#[test]
fn a_review_from_a_task_shows_only_that_task_s_changes() {
    let world = World::with_user();
    let first = completed(world.implement("echo first-work > first", ""));
    let second =
        completed(world.implement("echo second-work > second", &format!("--after {first}")));
    let outcome = review(&world, &format!("--from {second}")).ok();
    assert_eq!(outcome.task()["summary"], "README.md a first second");
    assert_eq!(outcome.task()["title"], format!("Review the work of task {second}"));
    assert_has(&brief_of(&world, "last"), "+second-work");
    assert_lacks(&brief_of(&world, "last"), "+first-work");
    let fix = world.implement("echo x > fix", "--from last");
    assert_eq!(world.delivered_paths(fix), "first fix second");

    review(&world, &format!("--from {second} --base main")).ok();
    assert_has(&brief_of(&world, "last"), "+first-work");
}

#[test]
fn a_review_of_a_head_leaves_the_working_tree_out() {
    let world = World::with_user();
    world.user_commits("git checkout -qb feature; echo on-feature > feature");
    world.sh("git checkout -q main; echo mine > dirty");
    let task = review(&world, "--head feature").ok().task();
    assert_eq!([&task["summary"], &task["title"]], ["README.md a feature", "Review feature"]);
    assert_has(&brief_of(&world, "last"), "+on-feature");
    assert_lacks(&brief_of(&world, "last"), "dirty");
    review(&world, "--head main").fails(64, "nothing to review");
    review(&world, "--head nowhere").fails(64, "no branch, tag or commit");
    review(&world, "--head feature --from last").fails(64, "cannot start both");
}

#[test]
fn a_task_that_waits_gets_its_brief_when_it_starts() {
    let world = World::with_user();
    let script = format!("{GATE}; echo built-later > new; errand report done said-later; exit");
    let first = text(&world.implement(&script, "--detach").ok().task()["id"]);
    world.errand(&format!("run review --agent echo --from {first}")).fails(64, "add `--after");
    let reviewer = world.start("run review --agent echo --from last --after last");
    let plain = world.start(&format!("run review --agent echo --after {first}"));
    let builder =
        world.start(&format!("run implement --agent echo --from {first} --after {first}"));
    let words = format!("run fix-ci --log - --agent echo --after {first} --detach --json");
    let piped = completed(world.with_stdin(&words, "error: from-a-pipe\n"));
    world.open_gate();
    world.errand(&format!("task wait {reviewer} {plain} {builder} {piped}")).ok();
    assert_has(&brief_of(&world, &reviewer), "+built-later");
    assert_has(&brief_of(&world, &plain), "+built-later");
    assert_has(&brief_of(&world, &builder), "said-later");
    assert_has(&brief_of(&world, &piped), "from-a-pipe");
    assert_eq!(world.git("for-each-ref refs/errand"), "");
}

#[test]
fn a_plugin_that_is_replaced_while_its_task_waits_is_not_run() {
    let world = World::with_user();
    let install = |authority: &str| {
        let file =
            format!("+++\nid = 'mine'\nlabel = 'Mine'\nauthority = '{authority}'\n+++\nWork.");
        fs::write(world.outside("mine.md"), file).unwrap();
        world.errand("plugin install ../mine.md --yes --force").ok();
    };
    install("research");
    world.detach(&format!("{GATE}; errand report done ok"));
    world.start("run mine --agent echo --after last");
    install("push");
    world.open_gate();
    world.errand("task wait last").fails(80, "was replaced while the task waited");
}
