//! The user's files and git set-up are never harmed.

use crate::support::*;

/// Every path of the working tree, with its mode and content.
fn state(world: &World) -> String {
    world.sh("find . -name .git -prune -o -printf '%p %m %l\\n' -type f -exec cat {} ';'")
}

#[test]
fn what_git_does_not_track_is_never_replaced() {
    let world = World::with_user();
    world.user_commits("mkdir data; echo r > data/README; echo '*.db' > .gitignore; echo precious | tee data/prod.db x.db");
    for (script, meanwhile, path) in [
        ("mv data store; ln -s store data", "", "data/prod.db"),
        ("echo theirs > x.db; git add -f x.db", "", "x.db"),
        ("echo theirs > new", "echo mine > new", "new"),
        ("mkdir sub; touch sub/f", "echo mine > sub", "sub"),
        ("mkdir to; touch to/f", "ln -s data to", "to"),
        ("rm README.md", "echo mine >> README.md", "README.md"),
    ] {
        let meanwhile = format!(
            "{meanwhile}\nfind . -name .git -prune -o -printf '%p %m %l\\n' -type f -exec cat {{}} ';' > ../state"
        );
        let outcome = world.implement_around(
            [&format!("echo two > a; {script}"), &meanwhile, ""],
            "--authority edit",
        );
        assert_has(&outcome.fails(83, "conflict with your own files").stderr, path);
        world.errand("task apply last").fails(64, path);
        assert_eq!(state(&world), world.sh("cat ../state"), "{script}");
    }
}

