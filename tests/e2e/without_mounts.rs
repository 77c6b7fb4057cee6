//! Without user namespaces, what is lent is copied, and made to name the workspace.

use std::path::Path;

use crate::support::*;

/// Shell that makes the package `shop`, and an environment at `$1` with an editable install of it.
const EDITABLE: &str = "editable() { mkdir -p src/shop; echo 'total = 1' > src/shop/__init__.py
    python3 -m venv --without-pip $1; site=$(echo $1/lib/python3*/site-packages); echo $PWD/src > $site/shop.pth; }";

fn world() -> World {
    let mut world = World::with_user();
    world.sh("printf 'node_modules\\n.venv\\n' >> .git/info/exclude");
    world.env.push(("ERRAND_NO_NAMESPACES".into(), "1".into()));
    world
}

/// What `source bin/activate` does.
fn activate(world: &mut World, environment: &Path) {
    let path = format!("{}/bin:{}", environment.display(), world.sh("echo $PATH"));
    world.env.push(("PATH".into(), path));
    world.env.push(("VIRTUAL_ENV".into(), environment.display().to_string()));
}

/// The user's tree has a total of 1, so a check that reads it passes for any change.
fn assert_checks_the_agent_s_total(world: &World, program: &str) {
    for flags in ["", "--unconfined"] {
        let run = |wanted| {
            let check = format!("{flags} --check '{program} | grep -x {wanted}'");
            world.implement("echo 'total = 22' > src/shop/__init__.py", &check)
        };
        assert_eq!(world.delivered_paths(run(22)), "src/shop/__init__.py");
        run(1).fails(80, "the check exited");
    }
}

