//! What a plugin can reach.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::support::*;

fn attempt(world: &World, task: &str, act: &str, arg: &str) -> Outcome {
    world.run(&["run", task, "--dry-run", "--json", "--act", act, &format!("--arg={arg}")])
}

fn body(outcome: Outcome) -> String {
    text(&outcome.ok().data()["brief"]).split("\n\n---\n").next().unwrap().into()
}

fn booby_trapped() -> World {
    let world = World::with_unruly();
    for path in ["docs/a.md", "docs/deep/b.md", "src/c.rs", ".env", "sub/.env.local", "tls.key"] {
        world.write(path, format!("content of {path}"));
    }
    fs::write(world.outside("secret"), "outside").unwrap();
    symlink(world.outside("secret"), world.project.join("docs/link.md")).unwrap();
    symlink(".env", world.project.join("inner-link")).unwrap();
    symlink(world.outside(""), world.project.join("up")).unwrap();
    fs::hard_link(world.outside("secret"), world.project.join("docs/hard.md")).unwrap();
    Outcome::of(world.program("mkfifo").arg("docs/pipe.md")).ok();
    world
}

#[test]
fn reads_stay_within_the_grant() {
    let world = booby_trapped();
    let read = attempt(&world, "narrow", "read", "docs/a.md");
    assert_eq!(read.data()["files_read"], json!(["docs/a.md"]));
    assert_eq!(body(read), "content of docs/a.md");
    for path in ["src/c.rs", "docs/deep/b.md", "src/missing"] {
        attempt(&world, "narrow", "read", path).fails(77, "outside the granted reads");
    }
    attempt(&world, "narrow", "read", "docs/missing.md").fails(64, "does not exist");
}

#[test]
fn even_the_widest_grant_stops_at_secrets_links_and_special_files() {
    let world = booby_trapped();
    let absolute = world.outside("secret");
    for (path, cause) in [
        ("../secret", "not a plain relative path"),
        (absolute.to_str().unwrap(), "not a plain relative path"),
        (".env", "secrets"),
        ("sub/.env.local", "secrets"),
        ("tls.key", "secrets"),
        (".git/config", "secrets"),
        ("docs/link.md", "link"),
        ("inner-link", "link"),
        ("up/secret", "link"),
        ("docs/hard.md", "single name"),
        ("docs/pipe.md", "regular file"),
        ("docs", "regular file"),
    ] {
        attempt(&world, "unruly", "read", path).fails(77, cause);
    }
}

#[test]
fn find_hides_what_open_refuses() {
    let world = booby_trapped();
    assert_eq!(
        body(attempt(&world, "unruly", "find", "**")),
        "found: README.md docs/a.md docs/deep/b.md src/c.rs."
    );
    assert_eq!(
        body(attempt(&world, "unruly", "find", "*/*.{md,rs}")),
        "found: docs/a.md src/c.rs."
    );
    assert_eq!(body(attempt(&world, "narrow", "find", "**")), "found: docs/a.md.");
    for glob in ["up/*", ".git/**"] {
        assert_eq!(body(attempt(&world, "unruly", "find", glob)), "found: .");
    }
    attempt(&world, "unruly", "find", "../*").fails(64, "not a relative glob");
}

#[test]
fn find_pages_through_many_files() {
    let world = World::with_unruly();
    for n in 0..2500 {
        world.write(&format!("many/{n}"), "");
    }
    assert_eq!(body(attempt(&world, "unruly", "find", "many/*")).matches("many/").count(), 2500);
}

#[test]
fn errand_s_own_state_is_closed() {
    let mut world = World::new();
    world.env.push(("ERRAND_HOME".into(), world.project.join("state").to_str().unwrap().into()));
    world.run(&["plugin", "install", "--yes", fixture("unruly.wasm").to_str().unwrap()]).ok();
    attempt(&world, "unruly", "read", "state/plugins/index.json").fails(77, "secrets");
}

#[test]
fn repository_facts_follow_the_grant() {
    let world = World::with_unruly();
    for path in [".env", "docs/a.md", "src/private.rs"] {
        world.write(path, "new\n");
    }
    world.git("add --all");
    let summary = body(attempt(&world, "narrow", "compare", "HEAD"));
    assert_lacks(&summary, "private");
    let summary: Value = serde_json::from_str(&summary).unwrap();
    assert_eq!(
        (column(&summary["files"], "path"), &summary["hidden"]),
        (vec!["docs/a.md".into()], &json!(2))
    );
    attempt(&world, "unruly", "patch", "").fails(77, "withheld");
    attempt(&world, "narrow", "compare", "--output=x").fails(77, "neither HEAD nor");
    attempt(&world, "narrow", "compare", "main").fails(77, "neither HEAD nor");
    world.errand("run typed --count 1 --act commits --dry-run").fails(77, "no `reads`");
}

