//! The project runs in a workspace as it does for its user.

use crate::support::peer::Peer;
use crate::support::*;

#[test]
fn it_is_at_the_project_s_path_and_has_what_git_ignores() {
    let world = World::with_user();
    world.user_commits("printf 'deps\\n*.gen\\n' > .gitignore; mkdir -p pkg/src; touch pkg/src/f; large deps; large pkg/deps
        echo made > pkg/src/v.gen; ln -s ../a deps/link");
    let script = "pwd; ls deps pkg/deps | wc -l; cat pkg/src/v.gen deps/link; git status --short";
    for authority in ["research", "edit", "commit"] {
        assert_eq!(
            world.seen(authority, script),
            format!("{}\n604\nmade\none", world.project.display())
        );
    }
    let outcome = world.implement(
        "rm -r deps pkg/deps; mkdir deps; git mv pkg/src pkg/lib; echo x > pkg/lib/v.gen",
        "",
    );
    assert_eq!(world.delivered_paths(outcome), "pkg/lib/f pkg/src/f");
    assert_eq!(world.sh("ls deps pkg/deps | wc -l; cat pkg/src/v.gen"), "604\nmade");
}

#[test]
fn what_the_user_does_afterwards_does_not_show() {
    let world = World::with_user();
    world.user_commits("echo deps > .gitignore; large deps");
    let meanwhile =
        "echo two > a; echo new > later; echo KEY=1 > .env; git add a later; git commit -qm Later";
    for authority in ["research", "edit", "commit"] {
        let after = "test \"$(cat a; ls -A; git log --oneline)\" = \"$before\"";
        let script = ["before=$(cat a; ls -A; git log --oneline)", meanwhile, after];
        world.implement_around(script, &format!("--authority {authority}")).ok();
        world.sh("rm .env; git reset -q --hard HEAD~");
    }
}

#[test]
fn a_queued_task_starts_from_what_was_submitted_whatever_git_collects() {
    let world = World::with_user();
    world.config("max_parallel = 1");
    let first = world.detach(&format!("{GATE}; errand report done ok"));
    world.sh("echo submitted > a");
    world.bot("errand report done $(cat a)");
    let queued = text(&world.json("run ask x --agent bot --detach")["task"]["id"]);
    world.sh("git checkout -q a; git reflog expire --expire=now --all; git gc -q --prune=now");
    world.open_gate();
    world.errand(&format!("task wait {first} {queued}")).ok();
    assert_eq!(world.task(&queued)["summary"], "submitted");
    assert_eq!(world.git("for-each-ref refs/errand"), "");
}

#[test]
fn a_task_that_waits_for_an_edit_sees_it() {
    let world = World::with_user();
    let first =
        world.implement(&format!("{GATE}; echo edited > a"), "--authority edit --detach").task();
    world.bot("errand report done $(cat a)");
    world.json(&format!("run ask x --agent bot --detach --after {}", text(&first["id"])));
    world.open_gate();
    assert_eq!(world.json("task wait last")["task"]["summary"], "edited");
}

#[test]
fn research_sees_uncommitted_changes_as_such_and_its_writes_are_thrown_away() {
    let world = World::with_user();
    world.sh("echo staged > a; git add a; echo more >> README.md; echo new > b; head -c 9M /dev/zero > big
        git init -q nested; echo n > nested/n");
    let seen = world.seen(
        "research",
        "git status --short; git branch --show-current; wc -c < big; cat nested/n; rm a; touch c",
    );
    assert_eq!(seen, " M README.md\nM  a\n?? b\nmain\n9437184\nn");
    assert_eq!(world.sh("cat a; ls"), "staged\nREADME.md\na\nb\nbig\nnested");
    assert_eq!(
        world.sh("git cat-file --batch-all-objects --batch-check | grep -c 9437184 || true"),
        "0"
    );
}

#[test]
fn secret_names_are_absent_unless_committed_or_in_a_package() {
    let world = World::with_user();
    world.user_commits("printf '.env\\nout\\nsmall\\nnode_modules\\n*.key\\n' > .gitignore; echo committed > .env.test");
    world.sh("large out; mkdir -p small node_modules/tls; echo SECRET >> .env.test; echo template > .env.example
        for file in .env tls.key id_rsa out/.env small/a.pem; do echo SECRET > $file; done
        echo public > node_modules/tls/ca.pem; git add id_rsa");
    for authority in ["research", "edit"] {
        let script = "cat .env.test .env.example node_modules/tls/ca.pem; ls -d .env tls.key id_rsa out/.env small/a.pem
            grep -rs SECRET .; git log --all -p | grep SECRET";
        assert_eq!(world.seen(authority, script), "committed\ntemplate\npublic");
    }
    let notes = world.implement("true", "--check true").ok().task()["notes"].to_string();
    assert_has(&notes, ".env, tls.key");
}

#[test]
fn hide_leaves_out_more_for_agents_and_plugins() {
    let world = World::with_user();
    world.user_commits("echo \"hide = ['data/', '*.db']\" > errand.toml; echo out > .gitignore; mkdir data; echo row > data/t");
    world.sh(
        "large out; echo row > out/x.db; echo row > new.db; echo PRIVATE >> data/t; echo two >> a",
    );
    assert_eq!(
        world.seen("research", "grep -rs row . --exclude-dir=.git; git status --short"),
        " M a"
    );
    assert_lacks(&world.errand("run review --dry-run").ok().prints("+two").stdout, "PRIVATE");
    assert_eq!(
        world.delivered_paths(world.implement("echo x > b; git add -A; git commit -qm b", "")),
        "b"
    );
    world.write("errand.toml", "hide = ['a{']");
    world.errand("run ask x --agent echo").fails(78, "hide");
}

#[test]
fn files_look_as_they_do_to_the_user() {
    let world = World::with_user();
    world.user_commits(&format!(
        "{VAULT}\n{SUBMODULE}\necho '*.txt text' >> .gitattributes; printf 'x\\r\\n' > w.txt
        chmod 600 a; touch -d 2020-01-01 a"
    ));
    let script = "cat vault/old lib/l; wc -c < w.txt; stat -c '%a %Y' a; git -C lib log --format=%s; git status --short";
    assert_eq!(world.seen("commit", script), world.sh(script));
    // Now from git, since the user has other versions.
    world.sh("echo other | tee vault/old lib/l");
    assert_eq!(world.seen("commit", "cat vault/old lib/l"), "hello\nin-lib");
    assert_eq!(world.seen("edit", "cat vault/old lib/l"), "other\nother");
}

#[test]
fn a_sparse_blobless_clone_keeps_its_cone_and_a_linked_worktree_works() {
    let mut world = World::with_user();
    world.user_commits(
        "mkdir app other; echo a > app/a; echo o > other/o; git config uploadpack.allowFilter true",
    );
    world.sh("git clone -q --filter=blob:none --sparse file://$PWD ../clone; git -C ../clone sparse-checkout set --sparse-index app
        git worktree add -q ../linked");
    for (project, seen) in [("clone", "README.md a app"), ("linked", "README.md a app other")] {
        world.project = world.outside(project);
        assert_eq!(world.seen("commit", "echo $(ls; git status --short)"), seen);
        let outcome =
            world.implement("echo b >> app/a; git commit -qam b", "--check 'grep b app/a'");
        assert_eq!(world.delivered_paths(outcome), "app/a");
    }
}

#[test]
fn git_works_on_a_config_without_credentials() {
    let world = World::with_user();
    world.sh("printf '[http]\\nextraheader = SECRET\\n' > ../included; git config include.path $PWD/../included
        git remote add origin https://me:SECRET@git.example/x.git; git tag v1; echo clone > .git/info/exclude
        git init -q --bare clone/bare; git -C clone/bare remote add origin https://me:SECRET@git.example/z.git
        git init -q clone; git -C clone remote add origin https://me:SECRET@git.example/y.git");
    let seen = world.seen("research", "git describe --tags; git remote get-url origin; git config -l | grep SECRET; grep -rs SECRET .");
    assert_eq!(seen, "v1\nhttps://git.example/x.git");
}

#[test]
fn package_stores_are_lent_without_credentials_and_never_written() {
    let world = World::with_user();
    world.sh("cd; mkdir -p .cargo/registry .m2/repository .cache/uv; echo crate > .cargo/registry/c; echo wheel > .cache/uv/w
        echo jar > .m2/repository/j; echo SECRET > .cargo/credentials.toml
        printf '[build]\\njobs = 3\\n[registry]\\ntoken = \"SECRET\"\\n' > .cargo/config.toml
        echo '<settings><servers>SECRET</servers><mirrors>mine</mirrors></settings>' > .m2/settings.xml");
    let script = "cat $CARGO_HOME/registry/c $UV_CACHE_DIR/w ~/.m2/repository/j; echo $CARGO_HOME
        grep -hos 'jobs = 3\\|mine' $CARGO_HOME/config.toml ~/.m2/settings.xml; grep -Rs SECRET $CARGO_HOME ~/.m2/
        echo changed > $CARGO_HOME/registry/c; rm $UV_CACHE_DIR/w";
    let expected =
        format!("crate\nwheel\njar\n{}\njobs = 3\nmine", world.outside("user/.cargo").display());
    for _ in 0..2 {
        assert_eq!(world.seen("commit", script), expected);
    }
    assert_eq!(world.sh("cat ~/.cargo/registry/c ~/.cache/uv/w"), "crate\nwheel");
}

#[test]
fn tmp_is_private_and_a_linked_toolchain_is_readable() {
    let mut world = World::with_user();
    let outside = tempfile::NamedTempFile::new_in("/tmp").unwrap();
    world.sh("cd; mkdir -p bin sdk/bin sdk/pkg/tool sdk/src; echo library > sdk/src/std; echo private > notes
        printf '#!/bin/sh\\ncat $(dirname $(readlink -f $0))/../src/std' > sdk/bin/tool; chmod +x sdk/bin/tool; ln -s ../sdk/bin/tool bin");
    let path =
        format!("{}:{}", world.outside("user/bin").display(), std::env::var("PATH").unwrap());
    world.env.push(("PATH".into(), path));
    let (seen, notes) = (outside.path().display(), world.outside("user/notes"));
    let script = format!("echo $TMPDIR; ls {seen}; echo x > {seen}; tool; cat {}", notes.display());
    assert_eq!(world.seen("research", &script), "/tmp\nlibrary");
    assert_eq!(outside.path().metadata().unwrap().len(), 0);
}

#[test]
fn nothing_passes_to_the_next_task_through_the_checkout() {
    let world = World::with_user();
    world.user_commits(
        "echo deps > .gitignore; mkdir -p d/e; echo f > d/e/f; echo g > d/g; large d/deps",
    );
    let look = "find . -path ./.git -prune -o -printf '%p %m %y\\n' | sort | md5sum; cat a d/g; git config user.x
        python3 -c 'import os; print(os.listxattr(\"d/e\"))'";
    let expected = world.seen("research", look);
    for mischief in [
        "cp -p a /tmp/a; echo two > a; touch -r /tmp/a a; git config user.x y; chmod 500 d/e; mkfifo p",
        "python3 -c 'import os; os.setxattr(\"d/e\", \"user.x\", b\"y\")'",
        "rm -r d; mkdir d; echo g > d/g; mkdir d/empty",
        "rm -r d .git a; ln -s /etc d; mkdir a",
    ] {
        world.seen("research", mischief);
        assert_eq!(world.seen("research", look), expected, "{mischief}");
    }
    let checkouts = std::fs::read_dir(world.home.join("profiles/default/checkouts")).unwrap();
    assert_eq!(checkouts.count(), 1);
}

#[test]
fn what_no_overlay_can_lend_is_copied() {
    let world = World::with_user();
    world.user_commits("echo deps > .gitignore; mkdir deps");
    world.bot("ls deps | wc -l > count; rm deps/1; errand report done ok");
    let script = format!(
        "{LARGE}; mount -t tmpfs none deps; large deps
        $0 run implement x --agent bot --authority edit --check 'test -e deps/1'; test -e deps/1"
    );
    Outcome::of(world.program("unshare").args([
        "--map-root-user",
        "--mount",
        "sh",
        "-ec",
        &script,
        ERRAND,
    ]))
    .ok();
    assert_eq!(world.read("count"), "300\n");
}

#[test]
fn only_set_up_reaches_the_hosts_that_its_project_is_granted() {
    let world = World::with_user();
    let registry = Peer::start(|call| call.respond(200, "", "hello\n"));
    let host = registry.url.trim_start_matches("http://");
    let address = host.replace(':', "/");
    world.write("fetch.sh", format!("exec 3<>/dev/tcp/{address} && printf 'GET / HTTP/1.1\\r\\nHost: x\\r\\nConnection: close\\r\\n\\r\\n' >&3 && grep hello <&3"));
    world.user_commits("");
    let run = || {
        world.implement(
            "if bash fetch.sh; then exit; fi; touch b",
            "--setup 'bash fetch.sh' --check '! bash fetch.sh'",
        )
    };
    world.config(&format!("[projects.'/elsewhere']\nsetup_hosts = ['{host}']"));
    run().fails(80, "the set-up exited");
    world.config(&format!("[projects.'{}']\nsetup_hosts = ['{host}']", world.project.display()));
    run().ok();
    // For the check's first trial, for the agent and for the check.
    assert_eq!(registry.request_count(), 3);
    world.config("[projects.relative]");
    world.errand("task list").fails(78, "must start with / or ~/");
}

#[test]
fn a_fetched_commit_cannot_name_a_path_outside_the_workspace() {
    let world = World::with_user();
    world.sh("git init -q --bare -b main ../remote; git remote add origin ../remote; git push -q origin main");
    world.bot("errand report done ok");
    for entries in ["040000 tree $inner\\t..", "120000 blob $blob\\td\\n040000 tree $inner\\td"] {
        world.sh(&format!("blob=$(printf /tmp | git hash-object -w --stdin); inner=$(printf \"100644 blob $blob\\tf\" | git mktree)
            git push -qf origin $(git commit-tree -p HEAD -m bad $(printf \"{entries}\" | git mktree)):refs/pull/1/head"));
        world.errand("run review --pr 1 --agent bot").fails(80, "invalid path");
    }
}

#[test]
fn the_user_s_tree_stays_hidden_where_nothing_can_be_watched() {
    let world = World::with_user();
    world.user_commits("echo deps > .gitignore; large deps");
    world.sh("echo KEY=1 > .env; touch untracked");
    world.bot("errand report done \"$(echo $(ls -A))\"");
    let script = "echo 0 > /proc/sys/user/max_inotify_watches; $0 run implement x --agent bot";
    let outcome = Outcome::of(world.program("unshare").args([
        "--map-root-user",
        "sh",
        "-ec",
        script,
        ERRAND,
    ]));
    outcome.ok().prints("\n.git .gitignore README.md a deps\n");
}

#[test]
fn folders_outside_the_project_are_lent_at_the_user_s_word() {
    let mut world = World::with_user();
    world.sh("mkdir ../sibling ../built; echo library > ../sibling/l; echo KEY=1 > ../sibling/.env; echo output > ../built/o
        cd ../sibling; git init -q; mkdir .git/git-crypt; echo key > .git/git-crypt/k; echo 'hide = [\"own\"]' > errand.toml; echo own > own");
    world.user_commits("touch Cargo.toml");
    world.sh("git worktree add -q ../linked");
    let script = "git -C ../sibling rev-parse || exit; cat ../sibling/l ../sibling/.env ../sibling/own ../sibling/.git/git-crypt/k $CARGO_TARGET_DIR/o; echo changed | tee ../sibling/l $CARGO_TARGET_DIR/o >/dev/null";
    assert_eq!(world.seen("commit", script), "");
    world.config(&format!("[projects.'{}']\nlend = ['../sibling']", world.project.display()));
    world.env.push(("CARGO_TARGET_DIR".into(), world.outside("built").to_str().unwrap().into()));
    assert_eq!(world.seen("commit", script), "library\noutput");
    world.project = world.outside("linked");
    assert_eq!(world.seen("commit", script), "library\noutput");

    world.config(&format!("[projects.'{}']\nlend = ['..']", world.project.display()));
    world.implement("true", "").fails(80, "cannot be lent");
}

#[test]
fn an_environment_or_linked_packages_need_no_ignore_rule() {
    let world = World::with_user();
    world.sh("mkdir venv env ../packages; touch venv/pyvenv.cfg env/source.py ../packages/p; ln -s ../packages node_modules");
    assert_eq!(
        world.seen("commit", "ls venv/* env/* node_modules/*; git status --short"),
        "node_modules/p\nvenv/pyvenv.cfg"
    );
}

#[test]
fn a_change_to_a_lent_folder_during_the_run_is_reported() {
    let world = World::with_user();
    world.user_commits("echo out > .gitignore; large out");
    let task = world.implement_around(["touch b", "echo built > out/1", ""], "").ok().task();
    assert_has(
        &task["runs"][0]["warnings"].to_string(),
        "you changed these lent folders meanwhile: out",
    );
}

#[test]
fn a_build_folder_that_cannot_be_shared_gives_way_to_a_private_one() {
    let mut world = World::with_user();
    world.sh("mkdir ../built; echo output > ../built/o");
    world.env.push(("CARGO_TARGET_DIR".into(), world.outside("built").to_str().unwrap().into()));
    let script =
        "test ! -e $CARGO_TARGET_DIR/o; mkdir -p $CARGO_TARGET_DIR; touch $CARGO_TARGET_DIR/new b";
    assert_eq!(world.delivered_paths(world.implement(script, "")), "b");
    world.user_commits("touch Cargo.toml");
    world.env.push(("ERRAND_NO_NAMESPACES".into(), "1".into()));
    assert_eq!(world.delivered_paths(world.implement(script, "")), "b");
}