#[test]
fn large_folders_are_copied_without_their_secrets_and_the_user_s_stay_as_they_are() {
    let world = world();
    world.user_commits("echo deps > .gitignore; echo 'hide = [\"*.db\"]' > errand.toml; large deps; large pkg/node_modules
        touch pkg/f deps/.env deps/own.db; echo users > deps/1");
    let has_all =
        "test $(ls -A deps | wc -l) = 300 && test -e pkg/node_modules/7 && grep users deps/1";
    let script =
        format!("{has_all} || exit; echo agents > deps/1; rm -r pkg/node_modules; touch b");
    let outcome = world.implement(&script, &format!("--check '{has_all}'"));
    assert_eq!(world.delivered_paths(outcome), "b");
    assert_eq!(
        world.sh("cat deps/1; stat -c %h deps/2; ls pkg/node_modules/7"),
        "users\n1\npkg/node_modules/7"
    );
}

#[test]
fn an_activated_environment_and_its_scripts_run_the_workspace_s_code() {
    let mut world = world();
    world.user_commits(&format!("{EDITABLE}; editable .venv
        printf '#!%s\\nimport shop; print(shop.total)' $PWD/.venv/bin/python > .venv/bin/total; chmod 555 .venv/bin/total"));
    assert_checks_the_agent_s_total(&world, ". .venv/bin/activate; total");
    let environment = world.project.join(".venv");
    activate(&mut world, &environment);
    assert_checks_the_agent_s_total(&world, "total");
}

#[test]
fn an_environment_outside_the_project_imports_the_workspace_s_code() {
    let mut world = world();
    world.user_commits(&format!(
        "{EDITABLE}; editable ../env; echo 'import shop; print(shop.total)' > t.py"
    ));
    let environment = world.outside("env");
    activate(&mut world, &environment);
    assert_checks_the_agent_s_total(&world, "python t.py");
    world.sh("cd ../env/lib/*/site-packages; echo \"MAPPING = {'shop': '$(cat shop.pth)/shop'}\" > __editable___shop_finder.py; rm shop.pth");
    assert_checks_the_agent_s_total(&world, "python t.py");
}

#[test]
fn links_lead_to_the_workspace_or_to_where_they_did() {
    let world = world();
    world.user_commits("mkdir -p node_modules pkg ../packages; touch pkg/f; echo outside > ../packages/p; ln -s $PWD ../alias
        ln -s ../../packages pkg/node_modules; cd node_modules; ln -s ../a near; ln -s $OLDPWD/a absolute
        ln -s ../../$(basename $OLDPWD)/a around; ln -s $(dirname $OLDPWD)/alias/a aliased");
    let script = "echo two > a; cat node_modules/* pkg/node_modules/p; git checkout -q a";
    assert_eq!(world.seen("commit", script), "two\ntwo\ntwo\ntwo\noutside");
}

#[test]
fn only_files_that_hold_paths_are_rewritten_and_none_counts_as_work() {
    let world = world();
    world.user_commits(
        "printf 'out\\n' > .gitignore; mkdir -p out node_modules/.bin node_modules/p",
    );
    world.sh("git init -q own; for f in out/data out/x.pc node_modules/.bin/p node_modules/p/i.js own/Makefile; do pwd > $f; done");
    let rewritten = world.seen("edit", "grep -rlF $PWD out node_modules own/Makefile | sort");
    assert_eq!(rewritten, "node_modules/.bin/p\nout/x.pc");
    let outcome = world.edit("true").ok();
    assert_lacks(&outcome.stdout, "x.pc");
    let task = text(&outcome.task()["id"]);
    assert!(!world.stored(&format!("tasks/{task}/ignored")).exists());
    assert_eq!(world.errand(&format!("task diff {task}")).stdout, "");
}

#[test]
fn a_build_output_with_the_project_s_path_compiled_in_is_left_out() {
    let world = world();
    world.user_commits("printf 'build\\ntarget\\n' > .gitignore; mkdir -p build/_deps/p-src target/debug/build/p/out
        pwd > build/CMakeCache.txt; touch target/.rustc_info.json; printf '\\0' > build/free.o
        for f in build/bound.o build/_deps/p-src/data target/debug/bound target/debug/build/p/out/kept.a; do printf '\\0x%sx' $PWD > $f; done");
    assert_eq!(
        world.seen(
            "commit",
            "grep -lx $PWD build/CMakeCache.txt; find build target/debug -type f ! -name '*.txt' | sort"
        ),
        "build/CMakeCache.txt\nbuild/_deps/p-src/data\nbuild/free.o\ntarget/debug/build/p/out/kept.a"
    );
}

#[test]
fn a_check_that_reaches_for_the_user_s_tree_fails_and_says_why() {
    let world = world();
    world.user_commits(
        "echo local.sh > .gitignore; echo \"grep one $PWD/a\" > local.sh; mkdir ../sibling",
    );
    world.implement("echo two > a", "--check 'sh local.sh'").fails(80, "names your own tree");
    world.config(&format!("[projects.'{}']\nlend = ['../sibling']", world.project.display()));
    world
        .implement("echo two > a", "--check 'test -d ../sibling'")
        .fails(80, "sibling is not lent");
}

#[test]
fn the_user_s_own_environment_is_shut() {
    let world = world();
    world.user_commits(&format!("{EDITABLE}; editable .venv"));
    let script = format!("cat {}/.venv/pyvenv.cfg; ls .venv/pyvenv.cfg", world.project.display());
    assert_eq!(world.seen("commit", &script), ".venv/pyvenv.cfg");
}

#[test]
fn a_store_is_copied_for_a_project_that_uses_it_and_a_check_gets_its_own() {
    let world = world();
    world.sh("mkdir -p ~/.m2/repository; echo users > ~/.m2/repository/p; echo secret > ~/.m2/settings-security.xml");
    assert_eq!(world.seen("commit", "cat ~/.m2/repository/p"), "");
    world.user_commits("touch pom.xml");
    assert_eq!(world.seen("commit", "ls ~/.m2/"), "repository");
    let check = "--check 'grep users ~/.m2/repository/p'";
    world.implement("echo agents > ~/.m2/repository/p; touch b", check).ok();
    assert_eq!(world.sh("cat ~/.m2/repository/p"), "users");
}

#[test]
fn cargo_s_store_is_read_in_place_unless_its_settings_hold_a_credential() {
    let world = world();
    world.user_commits("touch Cargo.toml; mkdir -p ~/.cargo/registry/cache; cd ~/.cargo; echo crate > registry/cache/c
        echo secret > credentials.toml; cd -");
    let script = "cd $CARGO_HOME; cat registry/cache/c credentials.toml; grep -c secret config.toml; echo x > registry/cache/c && echo wrote";
    assert_eq!(world.seen("commit", script), "crate");
    world.sh("printf '[registry]\\ntoken = \"secret\"' > ~/.cargo/config.toml");
    assert_eq!(world.seen("commit", script), "crate\n0\nwrote");
    assert_eq!(world.sh("cat ~/.cargo/registry/cache/c"), "crate");
}

#[test]
fn no_grant_shows_a_check_the_user_s_tree() {
    let mut world = World::with_user();
    world.user_commits("mkdir bin; echo true > bin/tool");
    let project = world.project.display().to_string();
    let path = format!("{project}/bin:{}", std::env::var("PATH").unwrap());
    world.env.extend([("ERRAND_NO_NAMESPACES".into(), "1".into()), ("PATH".into(), path)]);
    world.config(&format!(
        "[agents.reader]\nreadable = ['{project}']\n\
         command = ['sh', '-c', 'cp {project}/a copy && errand report done ok']"
    ));
    let check = format!("! cat {project}/a && ! cat {project}/bin/tool");
    let outcome = world.errand(&format!("run implement x --agent reader --check '{check}' --json"));
    assert_eq!(world.delivered_paths(outcome), "copy");
}

#[test]
fn nothing_is_copied_through_a_link_that_the_agent_made() {
    let mut world = World::with_user();
    world.user_commits("echo node_modules > .gitignore; mkdir other; touch other/a; large pkg/node_modules; touch pkg/a");
    let script = format!(
        "rm -rf pkg; ln -s {}/other pkg; errand report blocked Well; exit",
        world.project.display()
    );
    world.implement(&script, "").exits(83);
    world.env.push(("ERRAND_NO_NAMESPACES".into(), "1".into()));
    world.bot("errand report blocked Still").errand("task reply last More").exits(83);
    assert_eq!(world.sh("ls other"), "a");
}

#[test]
fn an_ignored_makefile_builds_the_agent_s_source() {
    let world = world();
    world.user_commits(
        "printf 'build/*\\n!build/.gitkeep\\n' > .gitignore; mkdir build; touch build/.gitkeep; echo true > source
         echo \"$PWD\" | tee build/CMakeCache.txt > build/note.txt
         printf 'out: %s/source\\n\\tcp $< out\\n' \"$PWD\" > rules.mk; echo 'rules.mk\nout' >> .gitignore; make -f rules.mk",
    );
    let check = "--check 'make -f rules.mk && sh out'";
    world.implement("echo false > source", check).fails(80, "the check exited with code 1");
    world.implement("grep -x $PWD build/note.txt; echo : > source", check).ok();
}

#[test]
fn a_token_in_a_comment_of_cargo_s_settings_stays_shut() {
    let world = world();
    world.sh("mkdir -p ~/.cargo/registry; echo '# token = \"old\"' > ~/.cargo/config.toml");
    let settings = world.outside("user/.cargo/config.toml");
    assert_eq!(world.seen("research", &format!("cat {} 2>/dev/null", settings.display())), "");
}

#[test]
fn what_set_up_leaves_in_the_temporary_folder_stays() {
    let flags = "--setup 'echo 1 > $TMPDIR/made' --check 'cat $TMPDIR/made'";
    world().implement("cp $TMPDIR/made copy", flags).ok();
}

/// errand's state is in the user's home, and on the same file system as `/var/tmp`.
fn world_at_home() -> World {
    let mut world = World::below("/var/tmp".as_ref());
    let home = world.outside("user/.local/share/errand");
    std::fs::create_dir_all(home.parent().unwrap()).unwrap();
    std::fs::rename(&world.home, &home).unwrap();
    world.home = home;
    world.env.push(("ERRAND_NO_NAMESPACES".into(), "1".into()));
    world
}

#[test]
fn the_workspace_s_path_is_short_plain_and_below_none_of_the_user_s_files() {
    let world = world_at_home();
    world.sh("touch ~/pyproject.toml");
    let check = "pwd | grep -qv /[.] && test $(pwd | wc -c) -lt 50 && \
                 (until test $PWD = /; do ! test -e pyproject.toml || exit; cd ..; done)";
    let outcome = world.implement(&format!("{check}; pwd > b"), &format!("--check '{check}'"));
    let place = world.delivered(outcome, "b");
    assert!(!Path::new(&place).parent().unwrap().exists(), "{place} is left");
}

#[test]
fn work_at_that_path_outlasts_its_supervisor_and_a_reply_finds_it_there_again() {
    let world = world_at_home();
    world.implement("pwd > first; errand report blocked Well; exit", "").exits(83);
    world.bot(&format!("grep -x $PWD first > second; errand report note written; {HANG}"));
    let task = world.start("task reply last More");
    world.await_event(&task, "run.progress");
    assert_has(&world.errand("task diff last").ok().stdout, "+++ b/second");
    let supervisor = world.processes_with("supervise")[0];
    kill(supervisor, rustix::process::Signal::KILL);
    world.errand("task wait last").exits(80);
    let place = world.git(&format!("show {}:second", text(&world.task(&task)["saved_ref"])));
    assert!(place.starts_with("/var/tmp/errand-"), "{place}");
    assert!(!Path::new(&place).parent().unwrap().exists(), "{place} is left");
}

#[test]
fn a_check_whose_program_is_out_of_reach_says_what_to_do() {
    let world = world();
    world.user_commits("mkdir ~/bin; echo true | tee tool > ~/bin/tool; chmod +x tool ~/bin/tool");
    let inside = format!("--check {}/tool", world.project.display());
    world.implement("touch b", &inside).fails(80, "Use a relative path");
    let outside = format!("--check {}", world.outside("user/bin/tool").display());
    world.implement("touch b", &outside).fails(80, "activate its environment");
}
