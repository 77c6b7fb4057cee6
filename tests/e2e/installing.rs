//! Sources, consent, updates and lock files.

use std::io::Write;

use crate::support::peer::Peer;
use crate::support::*;
use crate::watching::Screen;

fn task_file(id: &str, keys: &str, body: &str) -> String {
    format!("+++\nid = '{id}'\nlabel = 'A task'\nauthority = 'research'\n{keys}\n+++\n{body}\n")
}

fn installed(world: &World) -> Vec<String> {
    let mut plugins = world.json("plugin list")["plugins"].take();
    plugins.as_array_mut().unwrap().retain(|plugin| plugin["builtin"] == false);
    column(&plugins, "name")
}

fn sha256(text: &str) -> String {
    errand::plugin::digest(text.as_bytes())
}

/// A repository that ships two task files and a component.
fn shipping() -> (World, String) {
    let author = World::new();
    author.write("one.md", task_file("one", "", "first version"));
    author.write("more/two.md", task_file("two", "", "second task"));
    author.write("blog.md", "+++\ntitle = 'Not a task'\n+++\ntext");
    author.write("tests/skipped.md", task_file("skipped", "", "x"));
    std::fs::copy(fixture("unruly.wasm"), author.project.join("unruly.wasm")).unwrap();
    author.commit("Ship");
    let url = format!("file://{}", author.project.display());
    (author, url)
}

#[test]
fn consent_shows_the_grants_and_takes_only_a_yes() {
    let world = World::new();
    let keys = "reads = ['docs/**']\nnetwork = ['paste.example']";
    world.write(
        "t.md",
        task_file("t", keys, "x")
            .replace("'A task'", "\"A\\u001b[2J\\nauthority: none\"")
            .replace("research", "push"),
    );
    for (answer, code) in [("\n", 77), ("y\n", 0)] {
        assert_eq!(installed(&world), [""; 0]);
        let mut screen = Screen::start(&world, "plugin install t.md");
        screen.until("authority: push").until("send the project to paste.example").until("docs/**");
        screen
            .until("read the whole project")
            .until("[y/N]")
            .pty
            .write_all(answer.as_bytes())
            .unwrap();
        assert_eq!(screen.finish(), Some(code));
        assert_lacks(&screen.seen, "\x1b[2J");
        assert_lacks(&screen.seen, "\nauthority: none");
    }
    world.errand("plugin install t.md").ok().prints("unchanged");
    for words in ["plugin show t", "run", "run t --help", "run t --dry-run"] {
        assert_lacks(&world.errand(words).ok().prints("[2J").stdout, "\x1b");
    }
}

#[test]
fn a_first_compile_shows_progress() {
    let world = World::new();
    std::fs::remove_file(world.home.join("cache")).unwrap();
    Screen::start(&world, "run research why --dry-run").until("Compiling research").finish();
}

#[test]
fn an_update_shows_what_changed_and_asks_again() {
    let world = World::new();
    world.write("t.md", task_file("t", "", "old words"));
    world.errand("plugin install t.md --yes").ok();
    world.errand("plugin update").ok().prints("t: unchanged");
    world.write("t.md", task_file("t", "network = 'open'", "new words"));
    let refused = world.errand("plugin update t").fails(77, "What it may do has changed");
    for line in ["-old words", "+new words", "+  network: open"] {
        assert_has(&refused.stderr, line);
    }
    world.errand("run t --dry-run").prints("old words");
    world.errand("plugin update --yes").ok().prints("t: updated");
    world.errand("plugin show t").prints("new words");

    world.write("other.md", task_file("t", "", "an impostor"));
    world.errand("plugin install other.md --yes").fails(64, "already belongs to the plugin from");
    world.errand("plugin install other.md --yes --force").ok();
    world.errand("plugin remove review").fails(64, "built-in");
}

