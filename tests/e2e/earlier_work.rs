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

/// Starts a task that only reads, and ends when the gate opens.
fn gated(world: &World) -> String {
    world.detach(&format!("{GATE}; errand report done ok"))
}

#[test]
fn a_branch_is_made_from_what_was_checked_out_at_submission() {
    let world = World::with_user();
    let main = world.git("rev-parse HEAD");
    gated(&world);
    world.implement("echo 1 > one", "--after last --detach").ok();
    world.user_commits("git checkout -qb wip; echo secret > private");
    world.open_gate();
    let task = world.errand("task wait last --json").ok().task();
    assert_eq!(world.git(&format!("rev-parse {}^", text(&task["branch"]))), main);
    assert_eq!(world.git("for-each-ref refs/errand"), "");
}

#[test]
fn work_that_was_held_back_holds_back_what_is_built_on_it() {
    let world = World::with_user();
    let held = world.implement("mkdir -p .github/workflows; echo x > .github/workflows/a.yml", "");
    let held = text(&held.exits(83).task()["id"]);
    let reviewed = completed(review(&world, &format!("--from {held}")));
    for earlier in [held, reviewed] {
        // A review that was not completed is refused by the template, which is no guard.
        let file = "+++\nid = 'more'\nlabel = 'More'\nauthority = 'commit'\n\
                    [input.from]\ntype = 'string'\nformat = 'task'\n+++\nWork.";
        fs::write(world.outside("more.md"), file).unwrap();
        world.errand("plugin install ../more.md --yes --force").ok();
        world.bot("echo 1 > one; errand report done ok");
        let outcome = world.errand(&format!("run more --agent bot --from {earlier} --json"));
        assert_has(&text(&outcome.exits(83).task()["summary"]), ".github/workflows/a.yml");
    }
    assert_eq!(world.git("branch --list errand/*"), "");
}

#[test]
fn an_edit_gets_all_that_it_was_checked_with() {
    let world = World::with_user();
    world.implement("echo 1 > first", "").ok();
    review(&world, "--from last").ok();
    world.write("mine", "m\n");
    world.implement("cat first mine > second", "--authority edit --from last").ok();
    assert_eq!(world.sh("cat first second"), "1\n1\nm");
}

#[test]
fn a_conflict_that_the_user_has_settled_on_a_branch_is_gone() {
    let world = World::with_user();
    let [x, y] =
        ["x", "y"].map(|name| world.implement(&format!("echo {name} > a"), "").ok().task());
    let (ours, theirs) = (text(&x["branch"]), text(&y["branch"]));
    world.sh(&format!("git checkout -q {ours}; git merge -q -X theirs -m Both {theirs}"));
    world.git("checkout -q main");
    let flags = format!("--after {} --after {}", text(&x["id"]), text(&y["id"]));
    assert_eq!(world.delivered(world.implement("cp a b", &flags), "b"), "y");
}

#[test]
fn work_outlasts_the_worktree_that_it_was_done_in() {
    let world = World::with_user();
    world.git("worktree add -q -b side ../side");
    let first = completed(world.implement("echo 1 > one", "-C ../side"));
    world.git("worktree remove ../side");
    assert_eq!(
        world.delivered(world.implement("cp one two", &format!("--from {first}")), "two"),
        "1"
    );
    for command in ["reply ID More", "retry ID", "apply ID --worktree"] {
        world.errand(&format!("task {}", command.replace("ID", &first))).fails(64, "is gone");
    }
}

#[test]
fn it_says_when_the_changes_are_in_another_repository() {
    let world = World::with_user();
    world.git("clone -q . ../clone");
    let first = completed(world.implement("echo 1 > one", "-C ../clone"));
    let second = world.implement("true", &format!("--from {first}")).ok().task();
    assert_has(&second["notes"].to_string(), "are in another repository");
}

#[test]
fn several_tasks_to_start_from_need_not_have_completed() {
    let world = World::with_user();
    let failed = text(&world.implement("echo 1 > x; exit 1", "").exits(80).task()["id"]);
    let done = completed(world.implement("echo 1 > y", ""));
    let outcome = world.implement("cat x y > z", &format!("--from {failed} --from {done}"));
    assert_eq!(world.delivered_paths(outcome), "x y z");
}