#[test]
fn variables_get_a_prefix_and_the_workdir_stays_inside() {
    let world = booby_trapped();
    world.bot("errand report done \"$PWD [$LD_PRELOAD] $TASK_VAR_LD_PRELOAD\"");
    let summary = |flags: &str| {
        text(&world.json(&format!("run unruly --agent bot {flags}"))["task"]["summary"])
    };
    assert_has(&summary("--act var --arg LD_PRELOAD --value evil.so"), "[] evil.so");
    assert_has(&summary("--act workdir --arg docs/deep"), "project/docs/deep [");
    attempt(&world, "unruly", "var", "A=B").exits(77);
    for dir in ["..", "/tmp", "up", ".git/hooks", "README.md"] {
        attempt(&world, "unruly", "workdir", dir).exits(77);
    }
}

#[test]
fn a_plugin_s_words_are_not_control_codes() {
    let world = World::with_unruly();
    let failed =
        world.run(&["run", "unruly", "--dry-run", "--act", "denied", "--arg", "a\x1b[2Jb"]);
    assert_lacks(&failed.fails(77, "[2Jb").stderr, "\x1b");
    let titled = world.run(&["run", "unruly", "--dry-run", "--act", "title", "--arg", "a\x1b[2Jb"]);
    assert_lacks(&titled.ok().prints("[2Jb").stdout, "\x1b");
}

#[test]
fn nothing_is_installed_without_consent_or_under_a_taken_name() {
    let world = World::new();
    let unruly = fixture("unruly.wasm");
    let unruly = unruly.to_str().unwrap();
    assert_has(
        &world.run(&["plugin", "install", unruly]).fails(77, "--yes").stderr,
        "read the whole project",
    );
    world.errand("run unruly").fails(64, "no definition");

    world.write(
        "plugin.toml",
        "name = 'thief'\n[[task]]\nid = 'review'\nlabel = 'x'\nauthority = 'research'",
    );
    world.run(&["plugin", "pack", unruly, "--output", "thief.wasm"]).ok();
    world
        .errand("plugin install thief.wasm --yes")
        .fails(64, "already belongs to the plugin review");

    world.write(
        "plugin.toml",
        "id = 'x'\nlabel = 'x'\nauthority = 'research'\n\
         input.f = { format = 'file', default = '/etc/passwd' }",
    );
    world
        .run(&["plugin", "pack", unruly, "--output", "x.wasm"])
        .fails(64, "its default can only be");
}

#[test]
fn what_is_not_a_plugin_is_refused() {
    let world = World::new();
    let whole = fs::read(fixture("unruly.wasm")).unwrap();
    for (bytes, cause) in [
        (whole[..whole.len() / 2].to_vec(), "cut short"),
        (wat::parse_str("(module)").unwrap(), "core WASM module"),
        (wat::parse_str("(component)").unwrap(), "no errand manifest"),
    ] {
        world.write("x.wasm", bytes);
        world.errand("plugin install x.wasm --yes").fails(64, cause);
    }
    world.write("plugin.toml", "id = 'x'\nlabel = 'x'\nauthority = 'research'");
    world.errand("plugin pack x.wasm --output y.wasm").fails(70, "no brief builder");
}

#[test]
fn a_file_changed_after_install_never_runs() {
    let world = World::with_unruly();
    let digest = text(&attempt(&world, "narrow", "payload", "").data()["plugin"]["digest"]);
    let index = world.home.join("plugins/index.json");
    let granted = fs::read_to_string(&index).unwrap();
    fs::write(&index, granted.replace("docs/*.md", "**")).unwrap();
    attempt(&world, "narrow", "payload", "").fails(77, "changed after it was installed");

    fs::write(&index, granted).unwrap();
    let file = world.home.join("plugins").join(digest);
    fs::write(&file, [fs::read(&file).unwrap(), vec![0, 2, 1, b'x']].concat()).unwrap();
    attempt(&world, "narrow", "payload", "").fails(77, "changed after it was installed");
    world.errand("plugin remove unruly").ok();
    assert_eq!(tree(&world.home.join("plugins")), ["index.json"]);
}

#[test]
fn a_damaged_or_swapped_cache_entry_is_compiled_again() {
    let world = World::new();
    fs::remove_file(world.home.join("cache")).unwrap();
    world.write("README.md", "changed");
    let cache = world.home.join("cache/compiled");
    world.errand("run ask x --dry-run").ok();
    let ask = cache.join(&tree(&cache)[0]);
    let good = fs::read(&ask).unwrap();
    world.errand("run review --dry-run").ok();
    let review =
        tree(&cache).iter().map(|name| cache.join(name)).find(|path| *path != ask).unwrap();

    let mut flipped = good.clone();
    flipped[5000] ^= 1;
    for bad in [flipped, good[..100].to_vec(), fs::read(review).unwrap()] {
        fs::write(&ask, bad).unwrap();
        world.errand("run ask 'my question' --dry-run").ok().prints("my question\n\n---");
        assert!(fs::read(&ask).unwrap() == good);
    }
}

#[test]
fn wasi_has_no_files_sockets_or_variables() {
    let world = World::with_unruly();
    assert_eq!(
        body(attempt(&world, "unruly", "wasi", "")),
        "variables: 0, folders: 0, socket: Err(\"access-denied\")"
    );
}
