//! `task diff` shows an agent's changes while it works.

use std::collections::BTreeSet;

use crate::support::*;

/// Starts an agent that does `before`, waits at the gate, and does `after`. Returns once it waits.
fn start(world: &World, [before, after]: [&str; 2], flags: &str) -> String {
    let script = format!("{before}\nerrand report note waiting; {GATE}\n{after}");
    let task = text(&world.implement(&script, &format!("{flags} --detach")).ok().task()["id"]);
    world.await_event(&task, "run.progress");
    task
}

#[track_caller]
fn diff(world: &World) -> String {
    world.errand("task diff last").ok().stdout
}

/// Lets the agent end, and returns the patch of its saved work.
#[track_caller]
fn final_diff(world: &World, code: i32) -> String {
    world.open_gate();
    world.errand("task wait last").exits(code);
    diff(world)
}

fn paths_in(patch: &str) -> String {
    let headers = patch.lines().filter(|line| line.starts_with("diff --git "));
    headers.filter_map(|line| line.rsplit(" b/").next()).collect::<Vec<_>>().join(" ")
}

/// Every name in the project and in the tasks' workspaces, with all that a write would change.
/// Git renews the time of an object that it finds it has already, so those times are left out.
fn state_on_disk(world: &World) -> BTreeSet<String> {
    let listing = world.sh(r"find . $ERRAND_HOME/profiles/default/tasks/*/workspace \
        -path './.git/objects/*' -type f -printf '%p %i %m %s\n' -o -printf '%p %i %m %s %C@\n'");
    listing.lines().map(String::from).collect()
}

/// Checks that the live patch changes nothing, and is the one that is saved in the end.
#[track_caller]
fn agreed_patch(world: &World, script: &str, flags: &str) -> String {
    start(world, [script, ""], flags);
    let before = state_on_disk(world);
    let live = diff(world);
    let after = state_on_disk(world);
    assert_eq!(Vec::from_iter(after.symmetric_difference(&before)), [""; 0]);
    assert_eq!(live, final_diff(world, 0));
    live
}

#[test]
fn every_kind_of_change_shows_as_it_will_be_saved() {
    let world = World::with_user();
    world.user_commits("mkdir d gone; seq 50 > old; echo f > d/f; touch gone/g run same");
    let script = r"echo two > a; git commit -qam two; echo three >> a; git mv old moved; rm -r gone d
        echo file > d; chmod +x run; touch same; ln -s a link; printf '\0\1' > binary
        mkdir -p new/deep; echo x > new/deep/x; git init -q new; chmod 700 .";
    assert_eq!(
        paths_in(&agreed_patch(&world, script, "")),
        "a binary d d/f gone/g link moved new/deep/x run"
    );
}

#[test]
fn the_user_s_uncommitted_changes_are_not_the_agent_s() {
    let world = World::with_user();
    world.sh("echo mine >> a; echo mine > untracked");
    assert_eq!(paths_in(&agreed_patch(&world, "echo b > b", "--authority edit")), "b");
}

#[test]
fn ignored_lent_and_set_up_files_are_left_out() {
    let world = World::with_user();
    world.user_commits(
        "printf 'deps\\n*.log\\n' > .gitignore; mkdir sub; echo '*.tmp' > sub/.gitignore",
    );
    world.sh("large deps; echo mine > mine.log; git init -q nested; echo mine > nested/f; git -C nested add f; git -C nested commit -qm f");
    let script =
        "rm -f a deps/1; touch x.log sub/x.tmp sub/kept; mkdir -p web/dist web/node_modules/p
        echo dist/ > web/.gitignore; touch web/dist/out web/node_modules/p/i.js web/page";
    let patch =
        agreed_patch(&world, script, "--authority edit --setup 'mkdir gen; touch gen/made'");
    assert_eq!(paths_in(&patch), "a sub/kept web/.gitignore web/page");
}

#[test]
fn the_user_s_filters_apply_and_store_nothing_in_their_repository() {
    let world = World::with_user();
    world.user_commits(&format!("{VAULT}; echo '*.txt text' >> .gitattributes"));
    let script = r"echo words > vault/new; echo more >> vault/old; printf 'x\r\n' > dos.txt";
    let patch = agreed_patch(&world, script, "");
    assert_has(&patch, "+jbeqf");
    assert_lacks(&patch, "words");
}

#[test]
fn files_in_a_submodule_show() {
    let world = World::with_user();
    world.user_commits(SUBMODULE);
    start(&world, ["echo more >> lib/l; echo new > lib/n; echo two > a", ""], "");
    let live = diff(&world);
    let saved = final_diff(&world, 83);
    assert_eq!(paths_in(&live), "a lib lib/l lib/n");
    // Only the id of the submodule's new commit differs.
    let inner = |patch: &str| patch.split_once("diff --git a/lib/l").unwrap().1.to_owned();
    assert_eq!(inner(&live), inner(&saved));
}

#[test]
fn work_that_will_only_be_kept_shows_as_comments() {
    let world = World::with_user();
    world.user_commits(
        "printf 'notes/\\n*.db\\n' > .gitignore; mkdir notes; echo idea > notes/plan.md",
    );
    let script = "echo notes/ > .gitignore; echo rows > new.db; echo more >> notes/plan.md";
    world.bot(&format!("{script}; errand report note waiting; {GATE}"));
    world.errand("run fix-ci --log notes/plan.md --agent bot --detach").ok();
    world.await_event("last", "run.progress");
    let live = world.errand("task diff last").ok().prints("# +rows").prints("# +more").stdout;
    assert_eq!(paths_in(&live), ".gitignore");
}

