//! The `markdown`, `html` and `sarif` exporters, on local and remote tasks.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::support::peer::{self, snapshot, with_peer};
use crate::support::*;

const MARKUP: &str = "<script>x</script> ![i](http://example.com/i.png) \"><img src=x>";
const PNG: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR";
const PATCH: &str = "diff --git a/a.rs b/a.rs\n--- a/a.rs\n+++ b/a.rs\n@@ -3 +3 @@\n-old\n+<new>\n";

fn finding(path: &str, line: Value, severity: &str, body: &str) -> Value {
    json!({"path": path, "line": line, "severity": severity, "body": body})
}

fn result(findings: Value) -> Value {
    json!({"artifactId": "result", "parts": [{"data": {"findings": findings}}]})
}

fn raw(id: &str, media_type: &str, bytes: &[u8]) -> Value {
    let part = json!({"raw": BASE64_STANDARD.encode(bytes), "mediaType": media_type});
    json!({"artifactId": id, "parts": [part]})
}

/// A finished local task whose agent ran `script` in its output folder.
fn local(script: &str, result: Value) -> World {
    let world = World::new();
    let result = world.write("result.json", result.to_string());
    let report = format!("errand report done 'All seen' --result @{}", result.display());
    world.ask(&format!("errand report name 'A look'; cd $ERRAND_OUTPUT; {script}; {report}")).ok();
    world
}

/// A finished remote task with these artifacts, whose last message is [`MARKUP`].
fn remote(artifacts: Value) -> World {
    let mut task = peer::task("COMPLETED");
    task["artifacts"] = artifacts;
    task["status"]["message"] =
        json!({"messageId": "m", "role": "ROLE_AGENT", "parts": [{"text": MARKUP}]});
    let (world, _peer) = with_peer(move |call| {
        if !call.is("card") {
            call.events([snapshot(task.clone())]);
        }
    });
    world.errand("run ask question --agent peer").ok();
    world
}

fn export(world: &World, format: &str, flags: &str) -> Outcome {
    world.errand(&format!(
        "task artifact export last --output-dir out --force --format {format} {flags}"
    ))
}

fn report(world: &World, format: &str, flags: &str) -> String {
    export(world, format, flags).ok();
    world.read(&format!("out/report.{}", format.replace("markdown", "md")))
}

fn sarif_run(world: &World) -> Value {
    let mut log: Value = serde_json::from_str(&report(world, "sarif", "")).unwrap();
    assert_eq!(log["version"], "2.1.0");
    log["runs"][0].take()
}

fn exported(world: &World) -> Vec<String> {
    tree(&world.project.join("out"))
}

#[track_caller]
fn assert_in_order(mut text: &str, pieces: &[&str]) {
    for piece in pieces {
        assert_has(text, piece);
        text = text.split_once(piece).unwrap().1;
    }
}

#[test]
fn reports_tell_a_local_task_from_summary_to_timeline() {
    let findings =
        [finding("b.rs", json!(2), "low", "Minor"), finding("a.rs", json!(7), "high", "Major")];
    let world = local("echo some notes > notes.txt", json!({"findings": findings}));
    let story = [
        "A look",
        "All seen",
        "question",
        "Facts",
        "bot",
        "research",
        "a.rs:7",
        "Major",
        "b.rs:2",
        "Minor",
        "notes.txt",
        "some notes",
        "Timeline",
        "Launched",
        "Ended",
    ];
    assert_in_order(&report(&world, "markdown", ""), &story);
    assert_in_order(&report(&world, "html", ""), &story);
    assert_eq!(exported(&world), ["report.html", "report.md"]);
}

#[test]
fn a_failed_task_shows_its_last_output() {
    let world = World::new();
    assert_ne!(world.ask("echo out of luck; exit 3").code, Some(0));
    for format in ["markdown", "html"] {
        let report = report(&world, format, "");
        assert_in_order(&report, &["exited with code 3", "Last output", "out of luck"]);
        assert_lacks(&report, "Findings");
    }
}