#[test]
fn it_merges_into_the_bytes_on_disk_and_keeps_modes() {
    let world = World::with_user();
    world.user_commits(r"git config filter.s.clean 'sed /^OUT/d'; printf '*.nb filter=s\n*.txt text\n' > .gitattributes
        printf 'cell\nOUT precious\n' > x.nb; seq 9 > y.nb; seq 9 | sed 's/$/\r/' > w.txt; chmod 600 a; touch run; chmod 640 run");
    let agent = "echo cell2 >> x.nb; sed -i s/1/one/ y.nb w.txt; echo two > a; chmod +x run";
    world
        .implement_around(
            [agent, "echo OUT later >> y.nb; sed -i s/9/nine/ w.txt", ""],
            "--authority edit",
        )
        .ok();
    assert_eq!(world.read("x.nb"), "cell\nOUT precious\ncell2\n");
    assert_eq!(world.read("y.nb"), "one\n2\n3\n4\n5\n6\n7\n8\n9\nOUT later\n");
    assert_eq!(world.read("w.txt"), "one\r\n2\r\n3\r\n4\r\n5\r\n6\r\n7\r\n8\r\nnine\r\n");
    assert_eq!(world.sh("stat -c %a a run"), "600\n750");
    world.edit("mv a b; echo more >> b").ok();
    world.bot("mv b c").errand("run implement x --agent bot --authority edit").exits(80);
    world.errand("task apply last").ok();
    assert_eq!(world.sh("stat -c %a c"), "600");
}

#[test]
fn git_commands_of_the_agent_s_never_take_back_the_user_s_changes() {
    let world = World::with_user();
    world.sh("git switch -qc work; echo mine > mine; echo mine >> README.md");
    for script in ["git reset -q --hard; git clean -qfd", "git stash", "git switch -q main"] {
        world.edit(&format!("{script}; echo x >> a")).ok();
        assert_eq!(
            world.sh("cat mine README.md; git checkout -q a"),
            "mine\n# Demo\nmine",
            "{script}"
        );
    }
}

#[test]
fn a_merge_in_progress_or_a_merge_driver_holds_the_task() {
    let world = World::with_user();
    world.user_commits(
        "seq 9 > lock; echo 'lock merge=ours' > .gitattributes; git config merge.ours.driver true",
    );
    world
        .implement_around(["sed -i s/1/one/ lock", "sed -i s/9/nine/ lock", ""], "--authority edit")
        .fails(83, "lock");
    world.sh("git checkout -q lock; git switch -qc other; git commit -qm o --allow-empty; git switch -q main");
    let merges = "git merge -q --no-ff --no-commit other";
    world
        .implement_around(["echo two > a", merges, ""], "--authority edit")
        .fails(83, "a merge in progress");
    world.sh("git merge --abort");
    world.errand("task apply last").ok();
    assert_eq!(world.read("a"), "two\n");
}

#[test]
fn a_full_disk_applies_nothing() {
    let world = World::with_user();
    world.user_commits("echo '*.big filter=z' > .gitattributes");
    world.bot("echo two > a; head -c 3M /dev/zero > z.big; errand report done ok");
    let script = "mkdir ../small; mount -t tmpfs -o size=2m none ../small; cp -a . ../small; cd ../small
        $0 run implement x --agent bot --authority edit || echo \"exit $?\"; git status --short; cat a
        mount -o remount,size=9m .; $0 task apply last; wc -c z.big a";
    let outcome = Outcome::of(world.program("unshare").args([
        "--map-root-user",
        "--mount",
        "sh",
        "-ec",
        script,
        ERRAND,
    ]));
    outcome.fails(0, "No space left").prints("exit 83\none\n").prints("3145732 total");
}

#[test]
fn no_object_of_the_user_s_holds_a_filtered_path_unfiltered() {
    let world = World::with_user();
    world.user_commits(&format!("{VAULT}; echo moved > plain"));
    let script = "echo first > vault/new; git add .; git commit -qm one; echo second > vault/new; git mv plain vault/plain
        git commit -qam two; echo stashed > vault/old; git stash -q; echo third > vault/loose";
    let outcome =
        world.implement(script, "--check 'grep third vault/loose && grep hello vault/old'").ok();
    let branch = text(&outcome.task()["branch"]);
    assert_eq!(world.git(&format!("log --format=%s main..{branch}")), "Work\ntwo\none");
    let shown = world.git(&format!(
        "show {branch}~2:vault/new {branch}:vault/new {branch}:vault/plain {branch}:vault/old"
    ));
    assert_eq!(shown, "svefg\nfrpbaq\nzbirq\nuryyb");
    world.implement(": > .gitattributes; echo fourth > vault/new", "").fails(83, ".gitattributes");
    assert_eq!(world.sh("git cat-file --batch-all-objects --batch | grep -acxE 'first|second|third|fourth|stashed' || true"), "0");

    world.user_commits("echo 'locked/** filter=git-crypt' >> .gitattributes");
    world
        .implement("mkdir locked; echo x > locked/x", "")
        .fails(83, "git-crypt, which is not set up here");
}

#[test]
fn no_hook_or_filter_script_that_the_agent_wrote_is_run() {
    let world = World::with_user();
    let marker = world.outside("ran");
    world.user_commits("echo cat > filter.sh; git config filter.f.clean 'sh filter.sh'; git config filter.f.smudge 'sh filter.sh'
        echo '*.x filter=f' > .gitattributes; touch tool; mkdir -p .git/hooks
        printf '#!/bin/sh\\nsh $(echo to)ol' > .git/hooks/reference-transaction; chmod +x .git/hooks/*");
    let plant = format!("echo 'touch {}' >>", marker.display());
    world
        .implement(&format!("{plant} filter.sh; echo x > new.x"), "--check true")
        .fails(83, "filter.sh");
    world.edit(&format!("{plant} tool")).ok();
    assert!(!marker.exists());
}

#[test]
fn commits_are_signed_as_the_user_s_own_would_be() {
    let world = World::with_user();
    world.sh("printf '#!/bin/sh\\ncat >/dev/null; test -e ~/unlocked || exit 1; printf \"\\\\n[GNUPG:] SIG_CREATED \\\\n\" >&2; echo SIGNATURE' > ~/sign
        chmod +x ~/sign; git config gpg.program ~/sign; git config commit.gpgsign true");
    world
        .implement("touch b; git add b; git commit -qm b; touch c", "--check true")
        .fails(83, "signing failed");
    world.sh("touch ~/unlocked");
    let task = world.json("task apply last")["task"].take();
    let branch = text(&task["branch"]);
    assert_eq!(
        world.sh(&format!("git log --format=raw main..{branch} | grep -c 'gpgsig SIGNATURE'")),
        "2"
    );
    assert_eq!(task["checked_commit"], world.git(&format!("rev-parse {branch}")));
}

#[test]
fn a_branch_named_errand_is_no_obstacle() {
    let world = World::with_user();
    world.git("switch -qc errand");
    let outcome = world.implement("touch b; git add b; git commit -qm b", "");
    assert_has(&text(&outcome.task()["branch"]), "errand-work-");
    assert_eq!(world.delivered_paths(outcome), "b");
}

#[test]
fn what_is_held_back_is_decided_by_what_would_run() {
    let world = World::with_user();
    world.user_commits("mkdir -p s docs .git/hooks; touch s/hook s/called.sh s/alias s/config s/plain docs/rules; chmod +x s/hook
        ln -s hook s/hop; ln -s ../../s/hop .git/hooks/pre-commit; echo 'sh s/called.sh s/plain' > .git/hooks/pre-push
        ln -s docs/rules CLAUDE.md; git config include.path ../s/config; git config --add include.path ../s/missing
        git config alias.x '!sh s/alias'");
    for (script, path) in [
        ("echo x >> s/hook", "s/hook"),
        ("ln -sf plain s/hop", "s/hop"),
        ("echo x >> s/called.sh", "s/called.sh"),
        ("echo x >> s/alias", "s/alias"),
        ("echo '#' >> s/config", "s/config"),
        ("touch s/missing", "s/missing"),
        ("echo x >> docs/rules", "docs/rules"),
        ("mkdir -p d/objects d/refs; touch d/objects/k d/refs/k d/HEAD", ": d"),
    ] {
        assert_has(&world.edit(script).fails(83, "would later run unconfined").stderr, path);
    }
    world.edit("echo x >> s/plain; mkdir -p d/objects; touch d/objects/k d/HEAD docs/other; echo '*.a text' > .gitattributes").ok();
}

#[test]
fn a_file_that_was_once_committed_plain_is_still_filtered() {
    let world = World::with_user();
    world.user_commits("mkdir vault; echo early > vault/late");
    world.user_commits(&format!(
        "mv vault kept; {VAULT}; mv kept/late vault; git add --renormalize ."
    ));
    let outcome = world
        .implement(
            "touch vault/late; cp vault/late vault/copy; git checkout -q HEAD -- vault/old",
            "",
        )
        .ok();
    assert_eq!(world.git(&format!("show {}:vault/copy", text(&outcome.task()["branch"]))), "rneyl");
    assert_eq!(world.delivered_paths(outcome), "vault/copy");
    // What git restores from history is in its stored form, and is not filtered twice.
    world.user_commits("echo changed > vault/old");
    assert_eq!(
        world.delivered(world.implement("git checkout -q HEAD~ -- vault/old", ""), "vault/old"),
        "uryyb"
    );
}

#[test]
fn filters_hold_wherever_the_user_has_set_them() {
    let world = World::with_user();
    world.user_commits(&format!("git switch -qc deploy; {VAULT}"));
    world.sh("git switch -q main; echo 'new filter=v' > .gitattributes");
    let script = "git switch -q deploy; echo first > vault/f; git add .; git commit -qm f; git switch -q main; echo second > new";
    world.implement(script, "").ok();
    world.sh("echo 'locked filter=git-crypt' > .gitattributes; echo third > locked");
    world.edit("touch b").ok();
    assert_eq!(
        world.sh(
            "git cat-file --batch-all-objects --batch | grep -acxE 'first|second|third' || true"
        ),
        "0"
    );

    world.user_commits("printf '[attr]hidden filter=v\\na hidden\\n' > .gitattributes");
    world.edit("sed -i 2d .gitattributes").fails(83, ".gitattributes");
}

#[test]
fn the_project_s_attributes_come_before_the_user_s_global_ones() {
    let world = World::with_user();
    world.user_commits("mkdir -p ~/.config/git; echo '* text' > ~/.config/git/attributes; echo '*.bat -text' > .gitattributes");
    for ending in ["", "git add .; git commit -qm x"] {
        let task =
            world.implement(&format!("printf 'x\\r\\n' | tee a.bat b\n{ending}"), "").ok().task();
        let sizes = format!(
            "git ls-tree --format='%(objectsize)' {} a.bat b; git rev-list --count HEAD..{0}",
            text(&task["branch"])
        );
        assert_eq!(world.sh(&sizes), "3\n2\n1");
    }
}

#[test]
fn a_new_program_on_the_user_s_path_is_held_back() {
    let mut world = World::with_user();
    world.user_commits("mkdir bin; touch bin/tool; chmod +x bin/tool");
    world.env.push((
        "PATH".into(),
        format!("{}/bin:{}", world.project.display(), std::env::var("PATH").unwrap()),
    ));
    for name in ["git", "ls"] {
        world
            .edit(&format!("cp bin/tool bin/{name}"))
            .fails(83, &format!("unconfined: bin/{name}"));
    }
    world.edit("echo : > bin/tool").ok();
}

#[test]
fn a_conflict_can_be_applied_with_markers() {
    let world = World::with_user();
    world
        .implement_around(["echo theirs > a; touch b", "echo mine > a", ""], "--authority edit")
        .fails(83, "--markers");
    assert_eq!(world.json("task apply last --markers")["task"]["state"], "completed");
    assert_eq!(world.read("a"), "<<<<<<< yours\nmine\n=======\ntheirs\n>>>>>>> agent\n");
}

#[test]
fn installed_packages_are_never_delivered_unseen_or_kept() {
    let world = World::with_user();
    world.user_commits("echo node_modules > .gitignore");
    let installs = "mkdir -p node_modules/p; touch node_modules/p/i";
    world
        .implement(&format!("{installs}; git add -f node_modules"), "")
        .fails(83, "installed packages");
    let task = world.implement(installs, "").ok().task();
    assert_has(&task["runs"][0]["warnings"].to_string(), "only packages and build outputs");
    assert!(!world.home.join("profiles/default/tasks").join(text(&task["id"])).exists());
}

#[test]
fn the_agent_s_git_gives_back_filtered_files_as_they_looked() {
    let world = World::with_user();
    world.user_commits(&format!(
        "{VAULT}; git config filter.s.clean 'sed /^OUT/d'; echo '*.nb filter=s' >> .gitattributes
        printf 'cell\\nOUT precious\\n' > x.nb"
    ));
    let script = "echo more | tee -a x.nb vault/old; git diff | grep -x ' hello'; git stash -q; git stash drop -q; echo agent | tee -a x.nb vault/old";
    assert_eq!(world.delivered(world.implement(script, ""), "vault/old"), "uryyb\nntrag");
    world.edit(script).ok();
    assert_eq!(world.sh("cat x.nb vault/old"), "cell\nOUT precious\nagent\nhello\nagent");
}

#[test]
fn a_lock_that_a_killed_git_left_on_errand_s_branch_is_no_obstacle() {
    let world = World::with_user();
    let task = text(&world.implement("touch .envrc", "").exits(83).task()["id"]);
    world.write(&format!(".git/refs/heads/errand/work-{}.lock", &task[..8]), "");
    assert_eq!(world.delivered_paths(world.errand("task apply last --json")), ".envrc");
}

#[test]
fn the_agent_s_git_can_stash_and_merge_filtered_files() {
    let world = World::with_user();
    world.user_commits(VAULT);
    let script = "echo stashed >> vault/old; git stash -q; touch vault/old; test -z \"$(git status -s)\"; git stash pop -q
        git switch -qc side; git commit -qam side; git switch -q -; git merge -q side";
    assert_eq!(world.delivered(world.implement(script, ""), "vault/old"), "uryyb\nfgnfurq");
}

#[test]
fn a_stored_form_is_known_however_it_entered_the_history() {
    let in_a_merge = "git switch -qc side; echo side > vault/old; git commit -qam side; git switch -q main
        echo main > vault/old; git commit -qam main; git merge -q side || true; echo wanted > vault/old";
    let before_its_attribute =
        "git rm -q --cached .gitattributes; echo wanted > vault/old; git commit -qam early";
    for history in [in_a_merge, before_its_attribute] {
        let world = World::with_user();
        world.user_commits(VAULT);
        world.user_commits(history);
        world.user_commits("echo latest > vault/old");
        let outcome = world.implement("git checkout -q HEAD~ -- vault/old", "");
        assert_eq!(world.delivered(outcome, "vault/old"), "jnagrq");
    }
}

#[test]
fn a_filter_that_the_user_s_attributes_rule_out_fails_the_save() {
    let world = World::with_user();
    world.user_commits(&format!("{VAULT}; echo '* !filter' > .gitattributes"));
    let script = "echo 'new filter=v' >> .gitattributes; echo plain > new";
    world.implement(script, "").prints("your own attributes rule that out");
    assert_lacks(&world.git("log --all -p"), "+plain");
}

#[test]
fn a_lock_on_the_packed_refs_does_not_stop_a_delivery() {
    let world = World::with_user();
    world.implement("touch .envrc", "").exits(83);
    world.write(".git/packed-refs.lock", "");
    assert_eq!(world.delivered_paths(world.errand("task apply last --json")), ".envrc");
}

#[test]
fn line_ends_change_only_where_git_would_store_the_change() {
    let world = World::with_user();
    world.user_commits("echo 'text text' > .gitattributes; printf 'a\\r\\n' | tee text exact");
    world.edit("rm text; git checkout -q text; echo b >> text; printf 'a\\nb\\n' > exact").ok();
    assert_eq!(world.sh("cat -A text exact"), "a^M$\nb^M$\na$\nb$");
}

#[test]
fn a_filtered_file_that_was_only_moved_and_put_back_is_no_conflict() {
    let world = World::with_user();
    world.user_commits(
        "git config filter.s.clean 'sed /^OUT/d'; echo 'n filter=s' > .gitattributes; printf 'a\\nOUT 1\\n' > n",
    );
    world
        .implement_around(["rm n", "sed -i s/1/2/ n", "true"], "--authority edit")
        .fails(83, "conflict");
    world.implement_around(["rm n", "mv n away; mv away n", "true"], "--authority edit").ok();
    assert!(!world.project.join("n").exists());
}
