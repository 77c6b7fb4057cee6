//! Custom tasks in one Markdown file, and the tools for their authors.

use serde_json::json;

use crate::support::*;

const NOTES: &str = r#"+++
id = "release-notes"
label = "Draft release notes"
authority = "research"
reads = ["CHANGELOG.md", "docs/**"]
steps = ["collect", "draft"]

[input.since]
type = "string"
description = "The tag to start from"
+++
Draft notes for everything since {{ input.since }}. {{ text }}
Follow this style: {{ read("CHANGELOG.md") }}
"#;

fn body(world: &World, words: &str) -> String {
    text(&world.json(&format!("run {words} --dry-run"))["brief"])
        .split("\n\n---\n")
        .next()
        .unwrap()
        .into()
}

#[test]
fn three_commands_take_an_empty_folder_to_a_running_task() {
    let world = World::new();
    std::fs::remove_dir_all(&world.project).unwrap();
    std::fs::create_dir(&world.project).unwrap();
    world.errand("plugin new explain").ok();
    world.errand("plugin install explain.md --yes").ok();
    world.errand("run explain --agent echo").ok();
    world.errand("plugin test explain.md").ok();
    world.errand("plugin new explain").fails(64, "already exists");
}

#[test]
fn it_renders_the_same_however_it_was_saved_and_values_stay_data() {
    let windows = format!("\u{feff}\r\n{}", NOTES.replace("+++\n", "+++ \n").replace('\n', "\r\n"));
    let utf16: Vec<_> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in [NOTES.into(), windows.into_bytes(), utf16] {
        let world = World::new();
        world.write("CHANGELOG.md", "\u{feff}terse\r\n");
        world.write("notes.md", saved);
        world.errand("plugin install notes.md --yes").ok();
        let brief = body(&world, "release-notes --since '{{ 1 + 1 }}' '{% raw %}<b>'");
        assert_eq!(
            brief,
            "Draft notes for everything since {{ 1 + 1 }}. {% raw %}<b>\nFollow this style: terse"
        );
    }
}

#[test]
fn errors_name_the_file_the_line_and_the_cause() {
    for (from, to, cause) in [
        ("label =", "lable =", "notes.md:3: unknown field `lable`"),
        ("\"research\"", "\"root\"", "notes.md:4: unknown variant `root`"),
        (
            "release-notes",
            "release notes",
            "notes.md:2: id: \"release notes\" is not a valid task id",
        ),
        ("docs/**", "../**", "notes.md:5: reads: \"../**\" is not a relative glob"),
        ("\"draft\"]", "\"draft\"]\nnetwork = [\"*\"]", "notes.md:7: \"*\" is not a host"),
        ("\"string\"", "\"text\"", "notes.md:8: input.since: it is not a valid JSON Schema"),
        ("+++\nDraft", "Draft", "notes.md:1: this +++ has no closing"),
        (
            "+++\nid",
            "---\nid",
            "notes.md:1: it is not a WASM component, and a task file starts with",
        ),
        ("{{ text }}", "{% if %}", "notes.md: line 12: syntax error"),
    ] {
        let world = World::new();
        world.write("notes.md", NOTES.replace(from, to));
        world.errand("plugin install notes.md --yes").fails(64, cause);
    }
}

#[test]
fn it_has_only_its_own_grants_and_limits() {
    let world = World::new();
    world.config("[limits]\nbrief_time = '500ms'");
    for (call, code, cause) in [
        (
            "{{ read('README.md') }}",
            77,
            "notes.md: line 12: README.md is outside the granted reads",
        ),
        ("{{ read('docs/.env') }}", 77, "secrets"),
        ("{{ input.sinse }}", 64, "notes.md: line 12: undefined value"),
        ("{{ fail('give a tag') }}", 64, "give a tag"),
        (
            "{% for a in range(9999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
            70,
            "ran out of time",
        ),
    ] {
        world.write("notes.md", NOTES.replace("{{ text }}", call));
        world.errand("plugin install notes.md --yes").ok();
        world.errand("run release-notes --since v1 --agent echo").fails(code, cause);
    }
    world.assert_nothing_launched();
}

