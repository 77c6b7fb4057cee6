//! The agent's work is never lost.

use crate::support::*;

#[test]
fn side_branches_and_stashes_are_kept_and_shown() {
    let world = World::with_user();
    let side = "git switch -qc side; echo ON-SIDE > a; git commit -qam side; git switch -q main
        echo STASHED > a; git stash -q; echo UNTRACKED > u; git stash -qu";
    world.implement(side, "").fails(83, "all is kept on refs/errand/kept/");
    world.errand("task apply last").fails(64, "git stash apply");
    world.errand("task cancel last").ok();

    let outcome = world.implement(&format!("{side}; echo delivered > b"), "").ok();
    let kept = outcome.task()["kept_refs"].as_array().unwrap().clone();
    assert_eq!((kept.len(), world.delivered_paths(outcome).as_str()), (3, "b"));
    world.errand("project clean --older-than 0s").ok();
    world.sh("git gc -q --prune=now");
    let history =
        world.git(&format!("log -p -m {}", kept.iter().map(text).collect::<Vec<_>>().join(" ")));
    let diff = world.errand("task diff last").ok().stdout;
    for marker in ["+ON-SIDE", "+STASHED", "+UNTRACKED"] {
        assert_has(&history, marker);
        assert_has(&diff, &format!("# {marker}"));
    }
    world.write("../patch", diff);
    assert_eq!(world.sh("git apply ../patch; git status --short"), "?? b");
}

#[test]
fn a_later_run_has_the_files_and_git_state_and_can_withdraw_them() {
    let world = World::with_user();
    world.user_commits("echo out > .gitignore; mkdir d; touch d/f");
    let first = "echo stashed > a; git stash -q; rm -r d; mkdir out; touch out/built b; git add b";
    world
        .bot(&format!("{first}; errand report blocked why"))
        .errand("run implement x --agent bot")
        .exits(83);
    world.implement("touch other", "").ok();
    let task = text(&world.json("task list --state input-required")["tasks"][0]["id"]);
    world.bot("seen=$(git status --short; git stash list | wc -l; ls out); git stash clear; git reset -q --hard; errand report done \"$seen\"");
    let task = world.json(&format!("task reply {task} go"))["task"].take();
    assert_eq!(task["summary"], "A  b\n D d/f\n1\nbuilt");
    assert!(task["result_commit"].is_null() && task["kept_refs"].is_null());
    assert_eq!(world.git("for-each-ref refs/errand"), "");
}

#[test]
fn a_repository_that_the_agent_makes_is_delivered_as_files() {
    let world = World::with_user();
    let scaffold = "mkdir web; (cd web; echo page > p; echo dist > .gitignore; touch dist; git init -q; git add .; git commit -qm s)";
    for ending in ["", "git add -A; git commit -qm web"] {
        assert_eq!(
            world.delivered_paths(world.implement(&format!("{scaffold}\n{ending}"), "")),
            "web/.gitignore web/p"
        );
    }
}

#[test]
fn work_below_a_submodule_is_held_shown_and_applied() {
    let world = World::with_user();
    world.user_commits(SUBMODULE);
    let script = "echo more >> lib/l; echo new > lib/n; echo two > a";
    world.implement(script, "--authority edit --check 'grep more lib/l'").fails(83, "held back");
    world.errand("task diff last").ok().prints("+++ b/lib/l").prints("+new");
    assert_eq!(world.git("status --short"), "");
    world.errand("task apply last").ok();
    assert_eq!(world.sh("cat lib/l lib/n a"), "in-lib\nmore\nnew\ntwo");

    world.sh("git submodule deinit -q -f lib");
    world.edit("echo orphan > lib/o").fails(83, "all is kept on");
    world.errand("task diff last").ok().prints("# +orphan");
}

#[test]
fn ignored_files_count_only_when_added_or_named() {
    let world = World::with_user();
    world.user_commits("printf 'notes/\\n*.log\\n' > .gitignore; large notes; echo idea > notes/plan.md; echo '*.swp' > .git/info/exclude");
    let outcome =
        world.implement("touch x.log y.log a.swp; git add -f y.log; : > .git/info/exclude", "");
    assert_eq!(world.delivered_paths(outcome), "y.log");

    world.bot("echo more >> notes/plan.md; errand report done ok");
    world.errand("run note --note notes/plan.md --agent bot").ok();
    assert_eq!(world.read("notes/plan.md"), "idea\nmore\n");
    world.errand("run fix-ci --log notes/plan.md --agent bot").exits(83);
    world.errand("task diff last").ok().prints("# +more");

    let task = world.implement("echo draft > new.log", "").ok().task();
    assert_has(&task["runs"][0]["warnings"].to_string(), "not delivered but kept in");
    world.errand("project clean").ok();
    let kept = format!("profiles/default/tasks/{}/ignored/new.log", text(&task["id"]));
    assert_eq!(std::fs::read_to_string(world.home.join(kept)).unwrap(), "draft\n");
}