#[test]
fn a_task_that_waits_outlasts_a_clean_and_a_broken_config() {
    let world = World::with_user();
    let first = completed(world.implement("echo first-work > first", ""));
    let gate = gated(&world);
    let reviewer = world.start(&format!("run review --agent echo --from {first} --after {gate}"));
    world.errand("project clean --older-than 0s").ok().prints("a queued task needs it");
    let config = world.home.join("config.toml");
    fs::write(&config, "not toml").unwrap();
    world.open_gate();
    let sql = "SELECT count(*) FROM runs WHERE phase_name <> 'settled'";
    until("the tasks end", || world.database().query_row(sql, [], |row| row.get(0)) == Ok(0));
    fs::remove_file(config).unwrap();
    world.errand(&format!("task wait {reviewer}")).ok();
    assert_has(&brief_of(&world, &reviewer), "+first-work");
}

#[test]
fn a_task_that_is_refused_keeps_no_copy_of_its_files() {
    let world = World::with_user();
    gated(&world);
    world.errand("run fix-ci --log a --after last --agent echo --model m").fails(2, "no model");
    assert_eq!(fs::read_dir(world.stored("named-files")).unwrap().count(), 0);
}

#[test]
fn last_in_a_batch_is_the_newest_task_where_the_command_was_typed() {
    let world = World::with_user();
    world.git("worktree add -q -b side ../side");
    world.implement("echo 1 > here", "").ok();
    world.implement("echo 1 > there", "-C ../side").ok();
    fs::write(world.outside("jobs.jsonl"), r#"{"dir": "../side"}"#).unwrap();
    world.bot("test -e here && errand report done ok");
    world.errand("run implement Work --agent bot --from last --each ../jobs.jsonl").ok();
}

#[test]
fn uncommitted_changes_are_not_pushed_after_an_agent_has_hidden_their_commit() {
    let world = project();
    world.write("private", "mine\n");
    world.ask("errand report done ok").ok();
    world.implement("echo 1 > one; git add one; git commit -q --amend -m One", "--from last").ok();
    world.errand("run work --agent bot --after last").fails(77, "would be pushed too");
}

#[test]
fn a_push_goes_ahead_once_the_user_has_committed_what_it_lacked() {
    let world = project();
    world.write("mine", "m\n");
    let script = format!("echo 1 > one; {GATE}; errand report done ok; exit");
    world.implement(&script, "--authority edit --detach").ok();
    let push = world.start("run work --agent echo --after last");
    world.open_gate();
    world.errand(&format!("task wait {push}")).fails(80, "would be pushed too");
    world.commit("Mine");
    world.user_commits("echo more > more");
    world.errand(&format!("task retry {push}")).ok();
}

#[test]
fn applying_a_task_to_the_working_tree_accepts_none_of_the_work_before_it() {
    let world = World::with_user();
    world.implement("echo x > .envrc", "").exits(83);
    review(&world, "--from last").ok();
    world.implement("echo 1 > one", "--from last").exits(83);
    world.errand("task apply last --worktree").ok();
    world
        .bot("echo 2 > two; errand report done ok")
        .errand("task reply last More")
        .fails(83, ".envrc");
}

#[test]
fn an_edit_that_drops_what_was_held_back_is_delivered() {
    let world = World::with_user();
    world.implement("echo x > .envrc; echo 1 > one", "").exits(83);
    review(&world, "--from last").ok();
    world.implement("rm .envrc", "--from last --authority edit").ok();
    assert_eq!(world.git("status --porcelain"), "?? one");
}

#[test]
fn a_branch_that_was_merged_and_deleted_still_counts_among_several() {
    let world = World::with_user();
    let [x, y] =
        ["x", "y"].map(|name| world.implement(&format!("echo 1 > {name}"), "").ok().task());
    world.sh(&format!("git merge -q {0}; git branch -qd {0}", text(&x["branch"])));
    let flags = format!("--from {} --from {}", text(&x["id"]), text(&y["id"]));
    assert_eq!(world.delivered_paths(world.implement("cat x y > z", &flags)), "y z");
}

#[test]
fn an_edit_takes_another_s_changes_and_not_what_the_user_has_discarded() {
    let world = World::with_user();
    world.write("a", "debug\n");
    world.write("b", "mine\n");
    let script = "echo 1 > one; echo theirs > b; errand report blocked Well; exit";
    world.edit(script).exits(83);
    world.git("checkout -q a");
    let file = "+++\nid = 'more'\nlabel = 'More'\nauthority = 'edit'\n\
                [input.from]\ntype = 'string'\nformat = 'task'\n+++\nWork.";
    fs::write(world.outside("more.md"), file).unwrap();
    world.errand("plugin install ../more.md --yes").ok();
    world.errand("run more --agent echo --from last").ok();
    assert_eq!(world.git("status --porcelain"), "?? b\n?? one");
    assert_eq!(world.read("b"), "theirs\n");
}