fn full_of_markup() -> World {
    remote(json!([
        result(json!([finding(MARKUP, json!(1), MARKUP, MARKUP)])),
        {"artifactId": "a", "name": MARKUP, "description": MARKUP, "parts": [
            {"text": format!("````\n</pre>{MARKUP}"), "mediaType": MARKUP},
            {"url": "javascript:alert(1)"},
            {"url": "https://example.com/a?b=\"c\""},
        ]},
        raw("svg", "image/svg+xml", b"<svg onload='x'/>"),
        raw("patch", "text/x-diff", format!("+{MARKUP}").as_bytes()),
    ]))
}

#[test]
fn html_holds_no_markup_from_the_agent() {
    let page = report(&full_of_markup(), "html", "");
    assert_has(&page, "Content-Security-Policy\" content=\"default-src 'none';");
    assert_has(&page, "&lt;script&gt;x&lt;/script&gt;");
    for unwanted in ["<script", "<img", "<svg"] {
        assert_lacks(&page, unwanted);
    }
    let targets = page.split("href=").skip(1).filter(|rest| !rest.starts_with('#'));
    let targets: Vec<_> = targets.map(|rest| rest.split(' ').next().unwrap()).collect();
    assert_eq!(targets, ["\"https://example.com/a?b=&quot;c&quot;\""]);
}

#[test]
fn markdown_holds_no_markup_from_the_agent() {
    let page = report(&full_of_markup(), "markdown", "");
    assert_has(&page, &format!("`````text\n````\n</pre>{MARKUP}\n`````\n"));
    assert_has(&page, "\n`javascript:alert(1)`\n");
    assert_has(&page, "## Summary\n\n\\<script\\>x\\</script\\> !\\[i\\](http\\://");
    let outside_code: String = page.replace("`````text\n````", "`").split('`').step_by(2).collect();
    for unwanted in ["<script>", "![i]", "<svg", "><img"] {
        assert_lacks(&outside_code, unwanted);
    }
}

#[test]
fn markdown_saves_what_it_cannot_hold_and_links_to_it() {
    let named = |name: &str| json!({"raw": BASE64_STANDARD.encode(PNG), "filename": name});
    let world = remote(json!([
        {"artifactId": "a", "parts": [
            named("../a (1).png"), named("a (1).png"), named("report.md"),
        ]},
        raw("long", "text/plain", "line\n".repeat(300).as_bytes()),
        raw("patch", "text/x-diff", PATCH.as_bytes()),
    ]));
    let page = report(&world, "markdown", "--option part_kib=1");
    assert_in_order(&page, &["](artifacts/a%20%281%29.png)", "](artifacts/long.txt)", "```diff\n"]);
    let beside = ["a (1)-2.png", "a (1).png", "long.txt", "report.md"];
    assert_eq!(tree(&world.project.join("out/artifacts")), beside);
    assert_eq!(world.read("out/artifacts/long.txt"), "line\n".repeat(300));
}

#[test]
fn html_shows_diffs_images_and_data_in_one_file() {
    let image = [PNG, &[7; 100_001]].concat();
    let world = remote(json!([
        raw("patch", "text/x-patch", PATCH.as_bytes()),
        raw("shot", "image/png", &image),
        {"artifactId": "data", "parts": [{"data": {"n": [1]}}]},
        raw("blob", "application/zip", b"PK\0\0"),
    ]));
    let uri = format!("src=\"data:image/png;base64,{}\"", BASE64_STANDARD.encode(&image));
    let shown = [
        "class=del data-o=3>-old<",
        "class=add data-n=3>+&lt;new&gt;<",
        &uri,
        "{\n  &quot;n&quot;: [\n",
        "Binary content is not shown",
    ];
    assert_in_order(&report(&world, "html", ""), &shown);
    assert_eq!(exported(&world), ["report.html"]);

    // The image is 98 KiB, and 131 KiB as base64.
    for (option, limit) in [("part_kib", 97), ("total_kib", 120)] {
        let page = report(&world, "html", &format!("--option {option}={limit}"));
        assert_has(&page, &format!("image is left out; raise the option <code>{option}<"));
        assert_lacks(&page, "<img");
    }
    export(&world, "html", "--option part_kib=much").fails(64, "integer");
}

