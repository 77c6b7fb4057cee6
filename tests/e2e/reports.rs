//! What an agent is given, and what it may report.

use serde_json::{Value, json};

use crate::support::*;

fn review_with(script: &str) -> (World, Outcome) {
    let world = World::new();
    world.write("README.md", "changed\n");
    let outcome = world.bot(script).errand("run review --agent bot --json");
    (world, outcome)
}

#[test]
fn a_500_kb_brief_arrives_byte_for_byte() {
    let world = World::new();
    let line = "it's \"quoted\" $HOME `id` \\n {{x}} é \x04\x03\x1b[0m\t\r\n\n";
    let question = line.repeat(500_000 / line.len() + 1);
    world.bot(
        "cat > $ERRAND_OUTPUT/stdin; cp $ERRAND_BRIEF $ERRAND_OUTPUT/file; errand report done ok",
    );
    let brief =
        text(&world.with_stdin("run ask - --dry-run --json", &question).ok().data()["brief"]);
    assert!(brief.starts_with(&question));

    world.with_stdin("run ask - --agent bot", &question).ok();
    world.errand("task artifact export last --output-dir out").ok();
    world.with_stdin("run ask - --agent echo", &question).ok();
    world.errand("task artifact save last brief --output out/echo").ok();
    for copy in ["out/stdin", "out/file", "out/echo"] {
        assert!(world.read(copy) == brief, "{copy} differs");
    }
}

#[test]
fn an_agent_that_never_reads_its_brief_still_finishes() {
    let world = World::new();
    world
        .bot("errand report done ok")
        .with_stdin("run ask - --agent bot", "x".repeat(900_000))
        .ok();
}

#[test]
fn the_agent_has_a_terminal_and_starts_in_the_project() {
    let world = World::new();
    world.write("sub/file", "");
    world.bot("test -t 1 && test -t 2 && echo direct > /dev/tty && errand report done \"$PWD\"");
    let result = world.json("run ask x --agent bot -C sub");
    assert_eq!(result["task"]["summary"], world.project.to_str().unwrap());
    assert_eq!(result["task"]["runs"][0]["tail"], "direct\n");
}

#[test]
fn names_and_steps_are_journalled_in_order() {
    let (world, outcome) = review_with(
        "errand report name 'My title' && errand report progress inspect '- 2 files' \
         && errand report note more && errand report done ok --result '{\"findings\":[]}'",
    );
    let task = &outcome.ok().data()["task"];
    assert_eq!(task["title"], "My title");
    assert_eq!(task["progress"], json!({"step": "inspect", "note": "more"}));
    let expected = [
        "task.submitted",
        "run.launched",
        "run.checked_out",
        "run.named",
        "run.progress",
        "run.progress",
        "run.ending",
        "run.settled",
    ];
    assert_eq!(world.event_types("last"), expected);
}

#[test]
fn bad_reports_are_refused_with_the_reason_and_can_be_mended() {
    let finding =
        |line| json!({"findings": [{"path": "a", "line": line, "severity": "low", "body": "b"}]});
    let (world, outcome) = review_with(&format!(
        "errand report progress invented; errand report name ' '; errand report done ''
         errand report done ok --url javascript:x; errand report done ok --result '{{'
         errand report done ok --result '{}'; errand report done mended --result '{}'",
        finding(json!("seven")),
        finding(json!(7))
    ));
    assert_eq!(outcome.ok().data()["result"], finding(json!(7)));
    let logs = world.errand("task logs last").ok().stdout;
    for reason in [
        "understand, inspect, verify",
        "title is empty",
        "summary is empty",
        "http",
        "not JSON",
        "findings/0/line",
    ] {
        assert_has(&logs, reason);
    }
    assert!(!world.event_types("last").contains(&"run.progress".into()));
}

#[test]
fn a_report_of_megabytes_arrives_and_a_larger_one_is_refused() {
    let world = World::new();
    world.write("big.json", json!({"text": "x".repeat(3 << 20)}).to_string());
    world.write("huge.json", json!({"text": "x".repeat(9 << 20)}).to_string());
    let data = world
        .ask("errand report done a --result @huge.json; errand report done b --result @big.json")
        .ok()
        .data();
    assert_eq!(text(&data["result"]["text"]).len(), 3 << 20);
    assert_has(&text(&data["task"]["runs"][0]["tail"]), "over 8 MiB");
}

#[test]
fn rubbish_on_the_channel_does_not_stop_later_reports() {
    let world = World::new();
    let script = "head -c 20000000 /dev/zero > $ERRAND_CHANNEL/requests
                  printf '\\n{\"id\":\"x\"}\\n{\"half' > $ERRAND_CHANNEL/requests; errand report done ok";
    world.ask(script).ok();
}

#[test]
fn a_report_needs_a_live_run() {
    let mut world = World::new();
    world.errand("report done ok").fails(64, "no run to report to");
    let channel =
        text(&world.ask("errand report done $ERRAND_CHANNEL").ok().data()["task"]["summary"]);
    world.env.push(("ERRAND_CHANNEL".into(), channel));
    world.errand("report blocked again").fails(64, "already ended");
}

#[test]
fn mcp_takes_the_same_reports() {
    // Each request waits for its answer, as a client's would.
    let script = r#"mkfifo $ERRAND_OUTPUT/in $ERRAND_OUTPUT/out
        errand report mcp <$ERRAND_OUTPUT/in >$ERRAND_OUTPUT/out &
        exec 3>$ERRAND_OUTPUT/in 4<$ERRAND_OUTPUT/out
        while read -r request; do
            printf '%s\n' "$request" >&3
            case $request in *'"id"'*) read -r answer <&4; printf '%s\n' "$answer" >>$ERRAND_OUTPUT/answers;; esac
        done <requests"#;
    let call = |name, arguments| ("tools/call", json!({"name": name, "arguments": arguments}));
    let client = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}});
    let requests = [
        ("initialize", client),
        ("tools/list", json!({})),
        call("name_task", json!({"title": "By MCP", "tags": ["a"]})),
        call("progress", json!({"step": "nope"})),
        call("job_done", json!({"status": "finished", "summary": "s"})),
        call("job_done", json!({"status": "done", "summary": "s", "result": {"findings": []}})),
    ];
    let lines = requests.iter().enumerate().map(|(id, (method, params))| {
        let ready = if id == 0 {
            "{\"jsonrpc\":\"2.0\",\"method\":\"notifications/initialized\"}\n"
        } else {
            ""
        };
        format!(
            "{}\n{ready}",
            json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
        )
    });
    let world = World::new();
    world.write("requests", lines.collect::<String>());
    let data = world.bot(script).json("run review --agent bot");
    assert_eq!(
        [&data["task"]["title"], &data["result"]],
        [&json!("By MCP"), &json!({"findings": []})]
    );

    let answers: Vec<Value> = world.errand("task artifact show last answers").lines();
    let tools = &answers[1]["result"]["tools"];
    assert_eq!(column(tools, "name"), ["name_task", "progress", "job_done"]);
    assert_eq!(tools[2]["inputSchema"]["properties"]["result"]["required"], json!(["findings"]));
    let refused: Vec<_> =
        answers[2..].iter().map(|answer| answer["result"]["isError"] == true).collect();
    assert_eq!(refused, [false, true, true, false]);
}