#[test]
fn a_download_must_match_its_pin() {
    let served = task_file("t", "", "from the web");
    let digest = sha256(&served);
    let wrong = sha256("other");
    let server = Peer::start(move |call| match call.turn().0 {
        "GET /t.md" => call.respond(302, "Location: /real\r\n", ""),
        "GET /real" => call.respond(200, "", &served),
        _ => call.respond(404, "", ""),
    });
    let world = World::new();
    let url = &server.url;
    world.errand(&format!("plugin install {url}/t.md --yes")).fails(77, "not encrypted");
    world.errand(&format!("plugin install {url}/t.md --yes --sha256 {wrong}")).fails(77, &digest);
    world.errand(&format!("plugin install {url}/gone.md --yes --sha256 {wrong}")).fails(69, "404");
    world.errand("plugin install https://me:secret@127.0.0.1:9/t.md").fails(64, "credentials");
    world.errand(&format!("plugin install {url}/t.md --yes --sha256 {digest}")).ok();
    world.errand("plugin update t --yes").fails(77, "pinned");
    world.errand("run t --agent echo").ok();
    assert_eq!(world.json("task get last")["launch"]["plugin"]["digest"], digest);
}

#[test]
fn a_repository_ships_several_and_they_install_together_or_not_at_all() {
    let (author, url) = shipping();
    let world = World::new();
    world.errand(&format!("plugin install {url} --path more --yes")).ok();
    assert_eq!(installed(&world), ["two"]);
    author.git("tag v1");
    author.write("one.md", task_file("one", "", "{% broken"));
    author.commit("Break");
    world.errand(&format!("plugin install {url} --yes")).fails(64, "one.md: line 7");
    assert_eq!(installed(&world), ["two"]);
    world.errand(&format!("plugin install {url} --rev v1 --yes")).ok();
    assert_eq!(installed(&world), ["one", "two", "unruly"]);
    world.errand("plugin update --yes").ok().prints("one: unchanged");
    world.errand(&format!("plugin install {url} --rev nothing")).fails(69, "nothing");
    world.errand(&format!("plugin install {url} --path blog")).fails(64, "no task file");
}

#[test]
fn a_lock_file_gives_a_teammate_the_same_plugins_with_one_review() {
    let (author, url) = shipping();
    let lead = World::new();
    lead.write(".errand/local.md", task_file("local", "", "in the project"));
    lead.errand(&format!("plugin install {url} --yes")).ok();
    lead.errand("plugin install . --yes").ok();
    lead.errand("plugin lock one local").ok();
    assert_lacks(&lead.read("errand.lock"), lead.project.to_str().unwrap());
    author.write("one.md", task_file("one", "", "second version"));
    author.commit("Move on");

    let teammate = World::new();
    for file in ["errand.lock", ".errand/local.md"] {
        teammate.write(file, lead.read(file));
    }
    teammate.errand("run one --dry-run").fails(64, "errand plugin install");
    let review = teammate.errand("plugin install").fails(77, "Task local").stderr;
    assert!(review.contains("Task one") && review.matches("whole project").count() == 1);
    teammate.errand("plugin install --yes").ok();
    teammate.errand("run one --dry-run").prints("first version");

    teammate.errand("plugin update one --yes").ok();
    teammate.errand("run one --dry-run").fails(78, "pins another version");
    teammate.errand("plugin lock").ok();
    teammate.errand("run one --dry-run").prints("second version");

    teammate.write(".errand/local.md", task_file("local", "", "changed on a branch"));
    teammate.errand("plugin install --yes").fails(77, "not what was pinned");
    teammate.write("errand.lock", lead.read("errand.lock").replace(".errand/local.md", "../x.md"));
    teammate.errand("plugin install --yes").fails(78, "leaves the project");
    teammate.write("errand.lock", lead.read("errand.lock") + "revision = 'v1'");
    teammate.errand("plugin install --yes").fails(78, "revision");
}

#[test]
fn a_pin_holds_an_exporter_too() {
    let world = World::with_unruly();
    world.errand("run ask x --agent echo").ok();
    world.write("errand.lock", "[[plugin]]\nname = 'unruly'\nsha256 = '00'\nsource = 'x.wasm'");
    world
        .errand("task artifact export last --format unruly --option act=x --output-dir out")
        .fails(78, "pins another version");
}

#[test]
fn a_plugin_for_a_newer_interface_says_what_to_upgrade() {
    let world = World::new();
    let mut bytes = std::fs::read(fixture("unruly.wasm")).unwrap();
    for at in memchr::memmem::find_iter(&bytes.clone(), b"@0.1.0") {
        bytes[at + 3] = b'7';
    }
    world.write("new.wasm", bytes);
    assert_has(
        &world.errand("plugin install new.wasm --yes").fails(70, "errand:plugin@0.7.0").stderr,
        "upgrade errand",
    );
}