#[test]
fn html_says_what_it_cut_and_its_command_gets_the_rest() {
    let world = local("seq 1000 > 'many numbers'", json!({}));
    let page = report(&world, "html", "--option part_kib=1");
    assert_in_order(&page, &["\n283\n</pre>", "Cut after 1.0 KiB of 3.8 KiB", "part_kib"]);
    assert_has(&page, "<code>files/many numbers</code>");
    let command = page.split_once("<kbd>errand ").unwrap().1.split_once("</kbd>").unwrap().0;
    world.errand(command).ok();
    assert!(world.read("files/many numbers").ends_with("\n1000\n"));
}

#[test]
fn html_streams_a_part_that_is_larger_than_its_memory() {
    let world =
        local("yes 'é€ <a line of text>' | head -n 1000000 > large; echo end >> large", json!({}));
    world.config("[limits]\nmemory_mib = 8");
    let page = report(&world, "html", "--option part_kib=65536 --option total_kib=65536");
    assert_eq!(page.matches("é€ &lt;a line of text&gt;\n").count(), 1_000_000);
    assert_has(&page, "\nend\n</pre></details>");

    let page = report(&world, "html", "--option total_kib=100");
    assert_has(&page, "<code>total_kib</code>");
    assert!(page.len() < 200 * 1024, "{}", page.len());
}

#[test]
fn sarif_maps_what_a_remote_agent_found() {
    let run = sarif_run(&remote(json!([result(json!([
        finding("./src/a b#é.rs", json!(7.0), "low", "Minor"),
        finding("a.rs", json!(0), "critical", ""),
        finding("../other.rs", json!(3), "medium", "Stray"),
    ]))])));
    let rows = run["results"].as_array().unwrap().iter().map(|result| {
        let rule = &run["tool"]["driver"]["rules"][result["ruleIndex"].as_u64().unwrap() as usize];
        assert_eq!(rule["id"], result["ruleId"]);
        let place = &result["locations"][0]["physicalLocation"];
        let uri = &place["artifactLocation"]["uri"];
        let line = &place["region"]["startLine"];
        json!([result["ruleId"], result["level"], uri, line, result["message"]["text"]])
    });
    let expected = json!([
        ["errand/critical", "error", "a.rs", 1, "The agent gave no description."],
        ["errand/medium", "warning", ".", 1, "../other.rs:3: Stray"],
        ["errand/low", "note", "src/a%20b%23%C3%A9.rs", 7, "Minor"],
    ]);
    assert_eq!(rows.collect::<Value>(), expected);
}

#[test]
fn an_empty_list_is_a_clean_result() {
    let world = local("true", json!({"findings": []}));
    let run = sarif_run(&world);
    assert_eq!(run["results"], json!([]));
    assert_lacks(&run.to_string(), world.project.to_str().unwrap());
    for format in ["markdown", "html"] {
        assert_has(&report(&world, format, ""), "reported no findings");
    }
}

#[test]
fn sarif_keeps_the_most_severe_of_too_many_findings() {
    let mut findings = vec![finding("a.rs", json!(1), "low", "Minor"); 25_000];
    findings.push(finding("a.rs", json!(1), "high", "Major"));
    let run = sarif_run(&remote(json!([result(findings.into())])));
    assert_eq!(run["results"].as_array().unwrap().len(), 25_000);
    assert_eq!(run["results"][0]["level"], "error");
    assert_has(&run["invocations"].to_string(), "of 25001 findings");
}

#[test]
fn sarif_refuses_a_task_with_no_findings() {
    for (world, why) in [
        (remote(json!([])), "no artifact named result"),
        (local("true", json!({"answer": 1})), "missing field `findings`"),
    ] {
        export(&world, "sarif", "").fails(64, "no findings to export").fails(64, why);
        assert!(!world.project.join("out").exists());
    }
}