#[test]
fn the_user_s_ignore_rules_outlast_the_agent_s_edit_of_them() {
    let world = World::with_user();
    world.user_commits("printf '*.db\\ndata\\n' > .gitignore; echo mine > prod.db; large data");
    let outcome = world.implement(": > .gitignore; echo new > new.db", "").ok();
    world.errand("task diff last").ok().prints("# +new");
    assert_eq!(world.delivered_paths(outcome), ".gitignore");
    for path in ["prod.db", "data/7"] {
        world
            .implement(&format!("git add -f {path}; git commit -qm leak"), "")
            .fails(83, "git does not keep");
    }
}

#[test]
fn a_file_that_the_agent_untracks_is_never_deleted_from_the_user_s_tree() {
    let world = World::with_user();
    let script = "git rm -q --cached a; echo a > .gitignore";
    assert_eq!(world.delivered_paths(world.implement(script, "")), ".gitignore a");
    world.edit(script).ok();
    assert_eq!(world.read("a"), "one\n");
}

#[test]
fn odd_names_and_kinds_of_file_are_saved() {
    let world = World::with_user();
    world.user_commits("mkdir d; touch d/f");
    let script = r#"touch ':(top)x' '"q' "$(printf 'l\nf')" "$(printf '\377')" '*'; chmod 000 '*'; mkfifo .gitignore
        rm -r d a; echo file > d; mkdir a; ln -s ../d a/link"#;
    world.edit(script).ok();
    assert_eq!(
        world.sh("cat a/link; ls -Ab"),
        "file\n\"q\n*\n.git\n:(top)x\nREADME.md\na\nd\nl\\nf\n\\377"
    );
}

#[test]
fn history_that_leaves_the_start_never_undoes_it_unseen() {
    let world = World::with_user();
    world.user_commits("git switch -qc work; echo mine > mine");
    let outcome = world.implement("git switch -q main; echo two > a; git commit -qam two", "");
    assert_eq!(world.delivered_paths(outcome), "a");
    assert_eq!(
        world.delivered_paths(world.implement("echo two > a; git commit -qa --amend -m both", "")),
        "a"
    );
    world
        .implement("git reset -q --hard main; echo two > a", "")
        .fails(83, "undoes part of that commit");
    world
        .implement("rm -rf .git mine; git init -q; git add .; git commit -qm anew", "")
        .fails(83, "undoes part");
    let amends = "echo more >> mine; git commit -qa --amend -m again";
    assert_eq!(world.delivered(world.implement(amends, ""), "mine"), "mine\nmore");
    let task = world
        .implement("touch b; git add b; git commit -qm b; git revert --no-edit HEAD", "")
        .ok()
        .task();
    assert_eq!(
        world.git(&format!("log --format=%s HEAD..{}", text(&task["kept_refs"][0]))),
        "Revert \"b\"\nb"
    );
}

#[test]
fn a_save_that_failed_can_be_tried_again() {
    let world = World::with_user();
    world.user_commits(VAULT);
    let breaks = ["echo words > vault/new", "git config filter.v.clean false", ""];
    let task = world.implement_around(breaks, "").fails(83, "could not be saved").task();
    assert!(task["unsaved"] == true);
    world.errand("task diff last").fails(64, "tries again");
    world.errand("task apply last").fails(64, "still in");
    world.errand("project clean --older-than 0s").ok();
    world.git("config filter.v.clean 'tr a-z n-za-m'");
    assert_eq!(world.delivered(world.errand("task apply last --json"), "vault/new"), "jbeqf");
    world.errand("task diff last").ok().prints("+jbeqf");
}

#[test]
fn a_checkout_of_the_first_release_goes_on_after_a_reply() {
    let world = World::with_user();
    world.user_commits("echo committed > .env.test");
    let task = world
        .bot("errand report blocked why")
        .errand("run implement x --agent bot --json")
        .exits(83)
        .task();
    let folder = world.home.join("profiles/default/tasks").join(text(&task["id"]));
    world.sh(&format!(
        "cd {}; rm -r workspace; git clone -q --shared {} checkout; touch ready; mkdir -p git/info; echo /by-setup > git/info/exclude
        cd checkout; git switch -qc errand; git update-index --skip-worktree .env.test; rm .env.test
        echo 1 > b; git add b; git commit -qm earlier; touch by-setup c; rm a",
        folder.display(),
        world.project.display()
    ));
    world.bot("touch d; errand report done ok");
    let outcome = world.errand("task reply last go --json").ok();
    assert_eq!(
        world.git(&format!("log -1 --format=%s {}~", text(&outcome.task()["branch"]))),
        "earlier"
    );
    assert_eq!(world.delivered_paths(outcome), "a b c d");
}