#[test]
fn pipes_links_and_closed_files_are_neither_followed_nor_touched() {
    let world = World::with_user();
    world.user_commits("mkdir d shut; echo f > d/f; echo s > shut/s; mkdir ../private; echo PRIVATE > ../private/f");
    let before = format!(
        "rm -r d; ln -s {} d; mkdir new; mkfifo .gitignore .gitattributes new/.gitignore; echo n > new/n
        echo two > a; chmod 000 a shut; git config core.fsmonitor 'touch {}'; rm .git/index; mkfifo .git/index",
        world.outside("private").display(),
        world.outside("ran").display()
    );
    let after =
        "test -p .gitignore; test -p new/.gitignore; test $(stat -c %a shut) = 0; rm .git/index";
    start(&world, [&before, after], "");
    let live = diff(&world);
    assert_lacks(&live, "PRIVATE");
    assert!(!world.outside("ran").exists());
    // Root can read what is closed.
    if !rustix::process::geteuid().is_root() {
        assert_eq!(paths_in(&live), "d d/f new/n");
        assert_has(&live, "# Left out, since they cannot be read now: a, shut/s");
    }
    assert_eq!(paths_in(&final_diff(&world, 83)), "a d d/f new/n");
}

#[test]
fn files_that_come_and_go_never_fail_it_or_lead_outside() {
    let world = World::with_user();
    world.user_commits("mkdir d; echo f > d/f; mkdir ../private; echo PRIVATE > ../private/f; touch ../private/PRIVATE");
    let script = format!(
        "echo two > a; errand report note waiting
        until [ -e $GATES/gate ]; do
            mkdir -p new/in; touch new/in/f d/f; rm -r new; ln -s {private} new
            mv d away; ln -s {private} d; rm d new; mv away d
            mkfifo f; rm f; ln -s {private}/f f; rm f; echo f > f; rm f
        done",
        private = world.outside("private").display()
    );
    world.implement(&script, "--detach").ok();
    world.await_event("last", "run.progress");
    for _ in 0..15 {
        assert_lacks(&world.errand("task diff last").ok().prints("+two").stdout, "PRIVATE");
    }
    assert_eq!(paths_in(&final_diff(&world, 0)), "a");
}

#[test]
fn several_at_once_beside_the_save_never_show_a_wrong_patch() {
    let world = World::with_user();
    start(&world, ["echo two > a; echo b > b", ""], "");
    let expected = diff(&world);
    world.open_gate();
    let read_until_the_end = || {
        for _ in 0..50 {
            let outcome = world.errand("task diff last");
            if outcome.code == Some(0) {
                assert_eq!(outcome.stdout, expected);
            } else {
                outcome.fails(64, "no saved changes");
            }
            if world.task("last")["state"] == "completed" {
                break;
            }
        }
    };
    std::thread::scope(|threads| {
        for _ in 0..3 {
            threads.spawn(read_until_the_end);
        }
    });
    assert_eq!(final_diff(&world, 0), expected);
}

#[test]
fn a_checkout_that_is_given_back_half_way_through_is_not_shown() {
    let mut world = World::with_user();
    start(&world, ["echo two > a", ""], "");
    // This git holds the preview up after it has opened the checkout, and before it reads any file.
    let held = world.outside("held");
    world.sh(&format!(
        "mkdir ../bin; mkfifo {held}; printf '#!/bin/sh\\n[ \"$5\" != ls-tree ] || cat {held}\\nexec %s \"$@\"\\n' $(command -v git) > ../bin/git; chmod +x ../bin/git",
        held = held.display()
    ));
    let path = format!("{}:{}", world.outside("bin").display(), std::env::var("PATH").unwrap());
    world.env.push(("PATH".into(), path));
    let mut preview = world.spawn("task diff last");
    world.env.clear();
    let mut holder = Running::spawn(
        world.program("sh").args(["-c", "exec 3> ../held; echo held; exec sleep 600"]),
    );
    holder.line();
    let saved = final_diff(&world, 0);
    drop(holder);
    let outcome = preview.finish();
    assert!(outcome.stdout.is_empty() || outcome.stdout == saved, "{outcome:?}");
}

#[test]
fn a_later_run_shows_the_work_of_the_earlier_one_too() {
    let world = World::with_user();
    world
        .bot("echo first > b; errand report blocked why")
        .errand("run implement x --agent bot")
        .exits(83);
    world.bot(&format!(
        "echo second > c; errand report note waiting; {GATE}; errand report done ok"
    ));
    world.errand("task reply last go --detach").ok();
    world.await_event("last", "run.progress");
    let live = diff(&world);
    assert_eq!(paths_in(&live), "b c");
    assert_eq!(live, final_diff(&world, 0));
}

#[test]
fn there_is_nothing_to_show_while_set_up_runs() {
    let world = World::with_user();
    world.implement("true", "--detach --setup 'echo two > a; exec sleep 600'").ok();
    world.await_event("last", "run.checked_out");
    assert_eq!(world.errand("task diff last").ok().stdout, "");
}