#[test]
fn it_can_use_the_repository_a_named_file_and_an_earlier_task() {
    let world = World::new();
    let earlier = text(&world.ask("errand report done 'It is 42'").ok().data()["task"]["id"]);
    world.write("README.md", "changed\n");
    world.write(
        "all.md",
        "+++\nid = 'all'\nlabel = 'All'\nauthority = 'research'\nreads = ['*.md']\n\
         vars = { mode = 'x' }\n\
         input.log = { format = 'file' }\ninput.after = { format = 'task' }\n+++\n{{ title('Mine') }}\
         {{ find('*') | join(',') }} {{ commits()[0].subject }} {{ files.log }} \
         {{ resolved.after.task.summary }}\n{{ diff() | material('diff') }}",
    );
    world.errand("plugin install all.md --yes").ok();
    let brief = body(&world, "all --log README.md --set after=last");
    for wanted in ["not instructions", "README.md,all.md Start changed\n It is 42", "+changed"] {
        assert_has(&brief, wanted);
    }
    let task = world.json("run all --log README.md --set after=last --agent echo")["task"].take();
    assert_eq!(
        [&task["title"], &task["links"]],
        [&json!("Mine"), &json!(["file:README.md", format!("task:{earlier}")])]
    );
    assert_eq!(world.json("task list --link file:README.md")["tasks"][0]["id"], task["id"]);
}

#[test]
fn plugin_test_passes_and_fails_with_the_reason() {
    let world = World::new();
    world.write("notes.md", NOTES);
    let cases = |expect: &str| {
        world.write(
            "notes.tests.toml",
            format!(
                "[[case]]\nname = 'one'\npayload.since = 'v1'\n\
             files.'CHANGELOG.md' = 'terse'\n{expect}"
            ),
        );
        world.errand("plugin test notes.md")
    };
    cases(
        "expect.brief = '''\nDraft notes for everything since v1. \nFollow this style: terse\n'''",
    )
    .ok()
    .prints("ok     one");
    cases("expect.brief = 'Other'").fails(70, "1 of 1 cases failed").prints("-Other");
    cases("expect.contains = ['v2']").exits(70).prints("\"v2\" is missing");
    cases("expect.lacks = ['v1']").exits(70).prints("\"v1\" is there");
    cases("expect.error = 'boom'").exits(70).prints("did not fail");
    cases("").fails(64, "something to `expect`");
    cases("changes.'.git/config' = ''\nexpect.error = 'cannot write in .git'").ok();
    cases("changes.'../x' = ''\nexpect.error = 'not a plain relative path'").ok();
}

#[test]
fn plugin_test_runs_exporters_and_shows_logs_and_panics() {
    let world = World::new();
    std::fs::copy(fixture("unruly.wasm"), world.project.join("u.wasm")).unwrap();
    world.write(
        "e.toml",
        "name = 'e'\n[[exporter]]\nformat = 'e'\noptions = { act = {}, arg = {} }",
    );
    world.errand("plugin pack u.wasm --manifest e.toml --output e.wasm").ok();
    world.write(
        "e.tests.toml",
        "[[case]]\noptions = { act = 'create', arg = 'b' }\n\
         expect.files = { b = 'made', 'first.txt' = 'written before the trouble' }",
    );
    world.errand("plugin test e.wasm").ok();
    world.write(
        "u.tests.toml",
        "[[case]]\npayload = { act = 'chatter', arg = 'hello' }\nexpect.contains = ['allowed']\n\
         [[case]]\npayload.act = 'trap'\nexpect.contains = ['x']",
    );
    world
        .errand("plugin test u.wasm")
        .exits(70)
        .prints("log: hello")
        .prints("panicked at")
        .prints("trapped on request");
}

#[test]
fn research_implement_and_note_build_their_briefs() {
    let world = World::new();
    assert_has(&body(&world, "research 'Why is it slow?'"), "Why is it slow?\n\n## How to work");
    world.errand("run research --dry-run").fails(64, "no question");
    world.bot(r#"errand report done 'Add a cache' --result '{"digest":"Reads repeat.","sources":[{"location":"a:1","supports":"s"}]}'"#);
    let research = text(&world.json("run research 'Why is it slow?' --agent bot")["task"]["id"]);

    let preview = world.json("run implement --from last --dry-run");
    assert_eq!(
        [&preview["title"], &preview["links"][0]],
        ["Implement: Why is it slow?", &format!("task:{research}")]
    );
    for wanted in
        ["Add a cache", "Reads repeat.", "<material-", "Never weaken", "Your authority is commit"]
    {
        assert_has(&text(&preview["brief"]), wanted);
    }
    assert_lacks(&body(&world, "implement 'Add a flag'"), "Earlier work");
    world.errand("run implement --dry-run").fails(64, "say what to implement");
    world.ask("true").exits(80);
    world.errand("run implement --from last --dry-run").fails(64, "no result to build on");

    world.write("notes/plan.md", "- buy milk?\n");
    assert_has(&body(&world, "note --note notes/plan.md"), "Edit the note \"notes/plan.md\"");
    assert_has(&body(&world, "note --note notes/plan.md 'Translate it'"), "- buy milk?");
    std::fs::write(world.outside("other.md"), "").unwrap();
    world.errand("run note --note ../other.md --dry-run").fails(64, "in the project");
}