#[test]
fn commits_on_no_branch_are_kept() {
    let world = World::with_user();
    let commit = "git commit -q --allow-empty -m";
    for script in [
        format!("git switch -q --detach; {commit} first; {commit} LOOSE; git switch -q main"),
        format!(
            "git switch -qc x; {commit} LOOSE; git tag -am v2 v2; git switch -q main; git branch -D x"
        ),
        format!("git worktree add -q --detach /tmp/other; cd /tmp/other; {commit} LOOSE"),
    ] {
        let task = world.implement(&script, "").fails(83, "all is kept on").task();
        let [kept] = &task["kept_refs"].as_array().unwrap()[..] else { panic!("{task}") };
        assert_eq!(world.git(&format!("log -1 --format=%s {}", text(kept))), "LOOSE");
    }
}

#[test]
fn what_the_agent_writes_into_set_up_s_files_is_kept_and_named() {
    let world = World::with_user();
    let setup = "--setup 'mkdir gen; touch gen/made lock'";
    let warnings =
        |script| world.implement(script, setup).ok().task()["runs"][0]["warnings"].to_string();
    assert_has(&warnings("true"), "changed nothing");
    assert_has(&warnings("touch gen/mine"), "ignored: gen");
}

#[test]
fn work_in_the_user_s_untracked_repository_is_held_and_can_be_applied() {
    let world = World::with_user();
    world.sh("git init -q nested; cd nested; echo mine > f; git add f; git commit -qm f");
    world.edit("echo more >> nested/f").fails(83, "git does not keep: nested/f");
    world.errand("task apply last").ok();
    assert_eq!(world.read("nested/f"), "mine\nmore\n");
    let task = world.edit("git -C nested commit -q --allow-empty -m empty").ok().task();
    assert_has(&task["runs"][0]["warnings"].to_string(), "nested/.git");
}

#[test]
fn a_task_that_lost_its_workspace_goes_on_from_its_saved_work_unless_that_has_conflicts() {
    let world = World::with_user();
    let conflict = "git switch -qc x; echo x > a; git commit -qam x; git switch -q -; echo y > a; git commit -qam y; git merge x";
    for (script, code) in [("touch b", 0), (conflict, 80)] {
        let task = world
            .bot(&format!("{script}; errand report blocked why"))
            .errand("run implement x --agent bot --json")
            .task();
        std::fs::remove_dir_all(
            world.home.join(format!("profiles/default/tasks/{}/workspace", text(&task["id"]))),
        )
        .unwrap();
        let reply = world
            .bot("touch c; errand report done ok")
            .errand("task reply last go --json")
            .exits(code);
        match code {
            0 => assert_eq!(world.delivered_paths(reply), "b c"),
            _ => assert_has(&reply.stderr, "conflict markers"),
        }
    }
}

#[test]
fn a_new_file_in_packages_that_the_project_commits_is_work() {
    let world = World::with_user();
    world.user_commits("mkdir -p fixture/node_modules/a; touch fixture/node_modules/a/i.js");
    world.sh("touch fixture/node_modules/users.js");
    let script = "mkdir fixture/node_modules/b node_modules; touch fixture/node_modules/b/i.js node_modules/x";
    for then in ["true", "git add --all"] {
        let outcome = world.implement(&format!("{script}; {then}"), "");
        assert_eq!(world.delivered_paths(outcome), "fixture/node_modules/b/i.js");
    }
}

#[test]
fn an_ignored_file_that_was_committed_is_saved_beside_conflicts() {
    let world = World::with_user();
    world.user_commits("echo '*.db' > .gitignore");
    let script = "test ! -e f.db || exit 0; echo forced > f.db; git add -f f.db; git commit -qm f; git switch -qc side
        echo 1 > a; git commit -qam 1; git switch -q -; echo 2 > a; git commit -qam 2; git merge side || true";
    world.implement(script, "").exits(80);
    world.errand("task diff last").ok().prints("+forced").prints("+<<<<<<<");
}

#[test]
fn only_a_large_change_adds_a_pack_to_the_user_s_repository() {
    let world = World::with_user();
    for (script, packs) in
        [("echo two > a", "packs: 0"), ("for n in $(seq 50); do echo $n > $n; done", "packs: 1")]
    {
        world.implement(script, "").ok();
        assert_eq!(world.sh("git fsck --no-dangling; git count-objects -v | grep ^packs"), packs);
    }
}
